// Package otelcache reports a corral cache to OpenTelemetry: its metrics, the
// outcome on each request's span, and a span for each background refresh.
//
//	telemetry, err := otelcache.New(otelcache.Options{})
//	cache, err := middleware.New(rdb, middleware.Options{Observe: telemetry.Observe})
//	registration, err := telemetry.Register(cache)
//
// It starts no span for a request. Put the tracing middleware that does, such as
// otelhttp or otelgin, outside the cache.
package otelcache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/corral/corral/middleware"
)

const scope = "github.com/corral/corral/adapters/otelcache"

const (
	routeKey   attribute.Key = "corral.route"
	outcomeKey attribute.Key = "corral.outcome"
	reasonKey  attribute.Key = "corral.reason"
	storedKey  attribute.Key = "corral.stored"
	kindKey    attribute.Key = "corral.kind"
)

// Options configures [Telemetry]. The zero value is ready to use.
type Options struct {
	// TracerProvider makes the spans of refreshes. The default is the global one.
	TracerProvider trace.TracerProvider
	// MeterProvider takes the metrics. The default is the global one.
	MeterProvider metric.MeterProvider
	// Attributes go on every metric, to tell several caches in one process apart.
	Attributes []attribute.KeyValue
}

// Telemetry reports one cache. It is safe for concurrent use.
type Telemetry struct {
	tracer     trace.Tracer
	meter      metric.Meter
	attributes []attribute.KeyValue
	fill, wait metric.Float64Histogram
}

// New returns the telemetry for a cache that is yet to be made. It fails if the
// meter refuses an instrument.
func New(o Options) (*Telemetry, error) {
	t := &Telemetry{
		tracer:     cmp.Or(o.TracerProvider, otel.GetTracerProvider()).Tracer(scope),
		meter:      cmp.Or(o.MeterProvider, otel.GetMeterProvider()).Meter(scope),
		attributes: slices.Clone(o.Attributes),
	}
	var fillErr, waitErr error
	t.fill, fillErr = t.histogram("corral.fill.duration", "Time that the handler took, in a miss or a refresh.")
	t.wait, waitErr = t.histogram("corral.wait.duration", "Time that a request waited for another's run, or for MaxFills.")
	if err := errors.Join(fillErr, waitErr); err != nil {
		return nil, fmt.Errorf("otelcache: %w", err)
	}
	return t, nil
}

// histogram names its buckets, because the SDK's own suit milliseconds.
func (t *Telemetry) histogram(name, description string) (metric.Float64Histogram, error) {
	return t.meter.Float64Histogram(name, metric.WithDescription(description), metric.WithUnit("s"),
		metric.WithExplicitBucketBoundaries(.001, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30))
}

// Observe is for [middleware.Options.Observe]. It allocates nothing for a plain
// hit whose span is not recorded.
func (t *Telemetry) Observe(ctx context.Context, e middleware.Event) {
	switch {
	case e.Kind == middleware.RequestEvent:
		annotateRequest(ctx, e)
		t.record(ctx, t.fill, e.Route, e.Fill)
		t.record(ctx, t.wait, e.Route, e.Wait)
	case e.Kind == middleware.RefreshEvent && e.Background: // one in the foreground is also its request's fill
		t.record(t.traceRefresh(ctx, e), t.fill, e.Route, e.Fill)
	}
}

func (t *Telemetry) record(ctx context.Context, h metric.Float64Histogram, route string, d time.Duration) {
	if d > 0 {
		h.Record(ctx, d.Seconds(), t.with(routeKey.String(route)))
	}
}

func (t *Telemetry) with(attributes ...attribute.KeyValue) metric.MeasurementOption {
	return metric.WithAttributeSet(attribute.NewSet(slices.Concat(t.attributes, attributes)...))
}
