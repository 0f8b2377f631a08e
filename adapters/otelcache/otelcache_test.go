package otelcache_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/redis/go-redis/v9"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/corral/corral/adapters/otelcache"
	"github.com/corral/corral/adapters/promcache"
	"github.com/corral/corral/internal/scenarios/redistest"
	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
	"github.com/corral/corral/values"
)

func TestMain(m *testing.M) { rig.Main(m) }

// watched is a fleet of one pod that reports its route "items" to SDKs of its own.
type watched struct {
	*rig.Fleet
	pod          *rig.Pod
	spans        *tracetest.SpanRecorder
	reader       *sdkmetric.ManualReader
	registration metric.Registration
	t            *testing.T
}

// watch keeps an Observe that c has, and calls it first.
func watch(t *testing.T, f rig.Framework, c rig.Config, attributes ...attribute.KeyValue) watched {
	w := watched{spans: tracetest.NewSpanRecorder(), reader: sdkmetric.NewManualReader(), t: t}
	traces := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(w.spans))
	telemetry, err := otelcache.New(otelcache.Options{
		TracerProvider: traces, MeterProvider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(w.reader)), Attributes: attributes,
	})
	rig.Must(t, err)
	other := c.Options.Observe
	c.Policy.Name, c.Options.Observe = "items", func(ctx context.Context, e middleware.Event) {
		if other != nil {
			other(ctx, e)
		}
		telemetry.Observe(ctx, e)
	}
	c.Outer = func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("X-B3-Sampled") != "0" {
				ctx, span := traces.Tracer("server").Start(r.Context(), "request")
				defer span.End()
				r = r.WithContext(ctx)
			}
			next.ServeHTTP(w, r)
		})
	}
	w.Fleet = f.Start(t, c)
	w.pod = w.Pods[0]
	w.registration, err = telemetry.Register(w.pod.Cache)
	rig.Must(t, err)
	return w
}

// collect returns each sum's value and each histogram's count, by name and attribute values.
func (w watched) collect() map[string]int64 {
	var data metricdata.ResourceMetrics
	rig.Must(w.t, w.reader.Collect(w.t.Context(), &data))
	points := map[string]int64{}
	for _, scope := range data.ScopeMetrics {
		for _, m := range scope.Metrics {
			add := func(set attribute.Set, n int64) {
				key := m.Name
				for _, a := range set.ToSlice() {
					key += fmt.Sprint(" ", a.Value.AsInterface())
				}
				points[key] = n
			}
			switch data := m.Data.(type) {
			case metricdata.Sum[int64]:
				for _, p := range data.DataPoints {
					add(p.Attributes, p.Value)
				}
			case metricdata.Histogram[float64]:
				for _, p := range data.DataPoints {
					add(p.Attributes, int64(p.Count))
				}
			}
		}
	}
	return points
}

func (w watched) want(want map[string]int64) {
	w.t.Helper()
	got := w.collect()
	for key, value := range want {
		if n, found := got[key]; !found || n != value {
			w.t.Errorf("%s: got %v (present: %v), want %v", key, n, found, value)
		}
	}
}

// span waits until i+1 spans have ended, and returns the last of those.
func (w watched) span(i int) sdktrace.ReadOnlySpan {
	w.t.Helper()
	rig.Until(w.t, "a span has ended", func() bool { return len(w.spans.Ended()) > i })
	return w.spans.Ended()[i]
}

// attributes returns the values of some of corral's attributes, with "-" for one that is missing.
func attributes(span sdktrace.ReadOnlySpan, names ...string) string {
	set := attribute.NewSet(span.Attributes()...)
	values := make([]string, len(names))
	for i, name := range names {
		values[i] = "-"
		if value, found := set.Value(attribute.Key("corral." + name)); found {
			values[i] = fmt.Sprint(value.AsInterface())
		}
	}
	return strings.Join(values, " ")
}

func TestMetrics(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		gate := rig.NewGate(t)
		w := watch(t, f, rig.Config{Handler: func(w http.ResponseWriter, r *http.Request, run int) {
			gate.Pass()
			rig.Numbered(w, r, run)
		}})
		herd := w.Herd(3, "/items/1")
		w.AwaitRuns(1)
		w.AwaitWaiting(2)
		w.want(map[string]int64{"corral.waiting": 2})
		gate.Open()
		herd.Want(http.StatusOK, "run 1")
		for range 3 {
			w.pod.Get("/items/1")
		}
		rig.Must(t, w.pod.Purge(t.Context(), "other"))

		w.want(map[string]int64{
			"corral.requests miss cold items true": 1, "corral.requests shared collapsed items false": 2,
			"corral.requests hit memory items false": 3, "corral.runs items": 1, "corral.runs_saved items": 5,
			"corral.fill.duration items": 1, "corral.wait.duration items": 2, "corral.waiting": 0,
			"corral.purges": 1, "corral.purge.errors": 0, "corral.purge.backlog": 0,
			"corral.redis.errors": 0, "corral.redis.problems": 0, "corral.breaker.open": 0, "corral.offline": 0,
			"corral.memory.usage": w.pod.Stats().MemoryBytes, "corral.memory.limit": 64 << 20, "corral.memory.entries": 1,
		})
		waited := 0
		for i := range 3 {
			if attributes(w.span(i), "outcome") == "shared" && attributes(w.span(i), "wait.duration") != "-" {
				waited++
			}
		}
		rig.Equal(t, "spans with a wait", waited, 2)
	})
}

