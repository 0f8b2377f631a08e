package scenarios

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
	"github.com/corral/corral/values"
)

// priced is a tagged handler that shows a price on its second line.
func priced(price *atomic.Int64) rig.Handler {
	return rig.Tagged(func(w http.ResponseWriter, _ *http.Request, _ int) { fmt.Fprint(w, "kettle\nprice ", price.Load()) })
}

func sessionPage(w http.ResponseWriter, r *http.Request, _ int) {
	name := "guest"
	if session, err := r.Cookie("session"); err == nil {
		name = session.Value
	}
	fmt.Fprint(w, "hello ", name)
}

// checked returns the figures of a pod's route that has compared the most.
func checked(pod *rig.Pod) (route middleware.RouteStats) {
	for _, r := range pod.Stats().Routes {
		if r.Verified >= route.Verified {
			route = r
		}
	}
	return route
}

// awaitFinding repeats some traffic until the pod has a finding of the kind.
func awaitFinding(t *testing.T, pod *rig.Pod, kind string, traffic func()) (found middleware.Mismatch) {
	t.Helper()
	rig.Until(t, "a mismatch is "+kind, func() bool {
		traffic()
		all := checked(pod).Findings
		i := slices.IndexFunc(all, func(m middleware.Mismatch) bool { return m.Kind == kind })
		if i >= 0 {
			found = all[i]
		}
		return i >= 0
	})
	return found
}

// awaitCheck repeats a request until the pod has compared once more.
func awaitCheck(t *testing.T, pod *rig.Pod, target string, header ...string) {
	t.Helper()
	before := checked(pod).Verified
	rig.Until(t, "a copy is compared", func() bool { pod.Get(target, header...); return checked(pod).Verified > before })
}

// eachWay runs a scenario under Verify, in the background and in the foreground, and under Shadow.
func eachWay(t *testing.T, scenario func(*testing.T, rig.Framework, middleware.Policy)) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		for name, p := range map[string]middleware.Policy{
			"background": {Verify: 1}, "foreground": {Verify: 1, ForegroundRefresh: true}, "shadow": {Shadow: true},
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				scenario(t, f, p)
			})
		}
	})
}

func TestAForgottenPurgeIsNamedAndVerifyDropsTheCopyEverywhere(t *testing.T) {
	eachWay(t, func(t *testing.T, f rig.Framework, p middleware.Policy) {
		var price atomic.Int64
		var log rig.Log
		events := make(chan middleware.Event, 1000)
		p.Public = true
		fleet := f.Start(t, rig.Config{Policy: p, Handler: priced(&price), Options: middleware.Options{
			Logger: log.Logger(), Observe: func(_ context.Context, e middleware.Event) {
				if e.Kind == middleware.MismatchEvent {
					events <- e
				}
			},
		}})
		fleet.Policy = middleware.Policy{TTL: time.Minute, Public: true}
		pod, other := fleet.Pods[0], fleet.Add()
		pod.Get("/items/1", "User-Agent", "firefox")
		other.Get("/items/1").OK("kettle\nprice 0")
		other.Get("/items/1?page=2")
		awaitCheck(t, pod, "/items/1", "User-Agent", "safari") // which shows that the browser is no cause

		price.Store(7654321)
		m := awaitFinding(t, pod, "outdated", func() { pod.Get("/items/1", "User-Agent", "chrome") })
		rig.Equal(t, "the finding", fmt.Sprint(m.Where, " at ", m.Path, m.Headers), "body, line 2, byte 14 at /items/1[]")
		if e := rig.Receive(t, "the event", events); e.Route != checked(pod).Name || e.Mismatch.Kind != "outdated" {
			t.Errorf("the event is %+v, %+v", e, e.Mismatch)
		}
		if text := log.String(); strings.Count(text, "kind=outdated") != 1 || strings.Contains(text, "7654321") || strings.Contains(text, "chrome") {
			t.Errorf("the log is %s", text)
		}
		if !p.Shadow {
			other.Get("/items/1").OK("kettle\nprice 7654321")
			other.Get("/items/1?page=2").Because("memory")
		}
	})
}

func TestAPageWronglyMarkedPublicIsNamedWithItsHeader(t *testing.T) {
	eachWay(t, func(t *testing.T, f rig.Framework, p middleware.Policy) {
		p.Public = true
		pod := f.Start(t, rig.Config{Policy: p, Handler: sessionPage}).Pods[0]
		pod.Get("/", "Cookie", "_ga=1", "User-Agent", "firefox", "X-Request-Id", "1")
		awaitCheck(t, pod, "/", "Cookie", "_ga=2", "User-Agent", "safari", "X-Request-Id", "2")
		m := awaitFinding(t, pod, "depends-on-client", func() {
			pod.Get("/", "Cookie", "_ga=3; session=ann", "User-Agent", "chrome", "X-Request-Id", "3")
		})
		rig.Equal(t, "the finding", fmt.Sprint(m.Where, m.Headers), "body, line 1, byte 7[Cookie]")
		rig.Equal(t, "kinds", len(checked(pod).Findings), 1)
	})
}

