package scenarios

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/corral/corral/internal/scenarios/rig"
)

func TestHitOfAnInnerPolicyNeedsNoSlot(t *testing.T) {
	bubbled(t, func(t *testing.T, f rig.Framework) {
		fleet, pod := alone(t, f, rig.Config{
			Options: options{MaxFills: 1},
			Handler: func(w http.ResponseWriter, r *http.Request, run int) {
				if r.URL.Path == "/slow" {
					time.Sleep(10 * time.Second)
				}
				rig.Numbered(w, r, run)
			},
		})
		pod.Handler = pod.Cache.Handler(policy{})(pod.Handler)
		for range 3 {
			pod.Get("/hot").OK("run 1")
		}
		slow := pod.Go(t.Context(), "/slow")
		fleet.AwaitRuns(2)
		began := time.Now()
		pod.Get("/hot").OK("run 1")
		rig.Equal(t, "time for a memory hit", time.Since(began), 0)
		slow.Wait()
	})
}

func TestQueuedLeaderDoesNotHideWhatAnotherPodHasStored(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		gate := rig.NewGate(t)
		defer gate.Open()
		fleet := f.Start(t, rig.Config{Pods: 2, Policy: policy{MaxFills: 1}, Handler: rig.First(1, rig.Held(gate, 1, rig.Numbered), rig.Numbered)})
		fleet.Pods[0].Go(t.Context(), "/slow")
		fleet.AwaitRuns(1)
		fleet.Pods[0].Go(t.Context(), "/")
		fleet.AwaitWaiting(1)
		fleet.Pods[1].Get("/").OK("run 2")
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		fleet.Pods[0].Go(ctx, "/").Wait().OK("run 2")
	})
}
