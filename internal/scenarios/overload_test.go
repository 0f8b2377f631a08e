package scenarios

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/corral/corral/internal/scenarios/rig"
)

// limits returns the two ways to allow n runs at a time.
func limits(n int) map[string]rig.Config {
	return map[string]rig.Config{"Policy.MaxFills": {Policy: policy{MaxFills: n}}, "Options.MaxFills": {Options: options{MaxFills: n}}}
}

// querying is a handler that works for a while, and gives up with its context as a database driver does.
func querying(d time.Duration) rig.Handler {
	return func(w http.ResponseWriter, r *http.Request, run int) {
		select {
		case <-time.After(d):
			rig.Numbered(w, r, run)
		case <-r.Context().Done():
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}
}

// getWithin sends a request that outer middleware has given a deadline, and reports whether it was answered in time.
func getWithin(t *testing.T, pod *rig.Pod, target string, d time.Duration) bool {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	defer cancel()
	reply := rig.Serve(t, pod.Handler, rig.NewRequest("GET", target, "").WithContext(ctx))
	return reply.Status == 200 && strings.HasPrefix(reply.Body, "run ") && ctx.Err() == nil
}

// offer sends requests at a steady rate, round some keys, each with a second to spare. It returns how many were answered in time.
func offer(t *testing.T, pod *rig.Pod, perSecond, seconds, keys int) int {
	var all sync.WaitGroup
	var answered atomic.Int64
	for i := range perSecond * seconds {
		all.Go(func() {
			if getWithin(t, pod, fmt.Sprint("/items/", i%keys), time.Second) {
				answered.Add(1)
			}
		})
		time.Sleep(time.Second / time.Duration(perSecond))
	}
	all.Wait()
	return int(answered.Load())
}

func TestColdCacheWarmsUnderMaxFillsAndADeadline(t *testing.T) {
	eachCaseInBubble(t, limits(4), func(t *testing.T, f rig.Framework, c rig.Config) {
		c.Handler = querying(50 * time.Millisecond) // 80 runs a second, so 600 keys take 7.5 s
		fleet, pod := alone(t, f, c)
		offer(t, pod, 300, 10, 600)
		runs := fleet.Runs()
		rig.Equal(t, "requests answered after 10 s", offer(t, pod, 300, 2, 600), 600)
		fleet.WantRuns(runs)
		if runs > 660 {
			t.Errorf("%d runs for 600 keys", runs)
		}
	})
}

func TestUsefulWorkStaysNearCapacityUnderFourTimesTheLoad(t *testing.T) {
	eachCaseInBubble(t, limits(4), func(t *testing.T, f rig.Framework, c rig.Config) {
		const capacity, seconds = 80, 10
		c.Handler = querying(50 * time.Millisecond)
		_, pod := alone(t, f, c)
		if answered := offer(t, pod, 4*capacity, seconds, 1<<30); answered < capacity*seconds*9/10 {
			t.Errorf("%d requests were answered in time, and the handler can answer %d", answered, capacity*seconds)
		}
	})
}

func TestQueueServesTheNewestFirst(t *testing.T) {
	eachCaseInBubble(t, limits(1), func(t *testing.T, f rig.Framework, c rig.Config) {
		c.Handler = taking(time.Second, rig.Numbered)
		_, pod := alone(t, f, c)
		var calls rig.Calls
		for i := range 4 {
			calls = append(calls, pod.Go(t.Context(), fmt.Sprint("/items/", i)))
			time.Sleep(time.Millisecond)
		}
		for i, want := range []string{"run 1", "run 4", "run 3", "run 2"} {
			calls[i].Wait().OK(want)
		}
	})
}

func TestTimeInTheQueueDoesNotCutTheRunShort(t *testing.T) {
	eachCaseInBubble(t, limits(1), func(t *testing.T, f rig.Framework, c rig.Config) {
		c.Policy.FillTimeout, c.Handler = time.Second, querying(900*time.Millisecond)
		fleet, pod := alone(t, f, c)
		first := lead(t, fleet, "/first")
		getWithin(t, pod, "/second", time.Second)
		first.Wait()
		time.Sleep(time.Second)
		pod.Get("/second").OK("run 2").Because("memory")
	})
}

func TestRunThatEndsPastItsDeadlineIsKeptUnlessItLooked(t *testing.T) {
	type late struct {
		look func(context.Context)
		next string
	}
	eachCaseInBubble(t, map[string]late{
		"it never looked": {func(context.Context) {}, "run 1"},
		"at a value":      {func(ctx context.Context) { ctx.Value(carriedKey{}) }, "run 1"},
		"at Done":         {func(ctx context.Context) { ctx.Done() }, "run 2"},
		"at Err":          {func(ctx context.Context) { _ = ctx.Err() }, "run 2"},
		"at Deadline":     {func(ctx context.Context) { ctx.Deadline() }, "run 2"},
		"at the cause":    {func(ctx context.Context) { _ = context.Cause(ctx) }, "run 2"},
	}, func(t *testing.T, f rig.Framework, c late) {
		_, pod := alone(t, f, rig.Config{Handler: taking(2*time.Second, func(w http.ResponseWriter, r *http.Request, run int) {
			c.look(r.Context())
			rig.Numbered(w, r, run)
		})})
		getWithin(t, pod, "/", time.Second)
		pod.Get("/").OK(c.next)
	})
}

// peakOf is a handler that takes a second, and notes the most runs that it had at once.
func peakOf(peak *atomic.Int64) rig.Handler {
	var mu sync.Mutex
	var running atomic.Int64
	return func(w http.ResponseWriter, r *http.Request, run int) {
		mu.Lock()
		peak.Store(max(peak.Load(), running.Add(1)))
		mu.Unlock()
		time.Sleep(time.Second)
		running.Add(-1)
		rig.Numbered(w, r, run)
	}
}

func TestCachesMaxFillsCoversAllRoutesAndTheirRefreshes(t *testing.T) {
	eachCaseInBubble(t, map[string]int{"alone": 0, "beside a route's own": 2}, func(t *testing.T, f rig.Framework, own int) {
		var peak atomic.Int64
		_, pod := alone(t, f, rig.Config{Options: options{MaxFills: 3}})
		handler := peakOf(&peak)
		var routes []http.Handler
		for range 3 {
			routes = append(routes, f.Mount(pod.Cache, policy{TTL: time.Minute, StaleWhileRevalidate: time.Hour, MaxFills: own},
				http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handler(w, r, 0) })))
		}
		for range 2 { // misses, and then refreshes
			var calls rig.Calls
			for i := range 12 {
				calls = append(calls, rig.Go(t, func() rig.Reply {
					return rig.Serve(t, routes[i%3], rig.NewRequest("GET", fmt.Sprint("/items/", i), ""))
				}))
			}
			calls.Want(200, "run 0")
			time.Sleep(2 * time.Minute)
			rig.Equal(t, "most runs at once", peak.Swap(0), 3)
		}
	})
}

