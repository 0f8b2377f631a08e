package scenarios

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/corral/corral/internal/scenarios/rig"
)

// In these tests authentication moves the user out of the request's header, where corral would see it.

type (
	memberKey   struct{}
	numberedKey int
	account     struct{ name string }
)

func (a *account) String() string { return a.name }

// takeUser removes the request's credentials, and returns its user or nil.
func takeUser(r *http.Request) any {
	name := r.Header.Get("Authorization")
	r.Header.Del("Authorization")
	if name == "" {
		return nil
	}
	return name
}

var signIn = carrying(memberKey{}, takeUser)

// as is the header of a visitor's request.
func as(visitor string) []string {
	if visitor == "guest" {
		return nil
	}
	return []string{"Authorization", visitor}
}

func greeting(user any) string { return fmt.Sprint("for ", cmp.Or(user, any("guest"))) }

func greets(w http.ResponseWriter, r *http.Request, _ int) {
	fmt.Fprint(w, greeting(r.Context().Value(memberKey{})))
}

var visitOrders = []string{"ann bob guest", "guest ann bob", "ann guest bob"}

// wantOwnPages sends members and a guest in every order: to one pod, and then each to a new one.
func wantOwnPages(t *testing.T, f rig.Framework, c rig.Config) {
	t.Helper()
	for _, order := range visitOrders {
		fleet := f.Start(t, c)
		for _, visitor := range strings.Fields(order + " " + order) {
			fleet.Pods[0].Get("/", as(visitor)...).OK("for " + visitor)
		}
		for _, visitor := range strings.Fields(order) {
			fleet.Add().Get("/", as(visitor)...).OK("for " + visitor)
		}
		fleet.Stop()
	}
}

func TestUserInTheContextGetsTheirOwnPageUnderAnyKey(t *testing.T) {
	keys := map[string]any{"a struct": memberKey{}, "a number": numberedKey(1), "a string": "user", "a pointer": new(int)}
	eachCase(t, keys, func(t *testing.T, f rig.Framework, key any) {
		wantOwnPages(t, f, rig.Config{Outer: carrying(key, takeUser), Handler: func(w http.ResponseWriter, r *http.Request, _ int) {
			fmt.Fprint(w, greeting(r.Context().Value(key)))
		}})
	})
}

func TestUserInTheContextGetsTheirOwnPageHoweverItIsRead(t *testing.T) {
	eachCase(t, map[string]rig.Handler{
		"from a derived context": func(w http.ResponseWriter, r *http.Request, run int) {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), time.Hour)
			defer cancel()
			greets(w, r.Clone(ctx), run)
		},
		"on several goroutines": func(w http.ResponseWriter, r *http.Request, _ int) {
			var users [4]any
			var all sync.WaitGroup
			for i := range users {
				all.Go(func() { users[i] = r.Context().Value(memberKey{}) })
			}
			all.Wait()
			fmt.Fprint(w, greeting(users[0]))
		},
		"after a flush": func(w http.ResponseWriter, r *http.Request, run int) {
			w.(http.Flusher).Flush()
			greets(w, r, run)
		},
		"after many absent values": func(w http.ResponseWriter, r *http.Request, run int) {
			for i := range 300 {
				r.Context().Value(numberedKey(i))
			}
			greets(w, r, run)
		},
		"inside a timeout": inside(timeLimit, greets),
	}, func(t *testing.T, f rig.Framework, handler rig.Handler) {
		wantOwnPages(t, f, rig.Config{Outer: signIn, Handler: handler})
	})
}

func TestUserFilledIntoAValueThatEveryRequestHasGetsTheirOwnPage(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		session := carrying(memberKey{}, func(r *http.Request) any { return &account{fmt.Sprint(cmp.Or(takeUser(r), any("guest")))} })
		wantOwnPages(t, f, rig.Config{Outer: session, Handler: greets})
	})
}

func TestUserInAGinKeyGetsTheirOwnPage(t *testing.T) {
	t.Parallel()
	f := ginBehind(func(c *gin.Context) {
		if user := takeUser(c.Request); user != nil {
			c.Set("user", user)
		}
	})
	c := rig.Config{Handler: onGin(func(c *gin.Context, _ int) {
		user, _ := c.Get("user")
		c.String(200, greeting(user))
	})}
	wantOwnPages(t, f, c)
	f.Start(t, c).Pods[0].Get("/", as("ann")...).Because("context-value")
}