func TestShowsRedisTrouble(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		w := watch(t, f, rig.Config{Proxied: true, Options: middleware.Options{RedisTimeout: time.Second, OfflineTTL: time.Second}})
		w.pod.Proxy.Set(redistest.Cut)
		rig.Until(t, "the outage shows", func() bool {
			w.pod.Get(fmt.Sprint("/items/", w.Runs()))
			points := w.collect()
			return points["corral.offline"] == 1 && points["corral.breaker.open"] == 1 && points["corral.redis.errors"] > 0
		})
		rig.Equal(t, "the purge failed", w.pod.Purge(t.Context(), "item") != nil, true)
		w.want(map[string]int64{"corral.purge.errors": 1})
		rig.Until(t, "the backlog shows", func() bool { return w.collect()["corral.purge.backlog"] == 1 })
	})
}

func TestShowsBodiesInFlight(t *testing.T) {
	gate := rig.NewGate(t)
	w := watch(t, rig.Frameworks[0], rig.Config{Handler: func(w http.ResponseWriter, _ *http.Request, _ int) {
		w.Write(make([]byte, 1<<20))
		gate.Pass()
	}})
	call := w.pod.Go(t.Context(), "/items/1")
	rig.Until(t, "the body shows", func() bool { return w.collect()["corral.in_flight.usage"] >= 1<<20 })
	gate.Open()
	call.Wait()
	rig.Until(t, "the body is gone", func() bool { return w.collect()["corral.in_flight.usage"] == 0 })
}

func TestShowsWhatRedisLacks(t *testing.T) {
	server := rig.OwnRedis(t, "user deaf on >secret ~* resetchannels +@all")
	w := watch(t, rig.Frameworks[0], rig.Config{Offline: true, Connect: func() redis.UniversalClient {
		return redis.NewClient(&redis.Options{Addr: server.Addr, Username: "deaf", Password: "secret"})
	}})
	rig.Until(t, "the missing channels show", func() bool { return w.collect()["corral.redis.problems"] > 0 })
}

func TestOwnAttributesAndUnregister(t *testing.T) {
	w := watch(t, rig.Frameworks[0], rig.Config{}, attribute.String("cache", "pages"))
	w.pod.Get("/items/1")
	w.want(map[string]int64{"corral.offline pages": 0, "corral.runs pages items": 1, "corral.fill.duration pages items": 1})
	rig.Must(t, w.registration.Unregister())
	rig.Equal(t, "points besides the histogram's", len(w.collect())-1, 0)
}

func TestOutcomeOnRequestSpan(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		w := watch(t, f, rig.Config{})
		w.pod.Get("/items/1")
		w.pod.Get("/items/1")
		w.pod.Get("/items/1", "Authorization", "Bearer x")
		for i, want := range []string{"items miss cold true", "items hit memory false", "items bypass credentials false"} {
			rig.Equal(t, "attributes", attributes(w.span(i), "route", "outcome", "reason", "stored"), want)
		}
		rig.Equal(t, "the miss has a fill time", attributes(w.span(0), "fill.duration") != "-", true)
		rig.Equal(t, "the hit's times", attributes(w.span(1), "fill.duration", "wait.duration"), "- -")
	})
}

func TestValueIsNotItsRequestsOutcome(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		w := watch(t, f, rig.Config{})
		g, err := values.New(w.pod.Cache, "number", values.Policy{}, func(_ context.Context, n int) (int, error) { return n, nil })
		rig.Must(t, err)
		w.pod.Handler = w.Outer(f.Mount(nil, w.Policy, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			_, err = g.Get(r.Context(), 1)
		})))
		w.pod.Get("/")
		rig.Must(t, err)
		rig.Equal(t, "attributes", attributes(w.span(0), "route", "outcome"), "- -")
	})
}