func TestRouteAtItsOwnLimitLeavesTheCachesSlotsToOthers(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		fleet := f.Start(t, rig.Config{Options: options{MaxFills: 2}, Policy: policy{MaxFills: 1, FillTimeout: time.Hour}, Handler: rig.Held(rig.NewGate(t), 1, rig.Numbered)})
		pod := fleet.Pods[0]
		for i := range 4 {
			pod.Go(t.Context(), fmt.Sprint("/items/", i))
		}
		fleet.AwaitWaiting(3)
		other := f.Mount(pod.Cache, policy{TTL: time.Minute}, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "other") }))
		rig.Go(t, func() rig.Reply { return rig.Serve(t, other, rig.NewRequest("GET", "/other", "")) }).Wait().OK("other")
	})
}

func TestEveryEndingGivesItsSlotBackOnce(t *testing.T) {
	endings := map[string]rig.Handler{
		"a page": rig.Numbered, "a panic": panics, "an error": rig.With(500), "half a page": halfThen(sendsError), "not found": rig.With(404),
		"private": rig.With(200, "Cache-Control", "private"), "a refusal": rig.With(403), "too large": text(prose),
		"a stream": rig.With(200, "Content-Type", "text/event-stream"), "a timeout": taking(5*time.Second, rig.Numbered),
	}
	eachCaseInBubble(t, endings, func(t *testing.T, f rig.Framework, ending rig.Handler) {
		for name, c := range limits(2) {
			var peak atomic.Int64
			c.Policy.MaxBodyBytes, c.Policy.FillTimeout = 100, 4*time.Second
			c.Handler = forScrapers(taking(time.Millisecond, ending), peakOf(&peak))
			fleet, pod := alone(t, f, c)
			fleet.Herd(5, "/ending", scraper...).Wait()
			var calls rig.Calls
			for i := range 6 {
				calls = append(calls, pod.Go(t.Context(), fmt.Sprint("/items/", i)))
			}
			distinct(t, calls.Wait())
			rig.Equal(t, "most runs at once under "+name, peak.Load(), 2)
		}
	})
}

func TestStalledDownloadsHoldNoSlot(t *testing.T) {
	eachCaseInBubble(t, map[string][]string{
		"too large":               nil,
		"too large, as announced": {"Content-Length", fmt.Sprint(largeBody)},
		"no-store":                {"Cache-Control", "no-store"},
		"with a cookie":           {"Set-Cookie", "a=b"},
	}, func(t *testing.T, f rig.Framework, header []string) {
		for _, c := range limits(4) {
			c.Policy.MaxBodyBytes, c.Handler = largeBody/4, rig.First(4, writesLarge(header...), rig.Numbered)
			_, pod := alone(t, f, c)
			gate := rig.NewGate(t)
			for i := range 4 {
				download(t, pod, gate, fmt.Sprint("/items/", i))
			}
			synctest.Wait()
			pod.Get("/page").OK("run 5")
			gate.Open()
		}
	})
}
