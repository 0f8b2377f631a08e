package scenarios

import (
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/corral/corral/internal/scenarios/rig"
)

func bubbled(t *testing.T, scenario func(*testing.T, rig.Framework)) {
	rig.Each(t, func(t *testing.T, f rig.Framework) { synctest.Test(t, func(t *testing.T) { scenario(t, f) }) })
}

func TestOneMembersFailureIsNotAnothersAnswer(t *testing.T) {
	eachCaseInBubble(t, map[string]string{"member": "bob", "guest": "guest"}, func(t *testing.T, f rig.Framework, visitor string) {
		_, pod := alone(t, f, rig.Config{Outer: signIn, Handler: func(w http.ResponseWriter, r *http.Request, run int) {
			user := r.Context().Value(memberKey{})
			time.Sleep(time.Second)
			if user == "ann" {
				http.Error(w, "ann's account is broken", http.StatusInternalServerError)
				return
			}
			greets(w, r, run)
		}})
		pod.Go(t.Context(), "/", as("ann")...)
		pod.Go(t.Context(), "/", as("ann")...)
		time.Sleep(1500 * time.Millisecond)
		pod.Get("/", as(visitor)...).OK("for " + visitor)
	})
}

func TestMembersDoNotKeepWaitingForEachOther(t *testing.T) {
	bubbled(t, func(t *testing.T, f rig.Framework) {
		_, pod := alone(t, f, rig.Config{Outer: signIn, Handler: taking(time.Second, greets)})
		var all sync.WaitGroup
		var late atomic.Int64
		for i := range 600 {
			all.Go(func() {
				began := time.Now()
				pod.Get("/", as(fmt.Sprint("member ", i))...)
				if i >= 50 && time.Since(began) > time.Second {
					late.Add(1)
				}
			})
			time.Sleep(100 * time.Millisecond)
		}
		all.Wait()
		rig.Equal(t, "members who waited for another, after the first 5 s", late.Load(), 0)
	})
}

func TestRefusedHeadsDoNotHoldUpTheRefreshOfAGet(t *testing.T) {
	bubbled(t, func(t *testing.T, f rig.Framework) {
		var gets atomic.Int64
		_, pod := alone(t, f, rig.Config{
			Policy: policy{TTL: time.Second, StaleWhileRevalidate: time.Hour},
			Handler: func(w http.ResponseWriter, r *http.Request, _ int) {
				if r.Method != http.MethodGet {
					w.WriteHeader(http.StatusMethodNotAllowed)
					return
				}
				fmt.Fprint(w, "get ", gets.Add(1))
			},
		})
		pod.Get("/")
		for i := range 600 { // a monitor each second, and a visitor each minute
			time.Sleep(time.Second)
			pod.Do(http.MethodHead, "/", "")
			if i%60 == 59 {
				time.Sleep(300 * time.Millisecond)
				pod.Get("/")
			}
		}
		synctest.Wait()
		rig.Equal(t, "runs for 11 GETs a minute apart", gets.Load(), 11)
	})
}

func TestRefreshThatNeedsItsRequestMovesToTheForegroundWithoutAMemoryTier(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		fleet := f.Start(t, rig.Config{
			Options: options{MemoryBytes: -1}, Policy: policy{Public: true, StaleWhileRevalidate: time.Hour},
			Outer:   carrying(memberKey{}, func(*http.Request) any { return &account{"ann"} }),
			Handler: rig.Tagged(rig.First(1, rig.Numbered, greets)),
		})
		pod := fleet.Pods[0]
		pod.Get("/").OK("run 1")
		rig.Must(t, pod.Expire(t.Context(), "t"))
		rig.Until(t, "it is renewed, or has run often", func() bool { return pod.Get("/").Body == "for ann" || fleet.Runs() > 20 })
		fleet.WantRuns(3)
	})
}

func TestGuestsFailureIsNotAMembersAnswer(t *testing.T) {
	bubbled(t, func(t *testing.T, f rig.Framework) {
		_, pod := alone(t, f, rig.Config{Outer: signIn, Handler: func(w http.ResponseWriter, r *http.Request, run int) {
			user := r.Context().Value(memberKey{})
			time.Sleep(time.Second)
			if user == nil {
				http.Error(w, "no user", http.StatusInternalServerError)
				return
			}
			greets(w, r, run)
		}})
		pod.Go(t.Context(), "/")
		pod.Go(t.Context(), "/")
		time.Sleep(1500 * time.Millisecond)
		pod.Get("/", as("ann")...).OK("for ann")
	})
}

func TestGuestsErrorPageIsNotGivenToCredentials(t *testing.T) {
	bubbled(t, func(t *testing.T, f rig.Framework) {
		fleet, pod := alone(t, f, rig.Config{Handler: rig.First(1, rig.With(200, "Cache-Control", "public"), taking(time.Second, rig.With(502)))})
		pod.Get("/items/1")
		fleet.Herd(2, "/items/2")
		time.Sleep(1500 * time.Millisecond)
		pod.Get("/items/2", "Authorization", "a").Want(502, "Bad Gateway\n")
		fleet.WantRuns(3)
	})
}