// expired returns a pod with a stale /items/1, and one ended span. Later runs call refresh.
func expired(t *testing.T, f rig.Framework, foreground bool, refresh func(http.ResponseWriter)) watched {
	w := watch(t, f, rig.Config{
		Policy: middleware.Policy{StaleWhileRevalidate: time.Hour, ForegroundRefresh: foreground},
		Handler: func(w http.ResponseWriter, r *http.Request, run int) {
			if middleware.Tag(w, "item"); run > 1 {
				refresh(w)
			}
			rig.Numbered(w, r, run)
		},
	})
	w.pod.Get("/items/1")
	rig.Must(t, w.pod.Expire(t.Context(), "item"))
	return w
}

func TestBackgroundRefreshIsLinkedRoot(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		gate := rig.NewGate(t)
		w := expired(t, f, false, func(http.ResponseWriter) { gate.Pass() })
		w.pod.Go(t.Context(), "/items/1").Wait().OK("run 1")
		w.AwaitRuns(2)
		running := time.Now()
		gate.Open()

		request, refresh := w.span(1), w.span(2)
		rig.Equal(t, "request", attributes(request, "outcome", "reason"), "stale stale-while-revalidate")
		rig.Equal(t, "name", refresh.Name(), "refresh items")
		rig.Equal(t, "refresh", attributes(refresh, "route", "stored"), "items true")
		rig.Equal(t, "status", refresh.Status().Code, codes.Unset)
		rig.Equal(t, "has a parent", refresh.Parent().IsValid(), false)
		rig.Equal(t, "covers the run", !refresh.StartTime().After(running) && !refresh.EndTime().Before(running), true)
		if links := refresh.Links(); len(links) != 1 || !links[0].SpanContext.Equal(request.SpanContext()) {
			t.Errorf("links: got %v, want the request's span", links)
		}
		rig.Until(t, "the refresh is timed", func() bool { return w.collect()["corral.fill.duration items"] == 2 })
		w.want(map[string]int64{"corral.refreshes items": 1, "corral.refresh.failures items": 0})
	})
}

func TestFailedRefreshOfUntracedRequest(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		w := expired(t, f, false, func(w http.ResponseWriter) { w.WriteHeader(http.StatusBadGateway) })
		w.pod.Get("/items/1", "X-B3-Sampled", "0").OK("run 1")
		refresh := w.span(1)
		rig.Equal(t, "status", refresh.Status(), sdktrace.Status{Code: codes.Error, Description: "the handler failed"})
		rig.Equal(t, "links", len(refresh.Links()), 0)
		w.want(map[string]int64{"corral.refresh.failures items": 1})
	})
}

func TestForegroundRefreshStaysInItsRequest(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		w := expired(t, f, true, func(http.ResponseWriter) {})
		w.pod.Get("/items/1").OK("run 2")
		rig.Equal(t, "spans", len(w.spans.Ended()), 2)
		w.want(map[string]int64{"corral.fill.duration items": 2, "corral.refreshes items": 1})
	})
}

func TestTogetherWithPrometheus(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		metrics := promcache.New(promcache.Options{})
		w := watch(t, f, rig.Config{Options: middleware.Options{Observe: metrics.Observe}})
		collector := metrics.Collector(w.pod.Cache)
		w.pod.Get("/items/1")
		for saved := range int64(2) { // reading one takes nothing from the other
			w.want(map[string]int64{"corral.runs_saved items": saved, "corral.fill.duration items": 1})
			rig.Equal(t, "Prometheus's fill histograms", testutil.CollectAndCount(collector, "corral_fill_duration_seconds"), 1)
			rig.Must(t, testutil.CollectAndCompare(collector, strings.NewReader(fmt.Sprintf(`
				# HELP corral_runs_saved_total Requests that got a response without running the handler.
				# TYPE corral_runs_saved_total counter
				corral_runs_saved_total{route="items"} %d
			`, saved)), "corral_runs_saved_total"))
			w.pod.Get("/items/1")
		}
	})
}

func TestUntracedHitAllocatesNothing(t *testing.T) {
	telemetry, err := otelcache.New(otelcache.Options{})
	rig.Must(t, err)
	hit := middleware.Event{Route: "items", Outcome: middleware.Hit, Reason: "memory", Status: http.StatusOK}
	rig.Equal(t, "allocations", testing.AllocsPerRun(100, func() { telemetry.Observe(t.Context(), hit) }), 0)
}

func TestCountsMismatchesByKind(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		w := watch(t, f, rig.Config{Policy: middleware.Policy{Shadow: true}})
		w.pod.Get("/items/1")
		w.pod.Get("/items/1")
		rig.Until(t, "it is reported", func() bool { return w.collect()["corral.mismatches unexplained items"] == 1 })
		w.want(map[string]int64{"corral.verified items": 1})
	})
}
