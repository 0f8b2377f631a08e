package scenarios

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/corral/corral/adapters/gincache"
	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
)

func TestPurgeOnSuccessWhereAPostIsNoWrite(t *testing.T) {
	post := []string{"POST"}
	for name, c := range map[string]struct {
		policy policy
		header []string
	}{
		"NoWritePurge": {policy: policy{NoWritePurge: true}},
		"Methods":      {policy: policy{Methods: post}},
		"credentials":  {policy{Methods: post}, []string{"Authorization", "a"}},
		"Skip":         {policy: policy{Methods: post, Skip: func(r *http.Request) bool { return r.Method == "POST" }}},
	} {
		t.Run(name, func(t *testing.T) {
			rig.Each(t, func(t *testing.T, f rig.Framework) { checkMutations(t, f, c.policy, c.header...) })
		})
	}
}

func TestTagHeadersOnABypass(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		fleet, value := taggedInEveryWay(t, f, policy{})
		for range 3 { // the first is watched, and the last finds the value in memory
			fleet.Pods[0].Get("/", "Cookie", "a=b").Because("credentials").Has("Surrogate-Key", "s2  s1 s3 a%20b c1 c2 group "+value+" tag "+unlisted)
		}
	})
}

func TestAHeadThatLeavesBeforeTheLastTagSaysSo(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		pod := f.Start(t, rig.Config{Options: options{TagHeaders: forCDNs}, Handler: func(w http.ResponseWriter, _ *http.Request, _ int) {
			middleware.Tag(w, "early")
			w.Header().Set("Content-Length", "4")
			w.(http.Flusher).Flush()
			middleware.Tag(w, "late")
			fmt.Fprint(w, "page")
		}}).Pods[0]
		pod.Get("/").OK("page").Has("Cache-Tag", "early,"+unlisted)
		pod.Get("/").Because("memory").Has("Cache-Tag", "early,late")
	})
}

func TestOuterGinMiddlewareSeesTheRequestThatAWriteLeft(t *testing.T) {
	type key struct{}
	var seen any
	router := gin.New()
	router.Use(func(c *gin.Context) { c.Next(); seen = c.Request.Context().Value(key{}) })
	router.PUT("/", gincache.New(onNetHTTP(t, rig.Config{}).Pods[0].Cache, middleware.Policy{}), func(c *gin.Context) {
		c.Request = c.Request.WithContext(context.WithValue(c.Request.Context(), key{}, "ann"))
	})
	rig.Serve(t, router, rig.NewRequest("PUT", "/", ""))
	rig.Equal(t, "the user", seen, any("ann"))
}

func TestAMutationThatFailsDoesNotFailItsTwins(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		parsed, commits := rig.NewGate(t), rig.NewGate(t)
		fleet := f.Start(t, rig.Config{Pods: 2, Policy: policy{Methods: []string{"POST"}}, Handler: func(w http.ResponseWriter, r *http.Request, _ int) {
			parsed.Pass()
			middleware.NoStore(r.Context())
			commits.Pass()
			w.WriteHeader(http.StatusInternalServerError)
		}})
		var calls rig.Calls
		for i := range 6 {
			calls = append(calls, rig.Go(t, func() rig.Reply { return fleet.Pods[i%2].Do("POST", "/", "buy") }))
		}
		fleet.AwaitWaiting(5)
		parsed.Open()
		fleet.AwaitRuns(6)
		commits.Open()
		calls.Want(500, "")
	})
}

// unlistable is a layer whose keys corral cannot list.
type unlistable struct{ context.Context }

func TestTagHeadersLeaveNestedPoliciesAndRefreshesAsTheyWere(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		pod := f.Start(t, rig.Config{Options: options{TagHeaders: forCDNs}, Policy: policy{StaleWhileRevalidate: time.Hour}, Handler: rig.Tagged(rig.Numbered)}).Pods[0]
		for i, h := range []http.Handler{pod.Handler, pod.Cache.Handler(policy{TTL: time.Hour, Vary: []string{"X-Outer"}})(pod.Handler)} {
			get := func() rig.Reply {
				return rig.Serve(t, h, rig.NewRequest("GET", fmt.Sprint("/items/", i), "").WithContext(unlistable{context.Background()}))
			}
			first := get().Body
			get().OK(first)
			rig.Must(t, pod.Expire(t.Context(), "t"))
			get().OK(first)
			rig.Until(t, "it is refreshed", func() bool { return get().Body != first })
		}
		rig.Equal(t, "advice", fmt.Sprint(pod.Stats().Routes[0].Advice), "[]")
	})
}
