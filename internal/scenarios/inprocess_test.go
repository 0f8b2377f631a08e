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
	"github.com/corral/corral/middleware"
)

// include makes a request in process, with the context of a handler's own.
func include(t *testing.T, pod *rig.Pod, r *http.Request, target string, header ...string) string {
	return rig.Serve(t, pod.Handler, rig.NewRequest("GET", target, "", header...).WithContext(r.Context())).Body
}

func TestRequestInProcessThatBypassesStillGivesItsTags(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		var pod *rig.Pod
		var version atomic.Int64
		_, pod = alone(t, f, rig.Config{Handler: func(w http.ResponseWriter, r *http.Request, _ int) {
			if r.URL.Path == "/page" {
				fmt.Fprint(w, include(t, pod, r, "/items/1", "Authorization", "the service's own"))
				return
			}
			middleware.Tag(w, "item")
			fmt.Fprint(w, "version ", version.Load())
		}})
		for v := range 3 {
			pod.Get("/page").OK(fmt.Sprint("version ", v))
			version.Add(1)
			rig.Must(t, pod.Purge(t.Context(), "item"))
		}
	})
}

func TestRequestInProcessThatFollowsASlowBodyStillGivesItsTags(t *testing.T) {
	bubbled(t, func(t *testing.T, f rig.Framework) {
		var pod *rig.Pod
		var version atomic.Int64
		_, pod = alone(t, f, rig.Config{
			Policy: policy{Public: true, StaleWhileRevalidate: time.Hour},
			Handler: func(w http.ResponseWriter, r *http.Request, _ int) {
				if r.URL.Path == "/page" {
					fmt.Fprint(w, include(t, pod, r, "/items/1")[:1])
					return
				}
				middleware.Tag(w, "item")
				w.Header().Set("Content-Length", "40000")
				fmt.Fprint(w, strings.Repeat(fmt.Sprint(version.Load()), 40000))
				time.Sleep(time.Second)
			},
		})
		pod.Go(t.Context(), "/items/1")
		synctest.Wait()
		pod.Get("/page").OK("0")
		version.Add(1)
		rig.Must(t, pod.Purge(t.Context(), "item"))
		pod.Get("/page").OK("1")
		time.Sleep(time.Minute)
	})
}

func TestRequestInProcessLendsItsSlotToALeaderThatQueuesLater(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		gate := rig.NewGate(t)
		var fleet *rig.Fleet
		fleet = f.Start(t, rig.Config{Pods: 2, Policy: policy{MaxFills: 1}, Handler: func(w http.ResponseWriter, r *http.Request, run int) {
			switch {
			case run == 1:
				gate.Pass()
				w.WriteHeader(http.StatusInternalServerError)
			case r.URL.Path == "/page":
				fmt.Fprint(w, include(t, fleet.Pods[0], r, "/part"))
			default:
				fmt.Fprint(w, "part")
			}
		}})
		fleet.Pods[1].Go(t.Context(), "/part")
		fleet.AwaitRuns(1)
		fleet.Pods[0].Go(t.Context(), "/part")
		fleet.AwaitWaiting(1)
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		page := fleet.Pods[0].Go(ctx, "/page")
		fleet.AwaitWaiting(2)
		gate.Open()
		page.Wait().OK("part")
	})
}