func TestAnAnswerThatComesBackIsBlamedOnAHeaderThatSeemedHarmless(t *testing.T) {
	eachWay(t, func(t *testing.T, f rig.Framework, p middleware.Policy) {
		pod := f.Start(t, rig.Config{Policy: p, Handler: func(w http.ResponseWriter, r *http.Request, _ int) {
			fmt.Fprint(w, r.Header.Get("Accept-Language")[:2])
		}}).Pods[0]
		pod.Get("/", "Accept-Language", "en-GB")
		awaitCheck(t, pod, "/", "Accept-Language", "en-US")
		m := awaitFinding(t, pod, "depends-on-client", func() {
			awaitCheck(t, pod, "/", "Accept-Language", "de")
			awaitCheck(t, pod, "/", "Accept-Language", "fr")
		})
		rig.Equal(t, "headers", fmt.Sprint(m.Headers), "[Accept-Language]")
	})
}

func TestAnAnswerThatChangesOnEveryRunStopsBeingDropped(t *testing.T) {
	eachWay(t, func(t *testing.T, f rig.Framework, p middleware.Policy) {
		pod := f.Start(t, rig.Config{Policy: p}).Pods[0]
		traffic := func() { pod.Get("/") }
		first := awaitFinding(t, pod, "changes-every-run", traffic)
		rig.Until(t, "twenty more are found", func() bool { return awaitFinding(t, pod, "changes-every-run", traffic).Count > first.Count+20 })
		// Only the first difference can be taken for another kind, and only without a second run.
		if s := checked(pod); requestsOf(s, middleware.Miss, true) > 2 || len(s.Findings) > 1 && (s.Findings[0].Kind != "unexplained" || s.Findings[0].Count > 1) {
			t.Errorf("the route has %+v", s)
		}
	})
}

func requestsOf(route middleware.RouteStats, outcome middleware.Outcome, stored bool) (n uint64) {
	for _, r := range route.Requests {
		if r.Outcome == outcome && r.Stored == stored {
			n += r.Count
		}
	}
	return n
}

func TestAPurgeThatFollowsItsWriteAndAFailureRaiseNoAlarm(t *testing.T) {
	eachWay(t, func(t *testing.T, f rig.Framework, p middleware.Policy) {
		var price atomic.Int64
		var failing atomic.Bool
		p.Name = "all"
		fleet := f.Start(t, rig.Config{Policy: p, Handler: func(w http.ResponseWriter, r *http.Request, run int) {
			w.Header().Set("Last-Modified", time.Unix(int64(run), 0).UTC().Format(http.TimeFormat))
			w.Header().Set("X-Request-Id", fmt.Sprint(run))
			switch {
			case r.URL.Path == "/last":
				rig.Numbered(w, r, run)
			case failing.Swap(false):
				w.WriteHeader(http.StatusBadGateway)
			default:
				priced(&price)(w, r, run)
			}
		}})
		pod := fleet.Pods[0]
		pod.Get("/")
		failing.Store(true)
		awaitCheck(t, pod, "/")
		price.Add(1)
		awaitCheck(t, pod, "/")
		rig.Must(t, pod.Purge(t.Context(), "t"))
		// A later difference is reported after this one would have been.
		awaitFinding(t, pod, "changes-every-run", func() { pod.Get("/last") })
		for _, m := range checked(pod).Findings {
			rig.Equal(t, "the path of a finding", m.Path, "/last")
		}
	})
}

func TestAnAnswerThatIsRefusedOrPrivateForThisClientIsAMismatch(t *testing.T) {
	eachWay(t, func(t *testing.T, f rig.Framework, p middleware.Policy) {
		p.Public = true
		for where, member := range map[string]rig.Handler{
			"status: 200, now 403": rig.With(403), "sharing: now private": rig.With(200, "Cache-Control", "private"),
			"header X-User": func(w http.ResponseWriter, _ *http.Request, _ int) {
				w.Header().Set("X-User", "ann")
				fmt.Fprint(w, "page")
			},
		} {
			pod := f.Start(t, rig.Config{Policy: p, Handler: func(w http.ResponseWriter, r *http.Request, run int) {
				if r.Header.Get("Authorization") == "" {
					fmt.Fprint(w, "page")
				} else {
					member(w, r, run)
				}
			}}).Pods[0]
			pod.Get("/")
			awaitCheck(t, pod, "/")
			m := awaitFinding(t, pod, "depends-on-client", func() { pod.Get("/", "Authorization", "ann") })
			rig.Equal(t, "the finding", fmt.Sprint(m.Where, m.Headers), where+"[Authorization]")
		}
	})
}

