package scenarios

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/corral/corral/internal/reason"
	"github.com/corral/corral/internal/scenarios/redistest"
	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
)

func TestEachRequestCountsOnceAndSaysWhy(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		var mu sync.Mutex
		events, kinds := map[string]uint64{}, map[middleware.EventKind]int{}
		gate := rig.NewGate(t)
		fleet := f.Start(t, rig.Config{
			Proxied: true, Policy: policy{StaleWhileRevalidate: time.Hour}, Handler: rig.Tagged(rig.Held(gate, 1, rig.Numbered)),
			Options: options{Observe: func(_ context.Context, e middleware.Event) {
				mu.Lock()
				defer mu.Unlock()
				if kinds[e.Kind]++; e.Kind == middleware.RequestEvent {
					events[fmt.Sprint(e.Route, " ", e.Outcome, " ", e.Reason)]++
				}
			}},
		})
		pod := fleet.Pods[0]
		miss := pod.Go(t.Context(), "/items/1")
		fleet.AwaitRuns(1)
		shared := pod.Go(t.Context(), "/items/1")
		fleet.AwaitWaiting(1)
		gate.Open()
		miss.Wait().Has("Cache-Status", "corral; fwd=uri-miss; stored; detail=cold").Has("Age")
		shared.Wait().Has("Cache-Status", "corral; fwd=uri-miss; collapsed; detail=collapsed")
		pod.Get("/items/1").Has("Cache-Status", "corral; hit; detail=memory")
		pod.Get("/items/2", "Cookie", "a=b").Has("Cache-Status", "corral; fwd=bypass; detail=credentials")
		rig.Must(t, pod.Expire(t.Context(), "t"))
		pod.Get("/items/1").Has("Cache-Status", "corral; hit; detail=stale-while-revalidate")
		rig.Until(t, "the refresh is reported", func() bool { mu.Lock(); defer mu.Unlock(); return kinds[middleware.RefreshEvent] == 1 })
		pod.Proxy.Set(redistest.Cut)
		pod.Get("/items/3").Has("Cache-Status", "corral; fwd=uri-miss; stored; detail=redis-error")

		stats, counts, want := pod.Stats(), map[string]uint64{}, map[string]uint64{}
		for _, route := range stats.Routes {
			for _, c := range route.Requests {
				counts[fmt.Sprint(route.Name, " ", c.Outcome, " ", c.Reason)] += c.Count
			}
		}
		for _, what := range []string{"miss cold", "shared collapsed", "hit memory", "bypass credentials", "stale stale-while-revalidate", "miss redis-error"} {
			want[map[string]string{"nethttp": "/items/{id} ", "gin": "/items/:id "}[f.Name]+what] = 1
		}
		mu.Lock()
		defer mu.Unlock()
		rig.Equal(t, "Stats", fmt.Sprint(counts), fmt.Sprint(want))
		rig.Equal(t, "events", fmt.Sprint(events), fmt.Sprint(want))
		route := stats.Routes[0]
		rig.Equal(t, "runs, saved, refreshes, waits, purges", fmt.Sprint(route.Runs, route.RunsSaved, route.Refreshes, route.Waits, stats.Purges), "4 3 1 1 1")
		rig.Equal(t, "the rest", route.FillTime > 0 && route.WaitTime > 0 && stats.RedisErrors > 0 && stats.BreakerOpen && stats.MemoryBytes > 0 &&
			kinds[middleware.PurgeEvent] == 1 && kinds[middleware.RedisErrorEvent] > 0, true)
	})
}

func TestCacheAroundARouterCountsUnderItsPatterns(t *testing.T) {
	t.Parallel()
	pod := rig.Frameworks[0].Start(t, rig.Config{}).Pods[0]
	mux := http.NewServeMux()
	mux.HandleFunc("GET /a/{id}", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(204) })
	pod.Handler = pod.Cache.Handler(policy{TTL: time.Minute})(mux)
	pod.Get("/a/1")
	pod.Get("/a/1")
	pod.Get("/a/2", "Cookie", "a=b")
	pod.Get("/unknown")
	outer := http.NewServeMux()
	outer.Handle("/b/", pod.Handler)
	pod.Handler = outer
	pod.Do("OPTIONS", "/b/unknown", "")
	var got []string
	for _, route := range pod.Stats().Routes {
		got = append(got, fmt.Sprint(route.Name, " ", len(route.Requests)))
	}
	rig.Equal(t, "routes", strings.Join(got, ", "), "/b/ 1, GET /a/{id} 3, other 1")
}

func TestInspectListsVariantsAndPartitions(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		fleet := f.Start(t, rig.Config{Pods: 2, Handler: rig.Tagged(rig.With(200, "Vary", "Theme"))})
		pod := fleet.Pods[0]
		pod.Get("/items/1?a=1&b=2")
		pod.Get("/items/1?a=1&b=2", "Theme", "dark")
		pod.Get("/items/1")
		rig.Equal(t, "variants here", len(pod.Stored("/items/1?b=2&a=1")), 2)
		there := fleet.Pods[1].Stored("/items/1?a=1&b=2")
		rig.Equal(t, "in Redis", fmt.Sprint(len(there), there[0].Source, there[0].Status, there[0].Tags, there[0].Vary, there[0].Bytes), "1redis200 [t] [Theme] 5")
		rig.Must(t, pod.Purge(t.Context(), "t"))
		rig.Equal(t, "after a purge", len(pod.Stored("/items/1")), 0)
		fleet.WantRuns(3)
	})
}

func TestMemoryBytesBoundsEverythingKept(t *testing.T) {
	const limit = 1 << 20
	for name, handler := range map[string]rig.Handler{
		"bodies": text(prose), "headers": rig.With(200, "X-Large", prose), "markers": rig.With(200, "Cache-Control", "no-store"),
		"tags": func(w http.ResponseWriter, _ *http.Request, _ int) {
			middleware.Tag(w, prose[:1000], prose[:999])
			w.WriteHeader(204)
		},
	} {
		for _, f := range rig.Frameworks { // not in parallel: memory is counted for the process
			pod := f.Start(t, rig.Config{Connect: rig.NoRedis, Options: options{MemoryBytes: limit}, Policy: policy{Compress: true}, Handler: handler}).Pods[0]
			pod.Get("/")
			start := heap()
			for i := range 3000 {
				pod.Get(fmt.Sprint("/?", i, strings.Repeat("k", 1000)))
			}
			if grown, counted := heap()-start, pod.Stats().MemoryBytes; counted > limit || counted == 0 || grown > 3*limit/2 {
				t.Errorf("%s on %s: %d bytes counted, and the heap grew by %d", name, f.Name, counted, grown)
			}
		}
	}
}

func heap() int64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.GC() // the second empties the pools
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

func TestManualExplainsEveryReason(t *testing.T) {
	manual, err := os.ReadFile("../../docs/operations.md")
	rig.Must(t, err)
	words := strings.Split(string(manual), "`")
	for why := reason.None + 1; why < reason.Count; why++ {
		rig.Equal(t, "the manual has "+why.String(), slices.Contains(words, why.String()), true)
	}
}
