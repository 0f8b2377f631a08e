package middleware

import (
	"time"

	"github.com/corral/corral/internal/reason"
	"github.com/corral/corral/internal/stats"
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
	// RedisProblems says what this Redis lacks for corral to keep its promises, and how to grant it.
	RedisProblems []string `json:"redis_problems,omitempty"`
	// BreakerOpen is set while Redis, or one of its shards, is not being called.
	BreakerOpen bool `json:"breaker_open"`
	// Offline is set while the instance cannot hear purges, so that OfflineTTL applies.
	Offline bool `json:"offline"`

	// MemoryBytes estimates the memory tier's size, of at most MemoryLimit.
	MemoryBytes   int64 `json:"memory_bytes"`
	MemoryLimit   int64 `json:"memory_limit"`
	MemoryEntries int   `json:"memory_entries"`
	// InFlightBytes is the size of the bodies over 64 KiB that are being recorded or sent now.
	InFlightBytes int64 `json:"in_flight_bytes"`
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
	// Shadow is set under Policy.Shadow. Requests and RunsSaved then say what the cache would have done.
	Shadow bool `json:"shadow,omitempty"`
	// Verified counts the copies that Shadow or Verify has compared with a run, and Mismatches those that differed.
	Verified   uint64 `json:"verified"`
	Mismatches uint64 `json:"mismatches"`
	// Findings describes the latest mismatch of each kind, the gravest first.
	Findings []Mismatch `json:"findings,omitempty"`
	// Advice lists what has kept the route from being cached as well as it could be.
	// It has at most 32 of each cause, and each has been logged once.
	Advice []Advice `json:"advice,omitempty"`
}

// Advice names something that corral could not know to be safe, and says how to mend that.
type Advice struct {
	// Kind is "context-value", "gin-key", "header", "cookie" or "foreground-refresh".
	Kind string `json:"kind"`
	// Name is the key's, the header's or the cookie's, as the setting in Mend takes it.
	Name string `json:"name"`
	Mend string `json:"mend"`
}

// Mismatch describes a copy that differed from what its handler or loader gave
// when it was run again. It holds no part of a body, and no header's value.
type Mismatch struct {
	// Kind is "depends-on-client", "outdated", "unexplained" or "changes-every-run".
	Kind string `json:"kind"`
	// Where is the first difference, such as "status: 200, now 403", "header Link" or "body, line 3, byte 120".
	Where string `json:"where"`
	// Path is the request's, without its query. A value has none.
	Path string `json:"path,omitempty"`
	// Headers names those in which the two requests differed, and that may be the cause.
	Headers []string `json:"headers,omitempty"`
	// Count is how many of this kind the route has had, and Last is when this one was found.
	Count uint64    `json:"count"`
	Last  time.Time `json:"last"`
	Mend  string    `json:"mend"`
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
	h := c.core.Engine.Health()
	s := Stats{
		Routes: []RouteStats{}, Waiting: h.Waiting,
		Purges: c.core.Purges.Load(), PurgeErrors: c.core.PurgeErrors.Load(), PurgeBacklog: h.PurgeBacklog,
		HasRedis: h.HasRedis, RedisErrors: c.redisErrors.Load(), RedisProblems: h.RedisProblems, BreakerOpen: h.BreakerOpen, Offline: h.Offline,
		MemoryBytes: h.MemoryBytes, MemoryLimit: max(c.options.MemoryBytes, 0), MemoryEntries: h.MemoryEntries, InFlightBytes: h.InFlightBytes,
	}
	for _, tally := range c.core.Routes.All() {
		if route := routeStatsOf(tally); len(route.Requests) > 0 || route.Runs > 0 || len(route.Advice) > 0 {
			s.Routes = append(s.Routes, route)
		}
	}
	return s
}

func routeStatsOf(t *stats.Tally) RouteStats {
	s := RouteStats{
		Name: t.Name, Runs: t.Runs.Load(), FillTime: time.Duration(t.FillTime.Load()),
		Waits: t.Waits.Load(), WaitTime: time.Duration(t.WaitTime.Load()),
		Refreshes: t.Refreshes.Load(), RefreshFailures: t.RefreshFailures.Load(),
		Shadow: t.Shadow.Load(),
	}
	for _, m := range t.Mismatches() {
		s.Findings, s.Mismatches = append(s.Findings, Mismatch(m)), s.Mismatches+m.Count
	}
	s.Verified = t.Verified.Load() // after the mismatches, which are among them
	s.RunsSaved = t.Requests(func(o stats.Outcome, why reason.Code, stored bool, n uint64) {
		s.Requests = append(s.Requests, RequestCount{Outcome(o), Reason(why.String()), stored, n})
	})
	for _, advice := range t.Advice() {
		s.Advice = append(s.Advice, Advice(advice))
	}
	return s
}
