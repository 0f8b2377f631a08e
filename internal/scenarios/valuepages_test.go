package scenarios

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/corral/corral/adapters/gincache"
	"github.com/corral/corral/internal/scenarios/redistest"
	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
	"github.com/corral/corral/values"
)

// showPages gives each pod a handler that writes what show returns.
func showPages(f rig.Framework, fleet *rig.Fleet, show func(r *http.Request, pod int) string) {
	for i, pod := range fleet.Pods {
		pod.Handler = f.Mount(pod.Cache, fleet.Policy, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, show(r, i)) }))
		if fleet.Outer != nil {
			pod.Handler = fleet.Outer(pod.Handler)
		}
	}
}

// page shows the value of key 1, or its error.
func (s *stock) page(r *http.Request, pod int) string {
	return outcomeText(s.on[pod].Get(r.Context(), 1))
}

// derived returns a stock whose values are those of s, in brackets.
func (s *stock) derived(fleet *rig.Fleet, p values.Policy) *stock {
	return newStock(s.t, fleet, "derived", p, func(ctx context.Context, pod, key, _ int) (string, error) {
		v, err := s.on[pod].Get(ctx, key)
		return "(" + v + ")", err
	})
}

// fewerOnMiniredis scales down a number of loads, since miniredis starts a Lua interpreter for each.
func fewerOnMiniredis(n int) int {
	if redistest.Binary() == "" {
		return n / 20
	}
	return n
}

func TestPagesFollowValuesToAnyDepth(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		// The value between is stored, or only shared, or too large.
		for _, between := range []values.Policy{forAnHour, {}, {TTL: time.Hour, MaxValueBytes: 1}} {
			fleet := f.Start(t, rig.Config{Pods: 2})
			s := newStock(t, fleet, "n", forAnHour, func(ctx context.Context, pod, key, load int) (string, error) {
				middleware.TagContext(ctx, "table")
				return numberedLoad(ctx, pod, key, load)
			})
			outer := s.derived(fleet, between)
			showPages(f, fleet, outer.page)
			for i, purge := range []func() error{
				func() error { return s.on[1].Purge(t.Context(), 1) },
				func() error { return fleet.Pods[0].Purge(t.Context(), "table") },
				func() error { return outer.on[0].Purge(t.Context(), 1) },
				func() error { return nil },
			} {
				want := fmt.Sprintf("(v%d)", min(i+1, 3))
				// One page loads the value, one finds it in memory, and one in Redis.
				for path, pod := range []int{0, 0, 1} {
					fleet.Pods[pod].Get(fmt.Sprint("/", path)).OK(want).Because(map[bool]string{true: "cold", false: "purged"}[i == 0])
				}
				rig.Must(t, s.on[0].Purge(t.Context(), 2))
				fleet.Pods[1].Get("/0").OK(want).Because("redis")
				rig.Must(t, purge())
			}
		}
	})
}

func TestPageOfAThousandValuesFollowsEach(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		fleet := f.Start(t, rig.Config{Pods: 2})
		s, n := newBatchStock(t, fleet, values.Policy{TTL: time.Hour, NotFoundTTL: time.Hour}, nil), fewerOnMiniredis(1000)
		showPages(f, fleet, func(r *http.Request, pod int) string {
			found, err := s.on[pod].GetMany(r.Context(), keyRange(-1, n))
			return outcomeText(fmt.Sprint(len(found), found[37]), err)
		})
		fleet.Pods[0].Get("/").OK(fmt.Sprint(n, "v1"))
		fleet.Pods[1].Get("/").Because("redis")
		rig.Must(t, s.on[1].Purge(t.Context(), 37))
		fleet.Pods[0].Get("/").OK(fmt.Sprint(n, "v2"))
		rig.Must(t, s.on[1].Purge(t.Context(), -1)) // it was absent, and may exist now
		fleet.Pods[0].Get("/").Because("purged")
	})
}

func TestNothingMadeFromAnExpiredValueIsFresh(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		for _, between := range []values.Policy{forAnHour, {}, {TTL: time.Hour, MaxValueBytes: 1}} {
			fleet, gate := f.Start(t, rig.Config{Pods: 2}), rig.NewGate(t)
			s := newStock(t, fleet, "n", revisable, heldLoad(gate, 2, numberedLoad))
			showPages(f, fleet, s.derived(fleet, between).page)
			fleet.Pods[0].Get("/before").OK("(v1)")
			rig.Must(t, s.on[0].Expire(t.Context(), 1))
			fleet.Pods[0].Get("/before").OK("(v1)")
			fleet.Pods[1].Get("/after").OK("(v1)")
			gate.Open()
			for i, pod := range fleet.Pods {
				s.awaitRefresh(i, 1)
				pod.Get("/before").OK("(v2)")
				pod.Get("/after").OK("(v2)")
			}
		}
	})
}

func TestPageMadeWhileItsValueIsPurgedIsNotKept(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		fleet, gate := f.Start(t, rig.Config{Pods: 2}), rig.NewGate(t)
		s := newStock(t, fleet, "n", forAnHour, heldLoad(gate, 1, numberedLoad))
		showPages(f, fleet, s.page)
		leader := fleet.Pods[0].Go(t.Context(), "/leader")
		s.awaitLoads(1)
		waiter := fleet.Pods[0].Go(t.Context(), "/waiter")
		fleet.AwaitWaiting(1)
		rig.Must(t, s.on[1].Purge(t.Context(), 1))
		late := fleet.Pods[0].Go(t.Context(), "/late")
		fleet.AwaitWaiting(2)
		gate.Open()
		leader.Wait().OK("v1")
		waiter.Wait().OK("v1")
		late.Wait().OK("v2")
		for _, pod := range fleet.Pods {
			pod.Get("/leader").OK("v2")
			pod.Get("/waiter").OK("v2")
		}
	})
}