func TestGinKeySetInsideTheCacheStopsNothing(t *testing.T) {
	t.Parallel()
	pod := ginBehind().Start(t, rig.Config{Handler: onGin(func(c *gin.Context, run int) {
		c.Set("product", run)
		c.String(200, "run %d", c.GetInt("product"))
	})}).Pods[0]
	pod.Get("/").OK("run 1")
	pod.Get("/").OK("run 1")
}

func TestGuestsShareAPageThatAskedForTheUser(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		fleet := f.Start(t, rig.Config{Outer: signIn, Handler: greets})
		pod := fleet.Pods[0]
		pod.Get("/").OK("for guest")
		for range 3 {
			pod.Get("/", as("ann")...).OK("for ann").Because("context-value")
		}
		pod.Get("/").OK("for guest").Because("memory")

		fleet.Add().Get("/").OK("for guest") // it may need this run to learn what the handler asks for
		runs := fleet.Runs()
		fleet.Herd(10, "/").Want(200, "for guest")
		fleet.WantRuns(runs)
	})
}

func TestMembersDoNotStopGuestsFromCollapsing(t *testing.T) {
	c := rig.Config{Outer: signIn, Handler: taking(time.Millisecond, greets)}
	inBubble(t, c, func(_ *testing.T, fleet *rig.Fleet, pod *rig.Pod) {
		for range 5 {
			pod.Get("/", as("ann")...).OK("for ann")
		}
		fleet.Herd(20, "/").Want(200, "for guest")
		fleet.WantRuns(6)
	})
}

func TestPodThatKnowsOnlyAnImpersonalPageOfARouteKeepsMembersApart(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		fleet := f.Start(t, rig.Config{Pods: 2, Outer: signIn, Handler: func(w http.ResponseWriter, r *http.Request, run int) {
			if r.PathValue("id") == "personal" {
				greets(w, r, run)
			} else {
				rig.Numbered(w, r, run)
			}
		}})
		fleet.Pods[1].Get("/items/plain", as("ann")...).OK("run 1")
		fleet.Pods[0].Get("/items/personal").OK("for guest")
		fleet.Pods[1].Get("/items/personal", as("ann")...).OK("for ann")
		fleet.Pods[1].Get("/items/plain", as("bob")...).OK("run 1")
	})
}

func TestKeysThatPrintAlikeAreToldApartOnAnotherPod(t *testing.T) {
	eachCase(t, map[string][2]any{"numbers": {numberedKey(1), numberedKey(2)}, "pointers": {new(int), new(int)}}, func(t *testing.T, f rig.Framework, keys [2]any) {
		fleet := f.Start(t, rig.Config{Pods: 2, Outer: carrying(keys[1], takeUser), Handler: func(w http.ResponseWriter, r *http.Request, _ int) {
			fmt.Fprint(w, greeting(r.Context().Value(keys[len(r.PathValue("id"))-1])))
		}})
		fleet.Pods[1].Get("/items/a").OK("for guest")
		fleet.Pods[0].Get("/items/aa").OK("for guest")
		fleet.Pods[1].Get("/items/aa", as("ann")...).OK("for ann")
	})
}

func TestWaitersGetTheirOwnPageWhoeverLeads(t *testing.T) {
	type herd struct {
		leader string
		status int
	}
	eachCase(t, map[string]herd{
		"a guest": {"guest", 200}, "a member": {"ann", 200}, "a guest's 404": {"guest", 404}, "a member's 404": {"ann", 404},
	}, func(t *testing.T, f rig.Framework, c herd) {
		gate := rig.NewGate(t)
		fleet := f.Start(t, rig.Config{Pods: 2, Outer: signIn, Handler: rig.Held(gate, 1, func(w http.ResponseWriter, r *http.Request, run int) {
			w.WriteHeader(c.status)
			greets(w, r, run)
		})})
		leader := lead(t, fleet, "/", as(c.leader)...)
		bob, guests := fleet.Herd(4, "/", as("bob")...), fleet.Herd(4, "/")
		awaitArrival(t, fleet, 9)
		gate.Open()
		leader.Wait().Want(c.status, "for "+c.leader)
		bob.Want(c.status, "for bob")
		guests.Want(c.status, "for guest")
	})
}

