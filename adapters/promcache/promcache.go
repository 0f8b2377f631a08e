// Package promcache exposes a corral cache's metrics to Prometheus.
//
//	metrics := promcache.New(promcache.Options{})
//	cache, err := middleware.New(rdb, middleware.Options{Observe: metrics.Observe})
//	prometheus.MustRegister(metrics.Collector(cache))
//
// The file alerts.yml in this folder has alert rules to start from.
package promcache

import (
	"context"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/corral/corral/middleware"
)

// Options configures [Metrics]. The zero value is ready to use.
type Options struct {
	// Buckets are the upper bounds, in seconds and in rising order, of the fill
	// and wait histograms. The default runs from 1 ms to 30 s.
	Buckets []float64
}

var defaultBuckets = []float64{.001, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30}

// Metrics gathers the timings of one cache. It is safe for concurrent use.
type Metrics struct {
	fill, wait *prometheus.HistogramVec
}

// New returns the metrics for a cache that is yet to be made. It registers
// nothing, and panics on buckets that do not rise.
func New(o Options) *Metrics {
	buckets := slices.Clone(o.Buckets)
	if len(buckets) == 0 {
		buckets = defaultBuckets
	}
	// A vector checks its buckets only at its first use, which is inside a request.
	prometheus.NewHistogram(prometheus.HistogramOpts{Buckets: buckets})

	histogram := func(name, help string) *prometheus.HistogramVec {
		return prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, []string{"route"})
	}
	return &Metrics{
		fill: histogram("corral_fill_duration_seconds", "Time that the handler took, in a miss or a refresh."),
		wait: histogram("corral_wait_duration_seconds", "Time that a request waited for another's run, or for MaxFills."),
	}
}

// Observe is for [middleware.Options.Observe]. It does nothing for a plain hit,
// because all counts are read from the cache at a scrape.
func (m *Metrics) Observe(_ context.Context, e middleware.Event) {
	switch {
	case e.Kind == middleware.RequestEvent:
		record(m.fill, e.Route, e.Fill)
		record(m.wait, e.Route, e.Wait)
	case e.Kind == middleware.RefreshEvent && e.Background: // one in the foreground is also its request's fill
		record(m.fill, e.Route, e.Fill)
	}
}

func record(h *prometheus.HistogramVec, route string, d time.Duration) {
	if d > 0 {
		h.WithLabelValues(route).Observe(d.Seconds())
	}
}

// Collector returns the collector of m's histograms and of the cache's counts and
// state. To register several caches, give each its own Metrics, and a label with
// [prometheus.WrapRegistererWith].
func (m *Metrics) Collector(cache *middleware.Cache) prometheus.Collector {
	return &collector{m, cache}
}