func TestPageIsNoFresherThanAValueInItsHoldOff(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		fleet := f.Start(t, rig.Config{Options: options{PurgeHoldOff: 10 * time.Minute}, Policy: policy{TTL: time.Hour}})
		s := newStock(t, fleet, "n", forAnHour, numberedLoad)
		showPages(f, fleet, s.derived(fleet, forAnHour).page)
		rig.Must(t, s.on[0].Purge(t.Context(), 1))
		for _, path := range []string{"/loads", "/hits"} {
			fleet.Pods[0].Get(path).OK("(v1)")
			rig.Equal(t, path+" is fresh for the hold-off at most", fleet.Pods[0].Stored(path)[0].FreshFor <= 10*time.Minute, true)
		}
	})
}

func TestCutOffInstanceEndsAPageWithItsValue(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		fleet := f.Start(t, rig.Config{Proxied: true, Options: options{OfflineTTL: time.Second}})
		s, pod := newStock(t, fleet, "n", values.Policy{TTL: time.Hour, StaleIfOffline: time.Hour}, numberedLoad), fleet.Pods[0]
		showPages(f, fleet, s.page)
		s.want(0, 1, "v1")
		pod.Proxy.Set(redistest.Cut)
		rig.Until(t, "the value is past OfflineTTL", func() bool {
			s.want(0, 1, "v1")
			return strings.Contains(fmt.Sprint(groupStats(pod, "n").Requests), "stale-if-offline")
		})
		pod.Get("/").OK("v1")
		pod.Get("/").OK("v1").Because("redis-error")
	})
}

func TestPageOfAnUnsharedOrFailedValueIsNotStored(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		for why, spoil := range map[string]struct {
			do  func(context.Context)
			err error
		}{
			"handler-error": {func(context.Context) {}, errDown},
			"no-store":      {middleware.NoStore, nil},
			"context-value": {func(ctx context.Context) { ctx.Value(callerKey{}) }, nil},
		} {
			fleet := f.Start(t, rig.Config{Outer: withCallerValue(callerKey{}, "ann")})
			s := newStock(t, fleet, "n", forAnHour, func(ctx context.Context, _, _, _ int) (string, error) {
				spoil.do(ctx)
				return "v", spoil.err
			})
			outer := newStock(t, fleet, "outer", forAnHour, func(ctx context.Context, _, _, _ int) (string, error) {
				_, _ = s.on[0].Get(ctx, 1)
				return "makeshift", nil
			})
			showPages(f, fleet, outer.page)
			for range 2 {
				fleet.Pods[0].Get("/").OK("makeshift").Because(why)
			}
			s.wantLoads(2)
		}
	})
}

func withCallerValue(key, value any) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), key, value)))
		})
	}
}

func TestValuesRefreshAndObserverReadNothingForThePage(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		fleet := f.Start(t, rig.Config{
			Outer:   withCallerValue(callerKey{}, "ann"),
			Options: options{Observe: func(ctx context.Context, _ middleware.Event) { ctx.Value(callerKey{}) }},
		})
		s := newStock(t, fleet, "n", revisable, numberedLoad)
		showPages(f, fleet, s.page)
		s.want(0, 1, "v1")
		rig.Must(t, s.on[0].Expire(t.Context(), 1))
		fleet.Pods[0].Get("/").OK("v1").Because("cold")
		fleet.Pods[0].AwaitBody("/", "v2")
	})
}

func TestPageOfAnotherCachesValueIsNotStored(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		fleet := f.Start(t, rig.Config{})
		showPages(f, fleet, newStock(t, f.Start(t, rig.Config{}), "n", forAnHour, numberedLoad).page)
		fleet.Pods[0].Get("/").OK("v1").Because("nested")
	})
}

func TestGinContextTiesAPageToItsValue(t *testing.T) {
	fleet := valueFleet(t, rig.Config{Options: options{MaxFills: 1}})
	s, pod := newStock(t, fleet, "n", forAnHour, numberedLoad), fleet.Pods[0]
	for i, fallback := range []bool{false, true} {
		router := gin.New()
		router.ContextWithFallback, pod.Handler = fallback, router
		router.GET("/", gincache.New(pod.Cache, fleet.Policy), func(c *gin.Context) { c.String(http.StatusOK, outcomeText(s.on[0].Get(c, 1))) })
		pod.Go(t.Context(), "/").Wait().OK(fmt.Sprint("v", i+1))
		pod.Get("/").Because("memory")
		rig.Must(t, s.on[0].Purge(t.Context(), 1))
	}
}

func TestMakeshiftForAFailedValueLeavesTheOldPage(t *testing.T) {
	bubbled(t, func(t *testing.T, f rig.Framework) {
		fleet, pod := alone(t, f, rig.Config{Policy: policy{StaleWhileRevalidate: time.Hour}})
		s := newStock(t, fleet, "stock", values.Policy{TTL: time.Second}, func(ctx context.Context, pod, key, load int) (string, error) {
			if load > 1 {
				return "", errDown
			}
			return numberedLoad(ctx, pod, key, load)
		})
		showPages(f, fleet, s.page)
		for range 4 {
			pod.Get("/").OK("v1")
			time.Sleep(2 * time.Minute)
		}
		s.wantLoads(4)
	})
}
