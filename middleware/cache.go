// Package middleware caches HTTP responses in Redis and stops cache stampedes:
// when a response is missing or has expired, a fleet of instances runs its
// handler once.
//
// Make one [Cache] for the process with [New], and wrap handlers with
// [Cache.Handler].
package middleware

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/corral/corral/internal/engine"
	"github.com/corral/corral/internal/rules"
	"github.com/corral/corral/internal/serve"
	"github.com/corral/corral/internal/stats"
	"github.com/corral/corral/internal/watch"
)

// ErrClosed is returned by the methods of a [Cache] that has been closed.
var ErrClosed = errors.New("corral: the cache is closed")

// Cache is one instance's share of the cache. It is safe for concurrent use.
type Cache struct {
	holder
	options     Options
	started     time.Time
	core        *serve.Cache
	redisErrors atomic.Uint64
	close       func() error
}

type holder = serve.Holder

// New returns a cache on a standalone, Sentinel or Cluster client. With a nil
// client it caches in this process only. New fails on bad options and on a
// client that cannot keep corral's promises, never because Redis is unreachable.
func New(rdb redis.UniversalClient, o Options) (*Cache, error) {
	o, err := o.normalized()
	if err != nil {
		return nil, err
	}
	if client := reflect.ValueOf(rdb); client.Kind() == reflect.Pointer && client.IsNil() {
		rdb = nil
	}
	c := &Cache{options: o, started: time.Now()}
	c.core = serve.CoreOf(&c.holder)
	*c.core = serve.Cache{
		Headers: rules.NewHeaders(o.CredentialHeaders, o.IgnoreHeaders), Shared: watch.NewShared(o.SharedValues),
		Version: o.Version, RedisTimeout: o.RedisTimeout, Logger: o.Logger, TagHeaders: o.TagHeaders,
	}
	if o.Observe != nil {
		c.core.Observe = func(ctx context.Context, e stats.Event) { o.Observe(ctx, eventOf(e)) }
	}
	c.core.Engine, err = engine.New(rdb, engine.Config{
		Namespace: o.Namespace, MemoryBytes: o.MemoryBytes, RedisTimeout: o.RedisTimeout, LockTTL: o.LockTTL,
		OfflineTTL: o.OfflineTTL, PurgeHoldOff: o.PurgeHoldOff, PurgeLogSize: o.PurgeLogSize, MaxFills: o.MaxFills,
		Logger: o.Logger, OnRedisError: c.redisFailed, Describe: c.describe,
	})
	if err != nil {
		return nil, fmt.Errorf("corral: %w", err)
	}
	c.close = sync.OnceValue(c.core.Engine.Close)
	return c, nil
}

func (c *Cache) redisFailed(err error) {
	c.redisErrors.Add(1)
	c.core.Tell(context.Background(), stats.Event{Kind: stats.RedisErrorEvent, Err: err})
}

// Close hands this instance's locks to others, cancels its background refreshes
// and waits for its goroutines. It leaves the Redis client open. Later requests
// bypass the cache, and only writes still purge, so call it after the server has
// shut down. It fails if purges could not be delivered, or if a refresh still
// runs five seconds after it was cancelled.
func (c *Cache) Close() error {
	if err := c.close(); err != nil {
		return fmt.Errorf("corral: %w", err)
	}
	return nil
}
