package otelcache

import (
	"context"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/corral/corral/internal/stats"
	"github.com/corral/corral/middleware"
)

// annotateRequest leaves the span's status to the middleware that started it. A
// request may get many values, and none of them is its own outcome.
func annotateRequest(ctx context.Context, e middleware.Event) {
	if span := trace.SpanFromContext(ctx); span.IsRecording() && !strings.HasPrefix(e.Route, stats.ValuesPrefix) {
		span.SetAttributes(append(describe(e), outcomeKey.String(e.Outcome.String()))...)
	}
}

// traceRefresh records a refresh that has just ended, and returns a context with
// its span. The span is a root, or it would stretch a request that did not wait for it.
func (t *Telemetry) traceRefresh(ctx context.Context, e middleware.Event) context.Context {
	options := []trace.SpanStartOption{trace.WithNewRoot(), trace.WithTimestamp(e.Start), trace.WithAttributes(describe(e)...)}
	if request := trace.LinkFromContext(ctx); request.SpanContext.IsValid() {
		options = append(options, trace.WithLinks(request))
	}
	ctx, span := t.tracer.Start(ctx, "refresh "+e.Route, options...)
	defer span.End()
	if e.Failed {
		span.SetStatus(codes.Error, "the handler failed")
	}
	return ctx
}

func describe(e middleware.Event) []attribute.KeyValue {
	attributes := []attribute.KeyValue{routeKey.String(e.Route), reasonKey.String(string(e.Reason)), storedKey.Bool(e.Stored)}
	if e.Fill > 0 {
		attributes = append(attributes, attribute.Float64("corral.fill.duration", e.Fill.Seconds()))
	}
	if e.Wait > 0 {
		attributes = append(attributes, attribute.Float64("corral.wait.duration", e.Wait.Seconds()))
	}
	return attributes
}