func TestErrorPageThatNamesItsUserReachesNoWaiter(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		gate := rig.NewGate(t)
		fleet := f.Start(t, rig.Config{Pods: 2, Outer: signIn, Handler: rig.Held(gate, 1, func(w http.ResponseWriter, r *http.Request, run int) {
			w.WriteHeader(http.StatusInternalServerError)
			greets(w, r, run)
		})})
		var calls rig.Calls
		for i := range 8 {
			calls = append(calls, fleet.Pods[i%2].Go(t.Context(), "/", as(fmt.Sprint("user ", i))...))
		}
		awaitArrival(t, fleet, 8)
		gate.Open()
		for i, reply := range calls.Wait() {
			if strings.HasPrefix(reply.Body, "for ") {
				reply.Want(500, fmt.Sprint("for user ", i))
			}
		}
	})
}

func TestGuestsOldCopyIsNotGivenToAMember(t *testing.T) {
	windows := map[string]policy{"while it is refreshed": {StaleWhileRevalidate: time.Hour}, "for an error": {StaleIfError: time.Hour}}
	eachCase(t, windows, func(t *testing.T, f rig.Framework, p policy) {
		fleet := f.Start(t, rig.Config{Pods: 2, Policy: p, Outer: signIn, Handler: rig.First(1, rig.Tagged(greets), rig.With(500))})
		fleet.Pods[0].Get("/").OK("for guest")
		makeStale(t, fleet.Pods[0])
		for _, pod := range fleet.Pods {
			rig.Equal(t, "a member's status", pod.Get("/", as("ann")...).Status, 500)
		}
	})
}

func TestGuestsPageStaysTheirsAfterARenewalThatAskedForNoUser(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		fleet := f.Start(t, rig.Config{Outer: signIn, Handler: rig.Tagged(func(w http.ResponseWriter, r *http.Request, run int) {
			if w.Header().Set("Etag", `"v1"`); r.Header.Get("If-None-Match") == `"v1"` {
				w.WriteHeader(http.StatusNotModified)
			} else {
				greets(w, r, run)
			}
		})})
		pod := fleet.Pods[0]
		pod.Get("/").OK("for guest")
		makeStale(t, pod)
		pod.Get("/").OK("for guest").Because("revalidated")
		pod.Get("/", as("ann")...).OK("for ann")
		fleet.Add().Get("/", as("bob")...).OK("for bob")
	})
}

func TestRefreshThatBeginsToReadTheUserIsNotStored(t *testing.T) {
	c := rig.Config{Outer: signIn, Policy: policy{StaleWhileRevalidate: time.Hour}, Handler: rig.First(1, text("for all"), greets)}
	inBubble(t, c, func(_ *testing.T, _ *rig.Fleet, pod *rig.Pod) {
		pod.Get("/").OK("for all")
		for _, visitor := range []string{"ann", "bob", "guest", "ann"} {
			time.Sleep(2 * time.Minute)
			if reply := pod.Get("/", as(visitor)...); reply.Body != "for all" {
				reply.OK("for " + visitor)
			}
		}
	})
}

func TestMembersShareAPageThatDoesNotAskWhoTheyAre(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		gate := rig.NewGate(t)
		fleet := f.Start(t, rig.Config{Pods: 2, Outer: signIn, Handler: rig.Held(gate, 1, rig.Numbered)})
		herd := append(fleet.Herd(4, "/", as("ann")...), fleet.Herd(4, "/")...)
		fleet.AwaitWaiting(7)
		gate.Open()
		herd.Want(200, "run 1")
		fleet.Add().Get("/", as("bob")...).OK("run 1")
	})
}

func TestPageThatReadsTheUserIsSharedOnTheUsersWord(t *testing.T) {
	reads := func(then rig.Handler) rig.Handler {
		return func(w http.ResponseWriter, r *http.Request, run int) {
			r.Context().Value(memberKey{})
			then(w, r, run)
		}
	}
	eachCase(t, map[string]rig.Config{
		"Public":       {Policy: policy{Public: true}, Handler: reads(rig.Numbered)},
		"Partition":    {Policy: policy{Partition: oneTenant}, Handler: reads(rig.Numbered)},
		"public":       {Handler: reads(rig.With(200, "Cache-Control", "public"))},
		"s-maxage":     {Handler: reads(rig.With(200, "Cache-Control", "s-maxage=60"))},
		"SharedValues": {Options: options{SharedValues: []any{memberKey{}}}, Handler: reads(rig.Numbered)},
	}, func(t *testing.T, f rig.Framework, c rig.Config) {
		c.Outer = signIn
		for _, order := range visitOrders {
			fleet := f.Start(t, c)
			for _, visitor := range strings.Fields(order) {
				fleet.Pods[0].Get("/", as(visitor)...).OK("run 1")
				fleet.Add().Get("/", as(visitor)...).OK("run 1")
			}
			fleet.Stop()
		}
	})
}
