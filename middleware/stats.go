package middleware

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/corral/corral/internal/entry"
	"github.com/corral/corral/internal/memory"
	"github.com/corral/corral/internal/reason"
)

const (
	// otherRoute labels requests without a pattern, and routes past maxRoutes.
	otherRoute = "other"
	maxRoutes  = 1000
)

// Stats is a snapshot of one instance. Counts run from [New].
type Stats struct {
	// Routes is sorted by name.
	Routes []RouteStats `json:"routes"`

	// Waiting is the number of requests and refreshes that wait for a run, or for MaxFills, now.
	Waiting int64 `json:"waiting"`

	// Purges counts this instance's purges, and PurgeErrors those that failed or
	// were not confirmed in time. PurgeBacklog is how many wait for Redis now.
	Purges       uint64 `json:"purges"`
	PurgeErrors  uint64 `json:"purge_errors"`
	PurgeBacklog int    `json:"purge_backlog"`

	// HasRedis is false for a cache with a nil client.
	HasRedis    bool   `json:"has_redis"`
	RedisErrors uint64 `json:"redis_errors"`
	// BreakerOpen is set while Redis, or one of its shards, is not being called.
	BreakerOpen bool `json:"breaker_open"`
	// Offline is set while the instance cannot hear purges, so that OfflineTTL applies.
	Offline bool `json:"offline"`

	// MemoryBytes estimates the memory tier's size, of at most MemoryLimit.
	MemoryBytes   int64 `json:"memory_bytes"`
	MemoryLimit   int64 `json:"memory_limit"`
	MemoryEntries int   `json:"memory_entries"`
}

// RouteStats holds the counts of one route.
type RouteStats struct {
	Name string `json:"name"`
	// Requests counts each request once. It lists only what has happened.
	Requests []RequestCount `json:"requests"`
	// RunsSaved counts the requests that got a response without running the handler.
	RunsSaved uint64 `json:"runs_saved"`
	// Runs counts the handler runs that corral recorded, and FillTime is their total time.
	Runs     uint64        `json:"runs"`
	FillTime time.Duration `json:"fill_time_ns"`
	// Waits counts the requests that waited, and WaitTime is their total wait.
	Waits    uint64        `json:"waits"`
	WaitTime time.Duration `json:"wait_time_ns"`
	// Refreshes counts the runs that were refreshes, failed ones included.
	Refreshes       uint64 `json:"refreshes"`
	RefreshFailures uint64 `json:"refresh_failures"`
}

// RequestCount is the number of requests that were answered in one way.
type RequestCount struct {
	Outcome Outcome `json:"outcome"`
	Reason  Reason  `json:"reason"`
	// Stored is set for misses whose response was kept.
	Stored bool   `json:"stored"`
	Count  uint64 `json:"count"`
}

// Stats returns this instance's counts and state.
func (c *Cache) Stats() Stats {
	s := Stats{
		Routes: []RouteStats{}, Waiting: c.stats.waiting.Load(),
		Purges: c.stats.purges.Load(), PurgeErrors: c.stats.purgeErrors.Load(), PurgeBacklog: c.log.Backlog(),
		HasRedis: c.link != nil, RedisErrors: c.stats.redisErrors.Load(), BreakerOpen: c.link != nil && !c.link.Healthy(),
		Offline: c.log.Following() && !c.log.Trusted(c.clock.Now()), MemoryLimit: max(c.options.MemoryBytes, 0),
	}
	if c.memory != nil {
		_, notes := c.notes.Size()
		s.MemoryEntries, s.MemoryBytes = c.memory.Size()
		s.MemoryBytes += notes
	}
	routes := c.stats.all()
	for _, name := range slices.Sorted(maps.Keys(routes)) {
		if route := routes[name].snapshot(); len(route.Requests) > 0 || route.Runs > 0 {
			s.Routes = append(s.Routes, route)
		}
	}
	return s
}

type statistics struct {
	purges, purgeErrors, redisErrors atomic.Uint64
	waiting                          atomic.Int64

	adding sync.Mutex
	routes atomic.Pointer[map[string]*tally] // replaced, never changed
}

// tally holds one route's counters.
type tally struct {
	name string
	// public is set once the route has given a response that says "public".
	public atomic.Bool

	// requests' last index is 1 for a miss that was stored, and for a stale
	// answer that stood in for the request's own run.
	requests                                [outcomes][reason.Count][2]atomic.Uint64
	credentialed                            atomic.Uint64
	runs, waits, refreshes, refreshFailures atomic.Uint64
	fillTime, waitTime                      atomic.Int64
}

