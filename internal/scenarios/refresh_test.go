package scenarios

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/corral/corral/internal/scenarios/rig"
)

type contextKey struct{}

// withValue is outer middleware that puts a value in the request's context.
func withValue[T any](value func(http.ResponseWriter, *http.Request) T) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			ctx, cancel := context.WithCancel(context.WithValue(r.Context(), contextKey{}, value(w, r)))
			defer cancel()
			next.ServeHTTP(w, r.WithContext(ctx))
		})
	}
}

// inBubble runs a scenario on a cache without Redis, in fake time.
func inBubble(t *testing.T, c rig.Config, scenario func(*testing.T, *rig.Fleet, *rig.Pod)) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		synctest.Test(t, func(t *testing.T) {
			c := c
			c.Connect = rig.NoRedis
			fleet := f.Start(t, c)
			scenario(t, fleet, fleet.Pods[0])
		})
	})
}

func TestRefreshHasTheRequestsParametersAndValues(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		var outerRuns atomic.Int64
		gate := rig.NewGate(t)
		fleet := f.Start(t, rig.Config{
			Policy: policy{Public: true, StaleWhileRevalidate: time.Hour},
			Outer:  withValue(func(_ http.ResponseWriter, r *http.Request) string { outerRuns.Add(1); return r.Header.Get("Value") }),
			Handler: rig.Tagged(rig.Held(gate, 2, func(w http.ResponseWriter, r *http.Request, run int) {
				fmt.Fprint(w, run, " ", r.PathValue("id"), " ", r.Context().Value(contextKey{}), " ", r.Context().Err())
			})),
		})
		fleet.Pods[0].Get("/items/7", "Value", "old").OK("1 7 old <nil>")
		rig.Must(t, fleet.Pods[0].Expire(t.Context(), "t"))
		pod := fleet.Add() // its very first request starts the refresh
		pod.Get("/items/7", "Value", "new").OK("1 7 old <nil>").Because("stale-while-revalidate")
		fleet.AwaitRuns(2)
		rig.Equal(t, "runs of outer middleware", outerRuns.Load(), 2)
		gate.Open()
		pod.AwaitBody("/items/7", "2 7 new <nil>")
		fleet.WantRuns(2)
	})
}

func TestForegroundRefreshMakesOnlyItsOwnRequestWait(t *testing.T) {
	type session struct{ w http.ResponseWriter }
	for name, c := range map[string]rig.Config{
		"by policy":                {Policy: policy{ForegroundRefresh: true}},
		"a value holds the writer": {Policy: policy{Public: true}, Outer: withValue(func(w http.ResponseWriter, _ *http.Request) *session { return &session{w} })},
	} {
		t.Run(name, func(t *testing.T) {
			rig.Each(t, func(t *testing.T, f rig.Framework) {
				c, gate := c, rig.NewGate(t)
				c.Pods, c.Policy.StaleWhileRevalidate, c.Handler = 2, time.Hour, rig.Tagged(rig.Held(gate, 2, func(w http.ResponseWriter, r *http.Request, run int) {
					_ = r.Context().Value(contextKey{})
					rig.Numbered(w, r, run)
				}))
				fleet := f.Start(t, c)
				fleet.Pods[0].Get("/").OK("run 1")
				rig.Must(t, fleet.Pods[0].Expire(t.Context(), "t"))
				starter := fleet.Pods[0].Go(t.Context(), "/")
				fleet.AwaitRuns(2)
				fleet.Herd(10, "/").Want(200, "run 1")
				gate.Open()
				starter.Wait().OK("run 2")
				fleet.Pods[1].AwaitBody("/", "run 2")
				fleet.WantRuns(2)
			})
		})
	}
}