func TestVerifyKeepsOffTheClientsPathAndWithinTheLimits(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		gate := rig.NewGate(t)
		fleet := f.Start(t, rig.Config{Policy: middleware.Policy{Verify: 1, MaxFills: 1}, Handler: rig.Held(gate, 3, sessionPage)})
		pod := fleet.Pods[0]
		pod.Get("/items/1")
		pod.Get("/items/2")
		pod.Get("/items/1").Because("memory")
		fleet.AwaitRuns(3)
		for range 20 {
			pod.Get("/items/1").OK("hello guest").Because("memory")
			pod.Get("/items/2").OK("hello guest").Because("memory")
		}
		fleet.WantRuns(3)
		fleet.AwaitWaiting(0)
		gate.Open()
		rig.Until(t, "the copy is verified", func() bool { return checked(pod).Verified > 0 })
	})
}

func TestVerifyAsksWithoutTheCopysValidators(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		var price atomic.Int64
		pod := f.Start(t, rig.Config{Policy: middleware.Policy{Verify: 1}, Handler: func(w http.ResponseWriter, r *http.Request, _ int) {
			w.Header().Set("Etag", `"forgotten"`)
			http.ServeContent(w, r, "", time.Time{}, strings.NewReader(fmt.Sprint(price.Load())))
		}}).Pods[0]
		pod.Get("/")
		price.Store(1)
		awaitFinding(t, pod, "outdated", func() { pod.Get("/", "If-None-Match", `"forgotten"`) })
	})
}

func TestVerifyFindsAValuesForgottenPurgeAndItsPagesFollow(t *testing.T) {
	type product struct {
		Stock map[int]int
		Price struct{ Cents int64 }
	}
	for name, ctx := range map[string]context.Context{
		"background": t.Context(), "foreground": context.WithValue(t.Context(), callerKey{}, new(int)),
	} {
		t.Run(name, func(t *testing.T) {
			var price atomic.Int64
			fleet := valueFleet(t, rig.Config{Pods: 2})
			var products []*values.Group[int, product]
			for i, pod := range fleet.Pods {
				g, err := values.NewBatch(pod.Cache, "product", values.Policy{TTL: time.Hour, Public: true, Verify: float64(1 - i)},
					func(ctx context.Context, _ []int) (map[int]product, error) {
						ctx.Value(callerKey{})
						steady := product{Stock: map[int]int{1: 1, 2: 2, 3: 3, 4: 4, 5: 5, 6: 6}} // its bytes have no fixed order
						changed := steady
						changed.Price.Cents = price.Load()
						return map[int]product{1: steady, 2: changed}, nil
					})
				rig.Must(t, err)
				products = append(products, g)
			}
			page := fleet.Pods[1].Cache.Handler(middleware.Policy{TTL: time.Hour})(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				p, _ := products[1].Get(r.Context(), 2)
				fmt.Fprint(w, p.Price.Cents)
			}))
			traffic := func() {
				_, err := products[0].GetMany(ctx, []int{1, 2})
				rig.Must(t, err)
			}
			rig.Until(t, "some are verified", func() bool { traffic(); return checked(fleet.Pods[0]).Verified >= 20 })
			rig.Serve(t, page, rig.NewRequest("GET", "/", "")).OK("0")
			price.Store(5)
			rig.Equal(t, "where", awaitFinding(t, fleet.Pods[0], "outdated", traffic).Where, "value.Price.Cents")
			rig.Serve(t, page, rig.NewRequest("GET", "/", "")).OK("5")
			rig.Equal(t, "kinds", len(checked(fleet.Pods[0]).Findings), 1)
		})
	}
}

func TestAPageThatIsNewForEachOfManyClientsStopsBeingDropped(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		pod, visitors := f.Start(t, rig.Config{Policy: middleware.Policy{Verify: 1, ForegroundRefresh: true}}).Pods[0], 0
		visit := func() {
			visitors++
			pod.Get("/", "X-Forwarded-For", fmt.Sprint("client-", visitors))
		}
		rig.Until(t, "five are found", func() bool { visit(); return checked(pod).Mismatches >= 5 })
		rig.Equal(t, "it was stored twice at most", requestsOf(checked(pod), middleware.Miss, true) <= 2, true)
	})
}

func TestAValueInRandomOrderChangesOnEveryRun(t *testing.T) {
	t.Parallel()
	pod := rig.Frameworks[0].Start(t, rig.Config{}).Pods[0]
	lists, err := values.New(pod.Cache, "list", values.Policy{TTL: time.Hour, Verify: 1}, func(context.Context, int) ([]int, error) { return rand.Perm(30), nil })
	rig.Must(t, err)
	rig.Until(t, "a mismatch is found", func() bool {
		_, err := lists.Get(t.Context(), 1)
		rig.Must(t, err)
		return len(checked(pod).Findings) > 0
	})
	rig.Equal(t, "its kind", checked(pod).Findings[0].Kind, "changes-every-run")
}