func (s *statistics) all() map[string]*tally {
	if routes := s.routes.Load(); routes != nil {
		return *routes
	}
	return nil
}

func (s *statistics) route(name string) *tally {
	routes := s.all()
	if t := routes[name]; t != nil {
		return t
	}
	if len(routes) >= maxRoutes && name != otherRoute || !utf8.ValidString(name) {
		return s.route(otherRoute)
	}
	s.adding.Lock()
	defer s.adding.Unlock()
	next := map[string]*tally{}
	if maps.Copy(next, s.all()); next[name] == nil {
		next[name] = &tally{name: name}
		s.routes.Store(&next)
	}
	return next[name]
}

func (t *tally) snapshot() RouteStats {
	s := RouteStats{
		Name: t.name, Runs: t.runs.Load(), FillTime: time.Duration(t.fillTime.Load()),
		Waits: t.waits.Load(), WaitTime: time.Duration(t.waitTime.Load()),
		Refreshes: t.refreshes.Load(), RefreshFailures: t.refreshFailures.Load(),
	}
	add := func(o Outcome, why reason.Code, stored bool, n uint64) {
		if n > 0 {
			s.Requests = append(s.Requests, RequestCount{o, Reason(why.String()), stored, n})
		}
	}
	for o := range outcomes {
		for why := range reason.Count {
			plain, marked := t.requests[o][why][0].Load(), t.requests[o][why][1].Load()
			if o == Hit || o == Stale || o == Shared {
				s.RunsSaved += plain
				plain, marked = plain+marked, 0
			}
			add(o, why, false, plain)
			add(o, why, true, marked)
		}
	}
	return s
}

// routeTally returns the tally of the route that the request matched on arrival.
func (x *exchange) routeTally() *tally {
	if x.tally == nil {
		x.tally = x.route.tallyOf(cmp.Or(x.chain.Pattern(x.r), otherRoute))
	}
	return x.tally
}

// finalTally is the tally of the arrival, unless a router inside the cache has matched since.
func (x *exchange) finalTally() *tally {
	if x.pattern == "" {
		return x.routeTally()
	}
	return x.route.tallyOf(x.pattern)
}

func (rt *Route) tallyOf(pattern string) *tally {
	first := rt.firstTally.Load()
	if first != nil && (rt.policy.Name != "" || first.name == pattern) {
		return first
	}
	t := rt.cache.stats.route(cmp.Or(rt.policy.Name, pattern))
	if first == nil {
		rt.firstTally.Store(t)
	}
	return t
}

// learnPublic lets the route's requests with credentials join herds from now on.
func (x *exchange) learnPublic(it *memory.Item) {
	if it.Flags.Has(entry.Public) {
		x.tally.public.Store(true)
	}
}

// count reports a request that has ended.
func (x *exchange) count() {
	t := x.finalTally()
	t.requests[x.outcome][x.why][bit(x.stored || x.outcome == Stale && x.called)].Add(1)
	if x.called {
		t.countRun(x.fill)
	}
	if x.waited {
		t.waits.Add(1)
		t.waitTime.Add(int64(x.wait))
	}
	if observe := x.cache.options.Observe; observe != nil {
		observe(x.r.Context(), x.event(t))
	}
}

func (t *tally) countRun(d time.Duration) {
	t.runs.Add(1)
	t.fillTime.Add(int64(d))
}

func (x *exchange) event(t *tally) Event {
	return Event{
		Route: t.name, Outcome: x.outcome, Reason: Reason(x.why.String()), Status: x.status,
		Stored: x.stored, Failed: x.failed, Fill: x.fill, Wait: x.wait,
	}
}

// countRefresh reports a refresh that ran the handler.
func (x *exchange) countRefresh(start time.Time) {
	t := x.finalTally()
	if t.refreshes.Add(1); x.failed {
		t.refreshFailures.Add(1)
	}
	if x.background {
		t.countRun(x.fill)
	}
	e := x.event(t)
	e.Kind, e.Start, e.Background = RefreshEvent, start, x.background
	x.cache.observe(x.r.Context(), e)
}

func (c *Cache) redisFailed(err error) {
	c.stats.redisErrors.Add(1)
	c.observe(context.Background(), Event{Kind: RedisErrorEvent, Err: err})
}

func (c *Cache) observe(ctx context.Context, e Event) {
	if c.options.Observe != nil {
		c.options.Observe(ctx, e)
	}
}