func TestPanicInARefreshIsSurvivedAndLogged(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		var log rig.Log
		fleet := f.Start(t, rig.Config{
			Options: options{Logger: log.Logger()}, Policy: policy{StaleWhileRevalidate: time.Hour},
			Handler: rig.Tagged(rig.First(1, rig.Numbered, rig.First(2, panics, rig.Numbered))),
		})
		pod := fleet.Pods[0]
		pod.Get("/").OK("run 1")
		rig.Must(t, pod.Expire(t.Context(), "t"))
		pod.Get("/").OK("run 1")
		pod.AwaitBody("/", "run 3")
		rig.Equal(t, "panics logged", strings.Count(log.String(), "panic=boom"), 1)
	})
}

func TestFailedRefreshesBackOff(t *testing.T) {
	c := rig.Config{Policy: policy{TTL: time.Second, StaleWhileRevalidate: time.Hour}, Handler: rig.First(1, rig.Numbered, rig.With(500))}
	inBubble(t, c, func(_ *testing.T, fleet *rig.Fleet, pod *rig.Pod) {
		for range 1000 {
			pod.Get("/").OK("run 1")
			time.Sleep(10 * time.Millisecond)
		}
		fleet.WantRuns(1 + 5) // at 1, 1.5, 2.5, 4.5 and 8.5 seconds
	})
}

func TestBackoffHoldsAcrossInstances(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		fleet := f.Start(t, rig.Config{Pods: 8, Policy: policy{StaleWhileRevalidate: time.Hour}, Handler: rig.Tagged(rig.First(1, rig.Numbered, rig.With(500)))})
		fleet.Pods[0].Get("/")
		rig.Must(t, fleet.Pods[0].Expire(t.Context(), "t"))
		began := time.Now()
		rig.Until(t, "three refreshes have failed", func() bool {
			fleet.Herd(8, "/").Want(200, "run 1")
			return fleet.Runs() >= 4
		})
		// A busy machine can only make this longer.
		rig.Equal(t, "they paused for 0.5 s and 1 s", time.Since(began) > 1400*time.Millisecond, true)
	})
}

func TestRefreshThatCannotBeStoredDropsTheOldCopy(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		fleet := f.Start(t, rig.Config{Pods: 2, Policy: policy{StaleWhileRevalidate: time.Hour}, Handler: rig.Tagged(rig.First(1, rig.Numbered, rig.With(404)))})
		fleet.Herd(2, "/").Want(200, "run 1")
		rig.Must(t, fleet.Pods[0].Expire(t.Context(), "t"))
		for _, pod := range fleet.Pods {
			rig.Until(t, "the deletion shows", func() bool { return pod.Get("/").Status == 404 })
		}
	})
}

func TestRequestPastTheWindowWaitsForTheRefresh(t *testing.T) {
	slow := func(w http.ResponseWriter, r *http.Request, run int) {
		time.Sleep(10 * time.Second)
		rig.Numbered(w, r, run)
	}
	inBubble(t, rig.Config{Policy: policy{StaleWhileRevalidate: time.Second}, Handler: slow}, func(_ *testing.T, fleet *rig.Fleet, pod *rig.Pod) {
		pod.Get("/")
		time.Sleep(time.Minute)
		pod.Get("/").OK("run 1")
		time.Sleep(2 * time.Second)
		fleet.Herd(5, "/").Want(200, "run 2")
		fleet.WantRuns(2)
	})
}

func TestRefreshThatIgnoresItsTimeoutIsReplaced(t *testing.T) {
	hangs := func(http.ResponseWriter, *http.Request, int) { time.Sleep(10 * time.Minute) }
	c := rig.Config{Policy: policy{StaleWhileRevalidate: time.Hour}, Handler: rig.First(1, rig.Numbered, rig.First(2, hangs, rig.Numbered))}
	inBubble(t, c, func(_ *testing.T, _ *rig.Fleet, pod *rig.Pod) {
		for _, pause := range []time.Duration{time.Minute, time.Minute, time.Second} {
			pod.Get("/").OK("run 1")
			time.Sleep(pause)
		}
		pod.Get("/").OK("run 3")
		time.Sleep(10 * time.Minute)
	})
}

