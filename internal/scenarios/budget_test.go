package scenarios

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
)

// getUnread starts a request whose client takes no byte until the gate opens.
func getUnread(t *testing.T, pod *rig.Pod, target string, gate rig.Gate) {
	rig.Go(t, func() rig.Reply {
		pod.Handler.ServeHTTP(stuck{rig.Discard{}, gate}, rig.NewRequest("GET", target, ""))
		return rig.Reply{}
	})
}

func TestStalledDownloadsDoNotSendAHotPageToTheHandler(t *testing.T) {
	bubbled(t, func(t *testing.T, f rig.Framework) {
		gate := rig.NewGate(t)
		fleet, pod := alone(t, f, rig.Config{
			Options: options{MemoryBytes: 8 << 20, MaxFills: 1}, // the defaults, an eighth the size
			Handler: func(w http.ResponseWriter, r *http.Request, _ int) {
				size := 1<<20 - 1024
				if r.URL.Path == "/hot" {
					size = 100 << 10
				}
				_, _ = w.Write(make([]byte, size))
			},
		})
		pod.Get("/hot")
		for i := range 6 {
			getUnread(t, pod, fmt.Sprint("/items/", i), gate)
			synctest.Wait()
		}
		before := fleet.Runs()
		for range 100 {
			pod.Get("/hot")
		}
		rig.Equal(t, "runs for 100 requests for a fresh page in memory", fleet.Runs()-before, 0)
		gate.Open()
	})
}

func TestLeadersSlowClientDoesNotSendItsHerdToTheHandler(t *testing.T) {
	bubbled(t, func(t *testing.T, f rig.Framework) {
		gate := rig.NewGate(t)
		fleet, pod := alone(t, f, rig.Config{
			Options: options{MemoryBytes: 4 << 20},
			Handler: func(w http.ResponseWriter, _ *http.Request, _ int) {
				_, _ = w.Write(make([]byte, 2<<20))
				time.Sleep(100 * time.Millisecond)
			},
		})
		getUnread(t, pod, "/", gate)
		synctest.Wait()
		fleet.Herd(10, "/").Wait()
		fleet.WantRuns(1)
		gate.Open()
	})
}

// The sleep lets the timer fire with nothing to order it before the return, for -race to see.
func TestSlowBodyThatTurnsPrivateDoesNotRaceWithItsHandlersReturn(t *testing.T) {
	h := func(w http.ResponseWriter, r *http.Request, _ int) {
		_, _ = w.Write(make([]byte, 40<<10))
		r.Context().Value(memberKey{})
		time.Sleep(200 * time.Millisecond)
	}
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		_, pod := alone(t, f, rig.Config{Outer: signIn, Handler: h})
		pod.Get("/", as("ann")...)
		rig.Equal(t, "copies stored", len(pod.Stored("/")), 0)
	})
}

func TestFollowerGetsNothingThatIsWrittenAfterNoStore(t *testing.T) {
	const secret = "alice's balance."
	inBubble(t, rig.Config{Policy: policy{Public: true}, Handler: rig.First(1, func(w http.ResponseWriter, r *http.Request, _ int) {
		w.Header().Set("Content-Length", fmt.Sprint(64<<10+len(secret)+1))
		w.Write(make([]byte, 64<<10))
		threeSeconds()
		middleware.NoStore(r.Context())
		fmt.Fprint(w, secret)
		threeSeconds()
		fmt.Fprint(w, "\n")
	}, text("own"))}, func(t *testing.T, _ *rig.Fleet, pod *rig.Pod) {
		leader := pod.Go(t.Context(), "/")
		time.Sleep(time.Second)
		follower := pod.Go(t.Context(), "/")
		rig.Equal(t, "the follower has the secret", strings.Contains(follower.Wait().Body, secret), false)
		rig.Equal(t, "the leader has the secret", strings.HasSuffix(leader.Wait().Body, secret+"\n"), true)
	})
}
