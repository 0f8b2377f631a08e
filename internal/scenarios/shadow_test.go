package scenarios

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
)

func TestShadowCountsWhatItWouldHaveSaved(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		gate := rig.NewGate(t)
		fleet := f.Start(t, rig.Config{Policy: middleware.Policy{Shadow: true, MaxFills: 1}, Handler: rig.Held(gate, 1, sessionPage)})
		pod, herd := fleet.Pods[0], fleet.Herd(10, "/")
		fleet.AwaitRuns(10) // nobody waits, for a run or for a slot
		gate.Open()
		herd.Want(200, "hello guest")
		for range 5 {
			pod.Get("/").Has("Cache-Status", "corral; fwd=bypass; detail=shadow")
		}
		pod.Get("/", "Cookie", "session=ann").OK("hello ann").Because("credentials")
		other := fleet.Add()
		other.Get("/").Because("shadow")

		fleet.WantRuns(17)
		s := checked(pod)
		rig.Equal(t, "shadow, saved, hits, verified, mismatches",
			fmt.Sprint(s.Shadow, s.RunsSaved, requestsOf(s, middleware.Hit, false), s.Verified, s.Mismatches), "true 14 5 5 0")
		rig.Equal(t, "saved on another instance", checked(other).RunsSaved, 1)
	})
}

func TestShadowChangesNothingThatAClientGets(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		policy := middleware.Policy{
			Public: true, Compress: true, IgnoreCookies: []string{"theme"}, Vary: []string{"X-Theme"}, StaleIfError: time.Hour, ClientControl: true,
			TTL: time.Minute, Shadow: true,
		}
		fleet := f.Start(t, rig.Config{Policy: policy, Handler: func(w http.ResponseWriter, r *http.Request, _ int) {
			if r.Header.Get("X-Fail") != "" {
				http.Error(w, "sorry", http.StatusBadGateway)
				return
			}
			w.Header().Set("Content-Type", "text/plain")
			fmt.Fprint(w, strings.Repeat("text ", 200), r.Header.Get("Cookie"), r.Header.Get("If-None-Match"), r.Header.Get("Range"))
		}})
		pod, bare := fleet.Pods[0], fleet.Bare()
		for _, header := range [][]string{
			{"Cookie", "theme=dark"}, {"Accept-Encoding", "gzip"}, {"If-None-Match", "*"}, {"Range", "bytes=0-1"}, {"X-Fail", "1"},
			{"Cache-Control", "only-if-cached", "X-Theme", "new"},
		} {
			for _, method := range []string{"GET", "HEAD"} {
				got, want := pod.Do(method, "/", "", header...), bare.Do(method, "/", "", header...)
				delete(got.Header, "Cache-Status")
				rig.Equal(t, fmt.Sprint(method, header), fmt.Sprint(got.Status, got.Header), fmt.Sprint(want.Status, want.Header))
				got.Want(want.Status, want.Body)
			}
		}
		// What the handler made of an ignored cookie must not reach an instance that serves.
		fleet.Policy.Shadow = false
		fleet.Add().Get("/").Because("cold")
	})
}

func TestShadowLeavesAResponseWithoutABodyAsItIs(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		fleet := f.Start(t, rig.Config{Policy: middleware.Policy{Shadow: true, Vary: []string{"X-Theme"}}, Handler: func(w http.ResponseWriter, _ *http.Request, _ int) {
			w.Header().Set("Etag", `"a"`)
			w.WriteHeader(http.StatusNoContent)
		}})
		for _, header := range [][]string{nil, {"If-None-Match", `"a"`}, {"Range", "bytes=0-1"}} {
			got, want := fleet.Pods[0].Get("/", header...), fleet.Bare().Get("/", header...)
			delete(got.Header, "Cache-Status")
			rig.Equal(t, fmt.Sprint(header), fmt.Sprint(got.Status, got.Header), fmt.Sprint(want.Status, want.Header))
		}
		rig.Equal(t, "runs that would have been saved", checked(fleet.Pods[0]).RunsSaved, 2)
	})
}