func TestRefreshAheadRenewsBeforeExpiry(t *testing.T) {
	inBubble(t, rig.Config{Policy: policy{RefreshAhead: 10 * time.Second}}, func(_ *testing.T, fleet *rig.Fleet, pod *rig.Pod) {
		pod.Get("/")
		time.Sleep(49 * time.Second)
		pod.Get("/").OK("run 1").Has("Age", "49")
		synctest.Wait()
		fleet.WantRuns(1)
		time.Sleep(2 * time.Second)
		pod.Get("/").OK("run 1").Because("memory")
		synctest.Wait()
		pod.Get("/").OK("run 2").Has("Age", "0")
	})
}

func TestRefreshesAreBoundedAndTimeOut(t *testing.T) {
	var running atomic.Int64
	hangs := func(_ http.ResponseWriter, r *http.Request, _ int) {
		running.Add(1)
		defer running.Add(-1)
		<-r.Context().Done()
	}
	for _, f := range rig.Frameworks {
		synctest.Test(t, func(t *testing.T) {
			pod := f.Start(t, rig.Config{Connect: rig.NoRedis, Policy: policy{StaleWhileRevalidate: time.Hour}, Handler: rig.First(1000, rig.Numbered, hangs)}).Pods[0]
			for _, pause := range []time.Duration{time.Minute, 0} {
				for i := range 1000 {
					pod.Get(fmt.Sprint("/items/", i)).OK(fmt.Sprint("run ", i+1))
				}
				time.Sleep(pause)
			}
			synctest.Wait()
			rig.Equal(t, "refreshes", running.Load(), 256)
			time.Sleep(31 * time.Second)
			rig.Equal(t, "refreshes after FillTimeout", running.Load(), 0)
		})
	}
}

func TestLifetimes(t *testing.T) {
	for name, c := range map[string]struct {
		handler  rig.Handler
		policy   policy
		from, to time.Duration
	}{
		"TTL":                      {rig.Numbered, policy{}, time.Minute, time.Minute},
		"max-age wins":             {rig.With(200, "Cache-Control", "max-age=5"), policy{}, 5 * time.Second, 5 * time.Second},
		"jitter adds to TTL":       {rig.Numbered, policy{Jitter: 20 * time.Second}, time.Minute, 80 * time.Second},
		"jitter takes off a tenth": {rig.With(200, "Cache-Control", "max-age=100"), policy{Jitter: time.Minute}, 90 * time.Second, 100 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, rig.Config{Policy: c.policy, Handler: c.handler}, func(t *testing.T, fleet *rig.Fleet, pod *rig.Pod) {
				began := time.Now()
				for _, step := range []struct {
					at          time.Duration
					least, most int // keys that run again by then
				}{{0, 200, 200}, {c.from - time.Millisecond, 0, 0}, {(c.from + c.to) / 2, 50, 150}, {c.to, 200, 200}} {
					if c.from == c.to && step.least == 50 {
						continue
					}
					time.Sleep(step.at - time.Since(began))
					for i := range 200 {
						pod.Get(fmt.Sprint("/items/", i))
					}
					if again := fleet.Runs() - 200; step.at > 0 && (again < step.least || again > step.most) {
						t.Errorf("by %v, %d keys have expired; want %d to %d", step.at, again, step.least, step.most)
					}
				}
			})
		})
	}
}

func TestRefreshOfACopyFromRedisDoesNotReadItAgain(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		var commands rig.ReadCounter
		fleet := f.Start(t, rig.Config{Pods: 2, Policy: policy{StaleWhileRevalidate: time.Hour}, Handler: rig.Tagged(rig.Numbered), Connect: commands.Connect})
		fleet.Pods[0].Get("/").OK("run 1")
		rig.Must(t, fleet.Pods[0].Expire(t.Context(), "t"))
		before := commands.Reads()
		fleet.Pods[1].Get("/").OK("run 1")
		fleet.AwaitRuns(2)
		rig.Equal(t, "reads before the lock", commands.Reads()-before, 1)
	})
}
