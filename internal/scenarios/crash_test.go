package scenarios

import (
	"fmt"
	"io"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
)

func TestMaxFillsHoldsWhenInstancesShareAKey(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		cold, later := rig.NewGate(t), rig.NewGate(t)
		fleet := f.Start(t, rig.Config{Pods: 2, Policy: policy{MaxFills: 1}, Handler: rig.Held(cold, 1, rig.Held(later, 2, rig.Numbered))})
		herd := rig.Calls{fleet.Pods[0].Go(t.Context(), "/")}
		fleet.AwaitRuns(1)
		waiter := fleet.Pods[1]
		herd = append(herd, waiter.Go(t.Context(), "/"))
		fleet.AwaitWaiting(1)
		cold.Open()
		herd.Want(200, "run 1")

		misses := rig.Calls{waiter.Go(t.Context(), "/a"), waiter.Go(t.Context(), "/b")}
		fleet.AwaitRuns(2)
		fleet.AwaitWaiting(1)
		later.Open()
		distinct(t, misses.Wait())
	})
}

func TestTagsFromManyGoroutinesAllCount(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		pod := f.Start(t, rig.Config{Handler: func(w http.ResponseWriter, r *http.Request, run int) {
			var all sync.WaitGroup
			for worker := range 8 {
				all.Go(func() {
					for i := range 1000 {
						middleware.Tag(w, fmt.Sprint(worker, " ", i))
					}
				})
			}
			all.Wait()
			rig.Numbered(w, r, run)
		}}).Pods[0]
		pod.Get("/").OK("run 1")
		rig.Equal(t, "tags", len(pod.Stored("/")[0].Tags), 8000)
	})
}

func TestErrorAfterTheFirstBytesIsAFailure(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		pod := f.Start(t, rig.Config{Policy: policy{StaleIfError: time.Hour}, Handler: rig.Tagged(rig.First(1, rig.Numbered, func(w http.ResponseWriter, _ *http.Request, _ int) {
			io.WriteString(w, "half")
			http.Error(w, "template", http.StatusInternalServerError)
		}))}).Pods[0]
		pod.Get("/").OK("run 1")
		rig.Must(t, pod.Expire(t.Context(), "t"))
		pod.Get("/").OK("run 1").Because("stale-if-error")
		pod.Get("/cold")
		rig.Equal(t, "copies of half a page", len(pod.Stored("/cold")), 0)
	})
}
