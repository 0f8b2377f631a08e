package serve

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/corral/corral/internal/engine"
	"github.com/corral/corral/internal/entry"
	"github.com/corral/corral/internal/purge"
	"github.com/corral/corral/internal/reason"
	"github.com/corral/corral/internal/rules"
	"github.com/corral/corral/internal/stats"
	"github.com/corral/corral/internal/watch"
)

// routeList holds the routes that an inspection tries.
type routeList struct {
	mu     sync.Mutex
	routes []*Route
}

// add keeps a bounded number, because an app may bind a policy anew for each request.
func (l *routeList) add(rt *Route) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.routes) < stats.MaxRoutes {
		l.routes = append(l.routes, rt)
	}
}

func (l *routeList) all() []*Route {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clip(l.routes)
}

// Inspect returns the responses that are stored for r's URL, each with where it
// is: all those in memory, and the one in Redis that an anonymous GET would find.
func (c *Cache) Inspect(r *http.Request) (sources map[*engine.Item]reason.Code, err error) {
	sources = map[*engine.Item]reason.Code{}
	r = r.Clone(r.Context())
	r.Method = http.MethodGet
	type identity struct {
		key   string
		ended int64
	}
	seen, tried := map[identity]bool{}, map[string]bool{}
	add := func(it *engine.Item, source reason.Code) {
		if id := (identity{it.Key, int64(it.Ended)}); it.Kind == entry.Response && !seen[id] {
			seen[id], sources[it] = true, source
		}
	}
	var atPath []*engine.Item
	path := purge.Path(r.URL.Path)
	for it := range c.Engine.Items() {
		if slices.Contains(it.Paths[:], path) {
			atPath = append(atPath, it)
		}
	}
	for _, rt := range c.bound.all() {
		if scheme := rt.Rules.KeyScheme(); !tried[scheme] {
			tried[scheme] = true
			for _, it := range atPath {
				if rt.keys(r, it) {
					add(it, reason.Memory)
				}
			}
			it, failure := newProbe(rt, r).fetch()
			if err = cmp.Or(err, failure); it != nil {
				add(it, reason.Redis)
			}
		}
	}
	return sources, err
}

// keys reports whether the route would store an item of r's path under r's host and query.
func (rt *Route) keys(r *http.Request, it *engine.Item) bool {
	return strings.HasPrefix(it.Key, string((&rules.Request{Request: r, Policy: &rt.Rules}).AppendPrefix(nil)))
}

// probe is a request that is only looked up. It has no chain and no client, and counts nowhere.
type probe struct {
	exchange
	// failed names the policy's functions that could not do without a real request.
	failed []string
}

func newProbe(rt *Route, r *http.Request) *probe {
	p, standIn := &probe{}, &Route{Settings: rt.Settings, cache: rt.cache}
	standIn.Skip, standIn.Partition, standIn.Key = tame(p, "Skip", rt.Skip), tame(p, "Partition", rt.Partition), tame(p, "Key", rt.Key)
	p.exchange = exchange{route: standIn, w: nobody{}, request: rules.Request{Request: r, Policy: &rt.Rules}}
	p.endpoint = &endpoint{tally: &stats.Tally{}, keys: watch.NewKeys(rt.cache.Shared)}
	return p
}

// tame returns f with its panics noted. It may well expect a chain, or a value from outer middleware.
func tame[T string | bool](p *probe, name string, f func(*http.Request, Chain) T) func(*http.Request, Chain) T {
	if f == nil {
		return nil
	}
	return func(r *http.Request, chain Chain) (zero T) {
		defer func() {
			if recover() != nil {
				p.failed = append(p.failed, name)
			}
		}()
		return f(r, chain)
	}
}

// fetch returns an anonymous request's entry in Redis, whatever its age.
func (p *probe) fetch() (*engine.Item, error) {
	if p.route.Partition != nil || p.route.KeyNeedsChain {
		return nil, nil
	}
	p.request.Screen()
	if p.route.Key != nil {
		p.request.OwnKey = p.route.Key(p.request.Request, nil)
	}
	l := newLookup(&p.exchange)
	for {
		it, err := l.search.Stored()
		if it == nil || p.fit(it) != engine.Elsewhere {
			return it, err
		}
		l.move(it)
	}
}
