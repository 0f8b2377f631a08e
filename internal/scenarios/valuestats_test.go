package scenarios

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/corral/corral/adapters/admin"
	"github.com/corral/corral/adapters/otelcache"
	"github.com/corral/corral/adapters/promcache"
	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
)

func TestGroupAppearsWhereverRoutesDo(t *testing.T) {
	metrics, registry, reader := promcache.New(promcache.Options{}), prometheus.NewRegistry(), sdkmetric.NewManualReader()
	telemetry, err := otelcache.New(otelcache.Options{MeterProvider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))})
	rig.Must(t, err)
	fleet := valueFleet(t, rig.Config{Options: options{Observe: func(ctx context.Context, e middleware.Event) {
		metrics.Observe(ctx, e)
		telemetry.Observe(ctx, e)
	}}})
	pod := fleet.Pods[0]
	rig.Must(t, registry.Register(metrics.Collector(pod.Cache)))
	_, err = telemetry.Register(pod.Cache)
	rig.Must(t, err)
	page, err := admin.New(pod.Cache, admin.Options{Authorize: func(*http.Request) bool { return true }})
	rig.Must(t, err)

	s := newBatchStock(t, fleet, forAnHour, nil)
	wantAll(t, "3", s.startCount(0, 1, 2, 3))
	s.want(0, 1, "v1")

	counts := groupStats(pod, "batch")
	rig.Equal(t, "Stats", fmt.Sprint(counts.Requests, counts.Runs, counts.RunsSaved), "[{miss cold true 3} {hit memory false 1}] 1 1")
	get := func(h http.Handler) string { return rig.Serve(t, h, rig.NewRequest("GET", "/stats", "")).Body }
	rig.Equal(t, "the admin page has it", strings.Contains(get(page), `"values/batch"`), true)
	scraped := get(promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	for _, series := range []string{`runs_saved_total{route="values/batch"} 1`, `fill_duration_seconds_count{route="values/batch"} 1`} {
		rig.Equal(t, "Prometheus has "+series, strings.Contains(scraped, series), true)
	}
	var collected metricdata.ResourceMetrics
	rig.Must(t, reader.Collect(t.Context(), &collected))
	named := map[string]bool{}
	for _, m := range collected.ScopeMetrics[0].Metrics {
		named[m.Name] = strings.Contains(fmt.Sprint(m.Data), "values/batch")
	}
	rig.Equal(t, fmt.Sprint("OpenTelemetry has it in ", named), named["corral.requests"] && named["corral.fill.duration"], true)
}
