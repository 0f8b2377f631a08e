package promcache

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/corral/corral/middleware"
)

var requests = prometheus.NewDesc("corral_requests_total", "Requests, by how they were answered and why.",
	[]string{"route", "outcome", "reason", "stored"}, nil)

var mismatches = prometheus.NewDesc("corral_mismatches_total", "Copies that differed from a new run, by the likely cause.",
	[]string{"route", "kind"}, nil)

var routeFigures = []figure[middleware.RouteStats]{
	routeCounter("corral_runs_total", "Handler runs for misses, refreshes and comparisons.",
		func(r *middleware.RouteStats) float64 { return float64(r.Runs) }),
	routeCounter("corral_runs_saved_total", "Requests that got a response without running the handler.",
		func(r *middleware.RouteStats) float64 { return float64(r.RunsSaved) }),
	routeCounter("corral_refreshes_total", "Handler runs that were refreshes, failed ones included.",
		func(r *middleware.RouteStats) float64 { return float64(r.Refreshes) }),
	routeCounter("corral_refresh_failures_total", "Refreshes that failed.",
		func(r *middleware.RouteStats) float64 { return float64(r.RefreshFailures) }),
	routeCounter("corral_verified_total", "Copies that Shadow or Verify has compared with a new run.",
		func(r *middleware.RouteStats) float64 { return float64(r.Verified) }),
}

var cacheFigures = []figure[middleware.Stats]{
	gauge("corral_waiting", "Requests and refreshes that wait for a run, or for MaxFills.",
		func(s *middleware.Stats) float64 { return float64(s.Waiting) }),
	counter("corral_purges_total", "Purges that this instance made, failed ones included.",
		func(s *middleware.Stats) float64 { return float64(s.Purges) }),
	counter("corral_purge_errors_total", "Purges that failed or were not confirmed in time.",
		func(s *middleware.Stats) float64 { return float64(s.PurgeErrors) }),
	gauge("corral_purge_backlog", "Purged tags and paths that have yet to reach Redis.",
		func(s *middleware.Stats) float64 { return float64(s.PurgeBacklog) }),
	counter("corral_redis_errors_total", "Redis calls that failed.",
		func(s *middleware.Stats) float64 { return float64(s.RedisErrors) }),
	gauge("corral_redis_problems", "Features or permissions that corral needs and that this Redis lacks.",
		func(s *middleware.Stats) float64 { return float64(len(s.RedisProblems)) }),
	gauge("corral_breaker_open", "1 while Redis, or one of its shards, is not being called.",
		func(s *middleware.Stats) float64 { return oneIf(s.BreakerOpen) }),
	gauge("corral_offline", "1 while this instance cannot hear purges.",
		func(s *middleware.Stats) float64 { return oneIf(s.Offline) }),
	gauge("corral_memory_bytes", "Estimated size of the memory tier.",
		func(s *middleware.Stats) float64 { return float64(s.MemoryBytes) }),
	gauge("corral_memory_limit_bytes", "Bound of the memory tier, or 0 if it is off.",
		func(s *middleware.Stats) float64 { return float64(s.MemoryLimit) }),
	gauge("corral_memory_entries", "Entries in the memory tier.",
		func(s *middleware.Stats) float64 { return float64(s.MemoryEntries) }),
	gauge("corral_in_flight_bytes", "Size of the bodies over 64 KiB that are being recorded or sent.",
		func(s *middleware.Stats) float64 { return float64(s.InFlightBytes) }),
}

type collector struct {
	*Metrics
	cache *middleware.Cache
}

func (c *collector) Describe(out chan<- *prometheus.Desc) {
	c.fill.Describe(out)
	c.wait.Describe(out)
	out <- requests
	out <- mismatches
	for _, f := range routeFigures {
		out <- f.desc
	}
	for _, f := range cacheFigures {
		out <- f.desc
	}
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	c.fill.Collect(out)
	c.wait.Collect(out)
	stats := c.cache.Stats()
	for _, route := range stats.Routes {
		for _, n := range route.Requests {
			out <- prometheus.MustNewConstMetric(requests, prometheus.CounterValue, float64(n.Count),
				route.Name, n.Outcome.String(), string(n.Reason), strconv.FormatBool(n.Stored))
		}
		for _, m := range route.Findings {
			out <- prometheus.MustNewConstMetric(mismatches, prometheus.CounterValue, float64(m.Count), route.Name, m.Kind)
		}
		for _, f := range routeFigures {
			out <- prometheus.MustNewConstMetric(f.desc, f.kind, f.read(&route), route.Name)
		}
	}
	for _, f := range cacheFigures {
		out <- prometheus.MustNewConstMetric(f.desc, f.kind, f.read(&stats))
	}
}

// figure is a metric that is read from a snapshot of type S.
type figure[S any] struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
	read func(*S) float64
}

func routeCounter(name, help string, read func(*middleware.RouteStats) float64) figure[middleware.RouteStats] {
	return figure[middleware.RouteStats]{prometheus.NewDesc(name, help, []string{"route"}, nil), prometheus.CounterValue, read}
}

func counter(name, help string, read func(*middleware.Stats) float64) figure[middleware.Stats] {
	return figure[middleware.Stats]{prometheus.NewDesc(name, help, nil, nil), prometheus.CounterValue, read}
}

func gauge(name, help string, read func(*middleware.Stats) float64) figure[middleware.Stats] {
	return figure[middleware.Stats]{prometheus.NewDesc(name, help, nil, nil), prometheus.GaugeValue, read}
}

func oneIf(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
