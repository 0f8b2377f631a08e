package serve

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/corral/corral/internal/engine"
	"github.com/corral/corral/internal/rules"
	"github.com/corral/corral/internal/stats"
	"github.com/corral/corral/internal/watch"
)

// Cache is what all the routes of one instance have in common. Set its exported
// fields before the first route. It is safe for concurrent use.
type Cache struct {
	Engine       *engine.Engine
	Headers      *rules.Headers
	Shared       *watch.Shared
	Version      string
	TagHeaders   []string
	RedisTimeout time.Duration
	Logger       *slog.Logger
	// Observe may be nil.
	Observe func(context.Context, stats.Event)

	Routes              stats.Routes
	Purges, PurgeErrors atomic.Uint64

	// compresses is set once some route has Compress.
	compresses atomic.Bool
	bound      routeList
	lateWrite  sync.Once
}

// Holder is embedded in middleware.Cache, so that corral's other public packages
// can reach what is behind that, and its users cannot.
type Holder struct{ cache Cache }

func (h *Holder) held() *Cache { return &h.cache }

// CoreOf returns the Cache behind a *middleware.Cache.
func CoreOf(h interface{ held() *Cache }) *Cache { return h.held() }

func (c *Cache) register(rt *Route) {
	p := &rt.Rules
	if p.Compress {
		c.compresses.Store(true)
	}
	c.bound.add(rt)
	c.Engine.Follow()
}

// Tell passes an event to the observer, if there is one.
func (c *Cache) Tell(ctx context.Context, e stats.Event) {
	if c.Observe != nil {
		c.Observe(ctx, e)
	}
}
