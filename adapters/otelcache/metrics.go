package otelcache

import (
	"context"
	"errors"
	"fmt"

	"go.opentelemetry.io/otel/metric"

	"github.com/corral/corral/middleware"
)

// Register has the meter read the cache's counts and state at each collection.
// The meter keeps the cache alive until the registration is unregistered.
func (t *Telemetry) Register(cache *middleware.Cache) (metric.Registration, error) {
	in := instruments{meter: t.meter}
	var (
		requests        = in.counter("corral.requests", "{request}", "Requests, by how they were answered and why.")
		runs            = in.counter("corral.runs", "{run}", "Handler runs for misses, refreshes and comparisons.")
		runsSaved       = in.counter("corral.runs_saved", "{run}", "Requests that got a response without running the handler.")
		refreshes       = in.counter("corral.refreshes", "{run}", "Handler runs that were refreshes, failed ones included.")
		refreshFailures = in.counter("corral.refresh.failures", "{run}", "Refreshes that failed.")
		verified        = in.counter("corral.verified", "{copy}", "Copies that Shadow or Verify has compared with a new run.")
		mismatches      = in.counter("corral.mismatches", "{copy}", "Copies that differed from a new run, by the likely cause.")
		waiting         = in.level("corral.waiting", "{request}", "Requests and refreshes that wait for a run, or for MaxFills.")
		purges          = in.counter("corral.purges", "{purge}", "Purges that this instance made, failed ones included.")
		purgeErrors     = in.counter("corral.purge.errors", "{purge}", "Purges that failed or were not confirmed in time.")
		purgeBacklog    = in.level("corral.purge.backlog", "{name}", "Purged tags and paths that have yet to reach Redis.")
		redisErrors     = in.counter("corral.redis.errors", "{error}", "Redis calls that failed.")
		redisProblems   = in.level("corral.redis.problems", "{problem}", "Features or permissions that corral needs and that this Redis lacks.")
		breakerOpen     = in.level("corral.breaker.open", "{instance}", "1 while Redis, or one of its shards, is not being called.")
		offline         = in.level("corral.offline", "{instance}", "1 while this instance cannot hear purges.")
		memoryUsage     = in.level("corral.memory.usage", "By", "Estimated size of the memory tier.")
		memoryLimit     = in.level("corral.memory.limit", "By", "Bound of the memory tier, or 0 if it is off.")
		memoryEntries   = in.level("corral.memory.entries", "{entry}", "Entries in the memory tier.")
		inFlight        = in.level("corral.in_flight.usage", "By", "Size of the bodies over 64 KiB that are being recorded or sent.")
	)
	return in.register(func(_ context.Context, o metric.Observer) error {
		stats := cache.Stats()
		for _, route := range stats.Routes {
			name := routeKey.String(route.Name)
			for _, n := range route.Requests {
				o.ObserveInt64(requests, int64(n.Count),
					t.with(name, outcomeKey.String(n.Outcome.String()), reasonKey.String(string(n.Reason)), storedKey.Bool(n.Stored)))
			}
			for _, m := range route.Findings {
				o.ObserveInt64(mismatches, int64(m.Count), t.with(name, kindKey.String(m.Kind)))
			}
			ofRoute := t.with(name)
			o.ObserveInt64(runs, int64(route.Runs), ofRoute)
			o.ObserveInt64(runsSaved, int64(route.RunsSaved), ofRoute)
			o.ObserveInt64(refreshes, int64(route.Refreshes), ofRoute)
			o.ObserveInt64(refreshFailures, int64(route.RefreshFailures), ofRoute)
			o.ObserveInt64(verified, int64(route.Verified), ofRoute)
		}
		ofCache := t.with()
		o.ObserveInt64(waiting, stats.Waiting, ofCache)
		o.ObserveInt64(purges, int64(stats.Purges), ofCache)
		o.ObserveInt64(purgeErrors, int64(stats.PurgeErrors), ofCache)
		o.ObserveInt64(purgeBacklog, int64(stats.PurgeBacklog), ofCache)
		o.ObserveInt64(redisErrors, int64(stats.RedisErrors), ofCache)
		o.ObserveInt64(redisProblems, int64(len(stats.RedisProblems)), ofCache)
		o.ObserveInt64(breakerOpen, oneIf(stats.BreakerOpen), ofCache)
		o.ObserveInt64(offline, oneIf(stats.Offline), ofCache)
		o.ObserveInt64(memoryUsage, stats.MemoryBytes, ofCache)
		o.ObserveInt64(memoryLimit, stats.MemoryLimit, ofCache)
		o.ObserveInt64(memoryEntries, int64(stats.MemoryEntries), ofCache)
		o.ObserveInt64(inFlight, stats.InFlightBytes, ofCache)
		return nil
	})
}

// instruments gathers the instruments of one callback, and the errors of making them.
type instruments struct {
	meter metric.Meter
	all   []metric.Observable
	err   error
}

func (in *instruments) counter(name, unit, description string) metric.Int64Observable {
	return in.add(in.meter.Int64ObservableCounter(name, metric.WithUnit(unit), metric.WithDescription(description)))
}

// level is no gauge, because its sum over instances has a meaning.
func (in *instruments) level(name, unit, description string) metric.Int64Observable {
	return in.add(in.meter.Int64ObservableUpDownCounter(name, metric.WithUnit(unit), metric.WithDescription(description)))
}

func (in *instruments) add(instrument metric.Int64Observable, err error) metric.Int64Observable {
	in.all, in.err = append(in.all, instrument), errors.Join(in.err, err)
	return instrument
}

func (in *instruments) register(callback metric.Callback) (metric.Registration, error) {
	if in.err != nil {
		return nil, fmt.Errorf("otelcache: %w", in.err)
	}
	return in.meter.RegisterCallback(callback, in.all...)
}

func oneIf(b bool) int64 {
	if b {
		return 1
	}
	return 0
}
