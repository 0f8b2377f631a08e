package promcache_test

import (
	"bufio"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/redis/go-redis/v9"

	"github.com/corral/corral/adapters/promcache"
	"github.com/corral/corral/internal/scenarios/redistest"
	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
)

func TestMain(m *testing.M) { rig.Main(m) }

// watched is a fleet of one pod, with its metrics in a registry of their own.
type watched struct {
	*rig.Fleet
	pod       *rig.Pod
	collector prometheus.Collector
	registry  *prometheus.Registry
	t         *testing.T
}

func watch(t *testing.T, f rig.Framework, c rig.Config) watched {
	metrics := promcache.New(promcache.Options{})
	c.Options.Observe = metrics.Observe
	fleet := f.Start(t, c)
	w := watched{fleet, fleet.Pods[0], metrics.Collector(fleet.Pods[0].Cache), prometheus.NewPedanticRegistry(), t}
	rig.Must(t, w.registry.Register(w.collector))
	return w
}

// scrape returns the value of each series, as Prometheus would read it.
func scrape(t *testing.T, g prometheus.Gatherer) map[string]float64 {
	t.Helper()
	reply := rig.Serve(t, promhttp.HandlerFor(g, promhttp.HandlerOpts{}), rig.NewRequest("GET", "/metrics", ""))
	if reply.Status != http.StatusOK {
		t.Fatal(reply.Body)
	}
	series := map[string]float64{}
	for lines := bufio.NewScanner(strings.NewReader(reply.Body)); lines.Scan(); {
		if line := lines.Text(); !strings.HasPrefix(line, "#") {
			space := strings.LastIndexByte(line, ' ')
			value, err := strconv.ParseFloat(line[space+1:], 64)
			rig.Must(t, err)
			series[line[:space]] = value
		}
	}
	return series
}

func (w watched) value(series string) float64 { return scrape(w.t, w.registry)[series] }

func (w watched) want(want map[string]float64) {
	w.t.Helper()
	got := scrape(w.t, w.registry)
	for series, value := range want {
		if n, found := got[series]; !found || n != value {
			w.t.Errorf("%s: got %v (present: %v), want %v", series, n, found, value)
		}
	}
}

// afterHerd returns a pod whose route "items" has had a miss that two requests shared.
func afterHerd(t *testing.T, f rig.Framework) watched {
	gate := rig.NewGate(t)
	w := watch(t, f, rig.Config{
		Policy: middleware.Policy{Name: "items"},
		Handler: func(w http.ResponseWriter, r *http.Request, run int) {
			gate.Pass()
			rig.Numbered(w, r, run)
		},
	})
	herd := w.Herd(3, "/items/1")
	w.AwaitRuns(1)
	w.AwaitWaiting(2)
	w.want(map[string]float64{"corral_waiting": 2})
	gate.Open()
	herd.Want(http.StatusOK, "run 1")
	return w
}

func TestCountsEachRequestOnce(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		w := afterHerd(t, f)
		for range 3 {
			w.pod.Get("/items/1").Because("memory")
		}
		w.pod.Get("/items/1", "Authorization", "Bearer x").Because("credentials")
		rig.Must(t, w.pod.Purge(t.Context(), "other"))

		stats := w.pod.Stats()
		w.want(map[string]float64{
			`corral_requests_total{outcome="miss",reason="cold",route="items",stored="true"}`:           1,
			`corral_requests_total{outcome="shared",reason="collapsed",route="items",stored="false"}`:   2,
			`corral_requests_total{outcome="hit",reason="memory",route="items",stored="false"}`:         3,
			`corral_requests_total{outcome="bypass",reason="credentials",route="items",stored="false"}`: 1,

			`corral_runs_total{route="items"}`:                  2,
			`corral_runs_saved_total{route="items"}`:            5,
			`corral_fill_duration_seconds_count{route="items"}`: 2,
			`corral_wait_duration_seconds_count{route="items"}`: 2,

			"corral_waiting": 0, "corral_purges_total": 1, "corral_purge_errors_total": 0, "corral_purge_backlog": 0,
			"corral_redis_errors_total": 0, "corral_redis_problems": 0, "corral_breaker_open": 0, "corral_offline": 0,
			"corral_memory_bytes": float64(stats.MemoryBytes), "corral_memory_limit_bytes": 64 << 20, "corral_memory_entries": 1,
		})
		sum := time.Duration(w.value(`corral_fill_duration_seconds_sum{route="items"}`) * float64(time.Second))
		rig.Equal(t, "fill time is in seconds", (sum-stats.Routes[0].FillTime).Abs() < time.Microsecond, true)
	})
}

func TestPassesLint(t *testing.T) {
	w := afterHerd(t, rig.Frameworks[0])
	problems, err := testutil.CollectAndLint(w.collector)
	rig.Must(t, err)
	for _, p := range problems {
		t.Errorf("%s: %s", p.Metric, p.Text)
	}
}

func TestLabelsByPatternNotURL(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		w := watch(t, f, rig.Config{})
		w.pod.Get("/items/1?token=a")
		w.pod.Get("/items/2?token=b")
		pattern := map[string]string{"nethttp": "/items/{id}", "gin": "/items/:id"}[f.Name]
		w.want(map[string]float64{fmt.Sprintf("corral_fill_duration_seconds_count{route=%q}", pattern): 2})
		rig.Equal(t, "series of runs", testutil.CollectAndCount(w.collector, "corral_runs_total"), 1)
	})
}

