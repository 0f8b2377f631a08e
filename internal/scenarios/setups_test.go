package scenarios

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/corral/corral/adapters/gincache"
	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
)

// This file holds the set-ups that scenarios of several topics use.

type wrapper = func(http.Handler) http.Handler

// eachCase runs a scenario for each named case on each framework.
func eachCase[C any](t *testing.T, cases map[string]C, scenario func(*testing.T, rig.Framework, C)) {
	t.Parallel()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			rig.Each(t, func(t *testing.T, f rig.Framework) { scenario(t, f, c) })
		})
	}
}

func oneTenant(*http.Request) string { return "tenant" }

// everyPolicy has one policy for each way to say who shares a response.
var everyPolicy = map[string]policy{"default": {}, "Public": {Public: true}, "Partition": {Partition: oneTenant}}

// carrying is outer middleware that puts a value in the context, unless it is nil.
func carrying(key any, value func(*http.Request) any) wrapper {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if v := value(r); v != nil {
				r = r.WithContext(context.WithValue(r.Context(), key, v))
			}
			next.ServeHTTP(w, r)
		})
	}
}

// always gives every request the same value.
func always(value any) func(*http.Request) any { return func(*http.Request) any { return value } }

func timeLimit(next http.Handler) http.Handler { return http.TimeoutHandler(next, rig.Patience, "") }

// inside puts middleware between the cache and a handler.
func inside(wrap wrapper, then rig.Handler) rig.Handler {
	return func(w http.ResponseWriter, r *http.Request, run int) {
		wrap(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { then(w, r, run) })).ServeHTTP(w, r)
	}
}

// ginBehind is gin with some middleware before the cache. Its handlers can use onGin.
func ginBehind(outer ...gin.HandlerFunc) rig.Framework {
	return rig.Framework{Name: "gin", Mount: func(cache *middleware.Cache, p policy, h http.Handler) http.Handler {
		router := gin.New()
		router.Use(outer...)
		if cache != nil {
			router.Use(gincache.New(cache, p))
		}
		router.GET("/*path", func(c *gin.Context) { h.ServeHTTP(ginCarrier{c.Writer, c}, c.Request) })
		return router
	}}
}

type ginCarrier struct {
	gin.ResponseWriter
	context *gin.Context
}

func onGin(handler func(c *gin.Context, run int)) rig.Handler {
	return func(w http.ResponseWriter, _ *http.Request, run int) { handler(w.(ginCarrier).context, run) }
}

// makeStale expires what rig.Tagged has tagged.
func makeStale(t *testing.T, pod *rig.Pod) {
	t.Helper()
	rig.Must(t, pod.Expire(t.Context(), "t"))
}

// awaitSecondRun waits until two runs have been counted, which follows all that they store or remove.
func awaitSecondRun(t *testing.T, fleet *rig.Fleet) {
	t.Helper()
	rig.Until(t, "the second run has ended", func() bool {
		var ended uint64
		for _, pod := range fleet.Pods {
			for _, route := range pod.Stats().Routes {
				ended += route.Runs
			}
		}
		return ended >= 2
	})
}

// lead starts a request on the first pod, and returns once its run has begun.
func lead(t *testing.T, fleet *rig.Fleet, target string, header ...string) rig.Call {
	t.Helper()
	runs := fleet.Runs()
	leader := fleet.Pods[0].Go(t.Context(), target, header...)
	fleet.AwaitRuns(runs + 1)
	return leader
}

// awaitArrival waits until each of a fleet's n requests so far either waits or has begun a run.
func awaitArrival(t *testing.T, fleet *rig.Fleet, n int) {
	t.Helper()
	rig.Until(t, "the requests have arrived", func() bool {
		arrived := fleet.Runs()
		for _, pod := range fleet.Pods {
			arrived += int(pod.Stats().Waiting)
		}
		return arrived >= n
	})
}

// wantListed fails the test unless a field's comma- or semicolon-separated list has the element.
func wantListed(t *testing.T, reply rig.Reply, field, element string) {
	t.Helper()
	list := strings.FieldsFunc(strings.Join(reply.Header.Values(field), ","), func(r rune) bool { return strings.ContainsRune(",; ", r) })
	if !slices.ContainsFunc(list, func(s string) bool { return strings.EqualFold(s, element) }) {
		t.Errorf("%s: got %q, want %s in it", field, reply.Header.Values(field), element)
	}
}

// patient returns a context that ends when a test should give up.
func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	t.Cleanup(cancel)
	return ctx
}

// taking is a handler that works for a while first. It is for fake time.
func taking(d time.Duration, then rig.Handler) rig.Handler {
	return func(w http.ResponseWriter, r *http.Request, run int) {
		time.Sleep(d)
		then(w, r, run)
	}
}

// eachCaseInBubble is eachCase in fake time. The scenario starts its cache with alone.
func eachCaseInBubble[C any](t *testing.T, cases map[string]C, scenario func(*testing.T, rig.Framework, C)) {
	eachCase(t, cases, func(t *testing.T, f rig.Framework, c C) {
		synctest.Test(t, func(t *testing.T) { scenario(t, f, c) })
	})
}

// alone starts one pod without Redis.
func alone(t *testing.T, f rig.Framework, c rig.Config) (*rig.Fleet, *rig.Pod) {
	t.Helper()
	c.Connect = rig.NoRedis
	fleet := f.Start(t, c)
	return fleet, fleet.Pods[0]
}
