package scenarios

import (
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/corral/corral/internal/scenarios/rig"
)

// getUnread starts a request whose client takes no byte until the gate opens.
func getUnread(t *testing.T, pod *rig.Pod, target string, gate rig.Gate) rig.Call {
	return rig.Go(t, func() rig.Reply {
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
