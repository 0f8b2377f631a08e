package scenarios

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
	"github.com/corral/corral/values"
)

const unlisted = "corral-unlisted"

var forCDNs = []string{"surrogate-key", "Cache-Tag"}

// taggedInEveryWay starts a fleet whose page has a tag of each kind, and returns the word of its value.
func taggedInEveryWay(t *testing.T, f rig.Framework, p policy) (fleet *rig.Fleet, value string) {
	var events purgeEvents
	var group *values.Group[int, int]
	fleet = f.Start(t, rig.Config{Pods: 2, Policy: p, Options: options{TagHeaders: forCDNs, Observe: events.observe},
		Handler: func(w http.ResponseWriter, r *http.Request, _ int) {
			if w.Header().Set("Etag", `"1"`); r.Header.Get("If-None-Match") != "" {
				w.WriteHeader(http.StatusNotModified)
				return
			}
			w.Header()["surrogate-key"] = []string{"s2  s1", "s3"}
			w.Header().Set("Cache-Tag", "c1, c2")
			w.Header().Set("Cache-Groups", `"group"`)
			middleware.Tag(w, "tag", "s1")
			middleware.TagContext(r.Context(), "a b")
			_, _ = group.Get(r.Context(), 1)
			fmt.Fprint(w, "page")
		}})
	group, err := values.New(fleet.Pods[0].Cache, "n", values.Policy{TTL: time.Minute}, func(context.Context, int) (int, error) { return 1, nil })
	rig.Must(t, err)
	rig.Must(t, group.Purge(t.Context(), 1))
	return fleet, events.take()[0].HeaderTags()[0]
}

func TestTagHeadersGiveTagsAndCarryTheOthers(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		fleet, value := taggedInEveryWay(t, f, policy{StaleIfError: time.Hour})
		pod := fleet.Pods[0]
		check := func(r rig.Reply, why string) {
			t.Helper()
			r.Because(why).Has("Surrogate-Key", "s2  s1 s3 a%20b c1 c2 group "+value+" tag").Has("Cache-Tag", "c1, c2,a%20b,group,"+value+",s1,s2,s3,tag")
		}
		check(pod.Get("/"), "cold")
		check(pod.Get("/"), "memory")
		check(pod.Get("/", "If-None-Match", `"1"`).Want(304, ""), "memory")
		check(fleet.Pods[1].Get("/"), "redis")
		for range 2 {
			rig.Must(t, pod.Expire(t.Context(), "c2"))
			check(pod.Get("/"), "revalidated")
		}
		for _, tag := range []string{"s1", "s3", "c1", "a b"} {
			rig.Must(t, fleet.Pods[1].Purge(t.Context(), tag))
			check(pod.Get("/"), "purged")
		}
	})
}

func TestAnyTagBecomesOneWordThatItsPurgeNames(t *testing.T) {
	tags := []string{"a b", "a,b", "café", "x\r\nSet-Cookie: a=b", "\x00\x7f\xff", "", "100%", `"`, strings.Repeat("é", 500)}
	var events purgeEvents
	pod := onNetHTTP(t, rig.Config{Options: options{TagHeaders: forCDNs, Observe: events.observe}, Handler: func(w http.ResponseWriter, r *http.Request, run int) {
		middleware.Tag(w, tags[run-1])
		rig.Numbered(w, r, run)
	}}).Pods[0]
	for _, tag := range tags {
		reply := rig.Fetch(t, pod.URL())
		rig.Must(t, pod.Purge(t.Context(), tag))
		words := events.take()[0].HeaderTags()
		reply.Has("Surrogate-Key", words[0]).Has("Cache-Tag", words[0])
		odd := strings.ContainsFunc(words[0], func(c rune) bool { return c <= ' ' || c == ',' || c > '~' })
		if odd || words[0] == "" || len(words[0]) > 128 || !slices.Equal(words[1:], []string{unlisted}) {
			t.Errorf("%q is purged as %q", tag, words)
		}
	}
}

func TestTagsThatDoNotFitTheHeaderAreStillReached(t *testing.T) {
	pod := onNetHTTP(t, rig.Config{Options: options{TagHeaders: forCDNs[:1]}, Handler: func(w http.ResponseWriter, r *http.Request, run int) {
		for i := range 2000 {
			middleware.Tag(w, fmt.Sprint("product:", i))
		}
		rig.Numbered(w, r, run)
	}}).Pods[0]
	line := pod.Get("/").Header.Get("Surrogate-Key")
	rig.Equal(t, "it fits", len(line) < 3100, true)
	rig.Equal(t, "the catch-all", strings.Count(line, unlisted), 1)
	rig.Equal(t, "purged", gone(pod, "/", func() { rig.Must(t, pod.Purge(t.Context(), "product:999")) }), "/")
}

func TestOuterMiddlewaresTagHeaderIsNotStored(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		pod := f.Start(t, rig.Config{Options: options{TagHeaders: forCDNs[:1]}, Handler: rig.Tagged(rig.Numbered), Outer: func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Surrogate-Key", r.UserAgent())
				next.ServeHTTP(w, r)
			})
		}}).Pods[0]
		pod.Get("/", "User-Agent", "one").Has("Surrogate-Key", "one", "t")
		pod.Get("/", "User-Agent", "two").Because("memory").Has("Surrogate-Key", "two", "t")
	})
}
