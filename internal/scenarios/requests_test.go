package scenarios

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
)

// These tests are about requests that come in an unusual way.

func TestHeadRequestsAloneRefreshAStaleEntryOnce(t *testing.T) {
	eachCaseInBubble(t, map[string]string{"filled by GET": "GET", "filled by HEAD": "HEAD"}, func(t *testing.T, f rig.Framework, filler string) {
		fleet, pod := alone(t, f, rig.Config{Policy: policy{StaleWhileRevalidate: time.Hour}, Handler: func(w http.ResponseWriter, r *http.Request, run int) {
			w.Header().Set("X-Run", fmt.Sprint(run))
			content(prose, "Etag", fmt.Sprintf(`"%d"`, run))(w, r, run)
		}})
		pod.Do(filler, "/", "")
		time.Sleep(2 * time.Minute)
		pod.Do("HEAD", "/", "").Has("X-Run", "1").Because("stale-while-revalidate")
		for range 10 {
			time.Sleep(time.Second)
			pod.Do("HEAD", "/", "").Has("X-Run", "2")
		}
		fleet.WantRuns(2)
		pod.Get("/").OK(prose)
	})
}

// overHTTP3 hands a pod a GET as quic-go does: with a body, of unknown length.
func overHTTP3(t *testing.T, pod *rig.Pod, body string) rig.Reply {
	r := rig.NewRequest("GET", "/", "")
	r.Proto, r.ProtoMajor, r.ProtoMinor = "HTTP/3.0", 3, 0
	r.ContentLength, r.Body = -1, io.NopCloser(strings.NewReader(body))
	return rig.Serve(t, pod.Handler, r)
}

func TestGetOverHTTP3IsCachedUnlessItHasABody(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		pod := f.Start(t, rig.Config{Handler: func(w http.ResponseWriter, r *http.Request, run int) {
			rig.Numbered(w, r, run)
			_, _ = io.Copy(w, r.Body)
		}}).Pods[0]
		overHTTP3(t, pod, "").OK("run 1")
		overHTTP3(t, pod, "").OK("run 1").Because("memory")
		pod.Get("/").OK("run 1")
		overHTTP3(t, pod, " and a body").OK("run 2 and a body").Because("request-body")
	})
}

// aroundMux is the cache outside a ServeMux, which a hit therefore never reaches.
var aroundMux = rig.Framework{Name: "around a mux", Mount: func(cache *middleware.Cache, p policy, h http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/items/{id}", h)
	if cache == nil {
		return mux
	}
	return cache.Handler(p)(mux)
}}

func TestOuterMiddlewareSeesTheRoutesPatternHoweverItIsAnswered(t *testing.T) {
	t.Parallel()
	for _, f := range []rig.Framework{rig.Frameworks[0], aroundMux} {
		gate, patterns := rig.NewGate(t), make(chan string, 16)
		fleet := f.Start(t, rig.Config{
			Pods: 2, Policy: policy{StaleWhileRevalidate: time.Hour}, Handler: rig.Tagged(rig.Held(gate, 1, rig.Numbered)),
			Outer: func(next http.Handler) http.Handler {
				return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					next.ServeHTTP(w, r)
					patterns <- r.Pattern
				})
			},
		})
		herd := fleet.Herd(4, "/items/1")
		fleet.AwaitWaiting(3)
		gate.Open()
		herd.Wait()
		pod := fleet.Add()
		pod.Get("/items/1").Because("redis")
		pod.Get("/items/1").Because("memory")
		pod.Get("/items/2", "Cookie", "a=b").Because("credentials")
		pod.Do("PUT", "/items/2", "").Because("write")
		makeStale(t, pod)
		pod.Get("/items/1").Because("stale-while-revalidate")
		for i := range 9 {
			rig.Equal(t, fmt.Sprint(f.Name, ", request ", i), rig.Receive(t, "a pattern", patterns), "/items/{id}")
		}
	}
}

// including is a handler whose first runs each include another target, requested in process.
func including(t *testing.T, pod **rig.Pod, targets ...string) rig.Handler {
	return func(w http.ResponseWriter, r *http.Request, run int) {
		if rig.Numbered(w, r, run); run <= len(targets) && targets[run-1] != "" {
			ctx, cancel := context.WithCancel(r.Context())
			defer cancel()
			fmt.Fprint(w, " with ", rig.Serve(t, (*pod).Handler, rig.NewRequest("GET", targets[run-1], "").WithContext(ctx)).Body)
		}
	}
}

func TestHandlerThatRequestsInProcessDoesNotWaitForItself(t *testing.T) {
	type inclusion struct {
		config  rig.Config
		targets []string
		want    string
	}
	eachCase(t, map[string]inclusion{
		"its own URL":           {rig.Config{}, []string{"/a"}, "run 1 with run 2"},
		"by way of another":     {rig.Config{}, []string{"/b", "/a"}, "run 1 with run 2 with run 3"},
		"under Public":          {rig.Config{Policy: policy{Public: true}}, []string{"/a"}, "run 1 with run 2"},
		"with the route's slot": {rig.Config{Policy: policy{MaxFills: 1}}, []string{"/b"}, "run 1 with run 2"},
		"with the cache's slot": {rig.Config{Options: options{MaxFills: 1}}, []string{"/b"}, "run 1 with run 2"},
	}, func(t *testing.T, f rig.Framework, c inclusion) {
		var pod *rig.Pod
		c.config.Policy.FillTimeout, c.config.Handler = time.Hour, including(t, &pod, c.targets...)
		pod = f.Start(t, c.config).Pods[0]
		pod.Go(t.Context(), "/a").Wait().OK(c.want)
	})
}

func TestRefreshThatRequestsItsOwnURLDoesNotWaitForItself(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		var pod *rig.Pod
		pod = f.Start(t, rig.Config{Policy: policy{StaleWhileRevalidate: time.Hour, FillTimeout: time.Hour}, Handler: rig.Tagged(including(t, &pod, "", "/"))}).Pods[0]
		pod.Get("/").OK("run 1")
		makeStale(t, pod)
		rig.Until(t, "the copy is replaced", func() bool { return pod.Get("/").Body != "run 1" })
	})
}