func TestRefreshIsOneFill(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		for _, foreground := range []bool{false, true} {
			w := watch(t, f, rig.Config{
				Policy: middleware.Policy{Name: "items", StaleWhileRevalidate: time.Hour, ForegroundRefresh: foreground},
				Handler: func(w http.ResponseWriter, _ *http.Request, run int) {
					if middleware.Tag(w, "item"); run > 1 {
						w.WriteHeader(http.StatusBadGateway)
					}
					fmt.Fprint(w, "body")
				},
			})
			w.pod.Get("/items/1")
			rig.Must(t, w.pod.Expire(t.Context(), "item"))
			w.pod.Get("/items/1")
			rig.Until(t, "the refresh is timed", func() bool { return w.value(`corral_fill_duration_seconds_count{route="items"}`) > 1 })
			w.want(map[string]float64{
				`corral_fill_duration_seconds_count{route="items"}`: 2, `corral_runs_total{route="items"}`: 2,
				`corral_refreshes_total{route="items"}`: 1, `corral_refresh_failures_total{route="items"}`: 1,
			})
		}
	})
}

func TestShowsRedisTrouble(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		w := watch(t, f, rig.Config{Proxied: true, Options: middleware.Options{RedisTimeout: time.Second, OfflineTTL: time.Second}})
		w.pod.Proxy.Set(redistest.Cut)
		rig.Until(t, "the outage shows", func() bool {
			w.pod.Get("/items/" + strconv.Itoa(w.Runs()))
			return w.value("corral_offline") == 1 && w.value("corral_breaker_open") == 1 && w.value("corral_redis_errors_total") > 0
		})
		rig.Equal(t, "the purge failed", w.pod.Purge(t.Context(), "item") != nil, true)
		w.want(map[string]float64{"corral_purge_errors_total": 1})
		rig.Until(t, "the backlog shows", func() bool { return w.value("corral_purge_backlog") == 1 })
	})
}

func TestShowsBodiesInFlight(t *testing.T) {
	gate := rig.NewGate(t)
	w := watch(t, rig.Frameworks[0], rig.Config{Handler: func(w http.ResponseWriter, _ *http.Request, _ int) {
		w.Write(make([]byte, 1<<20))
		gate.Pass()
	}})
	call := w.pod.Go(t.Context(), "/items/1")
	rig.Until(t, "the body shows", func() bool { return w.value("corral_in_flight_bytes") >= 1<<20 })
	gate.Open()
	call.Wait()
	rig.Until(t, "the body is gone", func() bool { return w.value("corral_in_flight_bytes") == 0 })
}

func TestShowsWhatRedisLacks(t *testing.T) {
	server := rig.OwnRedis(t, "user deaf on >secret ~* resetchannels +@all")
	w := watch(t, rig.Frameworks[0], rig.Config{Offline: true, Connect: func() redis.UniversalClient {
		return redis.NewClient(&redis.Options{Addr: server.Addr, Username: "deaf", Password: "secret"})
	}})
	rig.Until(t, "the missing channels show", func() bool { return w.value("corral_redis_problems") > 0 })
}

func TestTwoCachesInOneRegistry(t *testing.T) {
	registry := prometheus.NewPedanticRegistry()
	a, b := watch(t, rig.Frameworks[0], rig.Config{}), watch(t, rig.Frameworks[0], rig.Config{})
	rig.Must(t, prometheus.WrapRegistererWith(prometheus.Labels{"cache": "a"}, registry).Register(a.collector))
	rig.Must(t, prometheus.WrapRegistererWith(prometheus.Labels{"cache": "b"}, registry).Register(b.collector))
	rig.Must(t, b.pod.PurgeAll(t.Context()))
	series := scrape(t, registry)
	rig.Equal(t, "purges", [2]float64{series[`corral_purges_total{cache="a"}`], series[`corral_purges_total{cache="b"}`]}, [2]float64{0, 1})
}

func TestOwnBuckets(t *testing.T) {
	metrics := promcache.New(promcache.Options{Buckets: []float64{3, 7}})
	metrics.Observe(t.Context(), middleware.Event{Route: "r", Fill: 5 * time.Second})
	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.Collector(rig.Frameworks[0].Start(t, rig.Config{}).Pods[0].Cache))
	rig.Equal(t, "bucket", scrape(t, registry)[`corral_fill_duration_seconds_bucket{route="r",le="7"}`], 1)
}

func TestBadBucketsPanicAtSetUp(t *testing.T) {
	defer func() {
		rig.Equal(t, "panic names the cause", strings.Contains(fmt.Sprint(recover()), "increasing order"), true)
	}()
	promcache.New(promcache.Options{Buckets: []float64{2, 1}})
}

func TestHitTouchesNoHistogram(t *testing.T) {
	var metrics promcache.Metrics // without vectors, so that a look-up would panic
	hit := middleware.Event{Route: "items", Outcome: middleware.Hit, Reason: "memory", Status: http.StatusOK}
	rig.Equal(t, "allocations", testing.AllocsPerRun(100, func() { metrics.Observe(t.Context(), hit) }), 0)
}

// afterMismatch returns a pod whose route "items" has had two differences under Shadow.
func afterMismatch(t *testing.T, f rig.Framework) watched {
	w := watch(t, f, rig.Config{Policy: middleware.Policy{Name: "items", Shadow: true}})
	for range 3 {
		w.pod.Get("/items/1")
	}
	rig.Until(t, "both are reported", func() bool { return w.pod.Stats().Routes[0].Mismatches == 2 })
	return w
}

func TestCountsMismatchesByKind(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		afterMismatch(t, f).want(map[string]float64{
			`corral_verified_total{route="items"}`: 2, `corral_mismatches_total{kind="changes-every-run",route="items"}`: 1,
		})
	})
}
