package scenarios

import (
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/corral/corral/internal/scenarios/rig"
)

// These tests are about what browsers, CDNs and operators read in a response's head.

// everyWayToAnswer returns a leader's reply, then waiters' on two pods, a Redis hit and a memory hit.
func everyWayToAnswer(t *testing.T, f rig.Framework, c rig.Config, header ...string) []rig.Reply {
	t.Helper()
	gate := rig.NewGate(t)
	c.Pods, c.Handler = 2, rig.Held(gate, 1, c.Handler)
	fleet := f.Start(t, c)
	calls := append(rig.Calls{lead(t, fleet, "/", header...)}, fleet.Herd(2, "/", header...)...)
	fleet.AwaitWaiting(2)
	gate.Open()
	replies, pod := calls.Wait(), fleet.Add()
	replies = append(replies, pod.Get("/", header...), pod.Get("/", header...))
	fleet.WantRuns(1)
	return replies
}

func TestVaryNamesWhatThePolicyKeysOn(t *testing.T) {
	requests := map[string][]string{"sent": {"X-Theme", "dark"}, "not sent": nil, "not modified": {"If-None-Match", `"v1"`}}
	eachCase(t, requests, func(t *testing.T, f rig.Framework, header []string) {
		c := rig.Config{Policy: policy{Vary: []string{"x-theme"}}, Handler: content(prose, "Vary", "Accept-Language")}
		for _, reply := range everyWayToAnswer(t, f, c, header...) {
			wantListed(t, reply, "Vary", "X-Theme")
			wantListed(t, reply, "Vary", "Accept-Language")
		}
	})
}

func TestPartitionedResponseSaysPrivateUnlessItStatesOtherwise(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		partitioned := policy{Partition: oneTenant}
		for _, silent := range []rig.Handler{rig.Numbered, rig.With(200, "Corral-Cache-Control", "max-age=60")} {
			for _, reply := range everyWayToAnswer(t, f, rig.Config{Policy: partitioned, Handler: silent}) {
				reply.Has("Cache-Control", "private")
			}
		}
		for _, reply := range everyWayToAnswer(t, f, rig.Config{Policy: partitioned, Handler: rig.With(200, "Cache-Control", "max-age=60")}) {
			reply.Has("Cache-Control", "max-age=60")
		}
		for _, reply := range everyWayToAnswer(t, f, rig.Config{Handler: rig.Numbered}) {
			reply.Has("Cache-Control")
		}
	})
}

func TestPartitionedResponseIsStillStoredAfterARenewal(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		fleet := f.Start(t, rig.Config{Pods: 2, Policy: policy{Partition: oneTenant}, Handler: rig.Tagged(content(prose))})
		fleet.Pods[0].Get("/")
		makeStale(t, fleet.Pods[0])
		fleet.Pods[1].Get("/").OK(prose).Because("revalidated").Has("Cache-Control", "private")
		fleet.Pods[0].Get("/").OK(prose).Has("Cache-Control", "private")
		fleet.WantRuns(2)
	})
}

// lifeDownstream is how long a cache that receives the head now keeps it fresh, by RFC 9111.
func lifeDownstream(h http.Header) time.Duration {
	date, err := http.ParseTime(h.Get("Date"))
	if err != nil {
		date = time.Now() // the server adds it
	}
	expires, _ := http.ParseTime(h.Get("Expires"))
	lifetime := expires.Sub(date)
	if seconds, ok := strings.CutPrefix(h.Get("Cache-Control"), "max-age="); ok {
		lifetime, _ = time.ParseDuration(seconds + "s")
	}
	age, _ := strconv.Atoi(h.Get("Age"))
	return lifetime - max(time.Duration(age)*time.Second, time.Since(date))
}

// dated is a handler whose header values may be durations, which stand for the date that far ahead.
func dated(header ...string) rig.Handler {
	return func(w http.ResponseWriter, r *http.Request, run int) {
		for i := 0; i < len(header); i += 2 {
			value := header[i+1]
			if ahead, err := time.ParseDuration(value); err == nil {
				value = time.Now().Add(ahead).UTC().Format(http.TimeFormat)
			}
			w.Header().Set(header[i], value)
		}
		rig.Numbered(w, r, run)
	}
}

func TestAgeCountsOnceDownstream(t *testing.T) {
	eachCaseInBubble(t, map[string]rig.Handler{
		"Expires": dated("Expires", "6s"), "Expires and Date": dated("Expires", "6s", "Date", "0s"),
		"Expires and an old Date": dated("Expires", "6s", "Date", "-10s"),
		"max-age":                 dated("Cache-Control", "max-age=6"), "max-age and Age": dated("Cache-Control", "max-age=16", "Age", "10"),
	}, func(t *testing.T, f rig.Framework, handler rig.Handler) {
		_, pod := alone(t, f, rig.Config{Handler: handler})
		rig.Equal(t, "life of a miss", lifeDownstream(pod.Get("/").Header), 6*time.Second)
		time.Sleep(3 * time.Second)
		rig.Equal(t, "life of a hit", lifeDownstream(pod.Get("/").OK("run 1").Header), 3*time.Second)
	})
}

func TestBrowsersGetTheirOwnLifetimeBesideATargetedOne(t *testing.T) {
	control := []string{"Corral-Cache-Control", "max-age=3600", "Cache-Control", "max-age=60"}
	handlers := map[string]rig.Handler{"plain": dated(control...), "with a Date": dated(append(control, "Date", "0s")...)}
	eachCaseInBubble(t, handlers, func(t *testing.T, f rig.Framework, handler rig.Handler) {
		_, pod := alone(t, f, rig.Config{Handler: handler})
		pod.Get("/")
		time.Sleep(2 * time.Minute)
		rig.Equal(t, "life of a hit", lifeDownstream(pod.Get("/").OK("run 1").Has("Age").Header), time.Minute)
	})
}

func TestTargetedLifetimeSendsNoAgeOnAnyPod(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		for _, reply := range everyWayToAnswer(t, f, rig.Config{Handler: dated("Corral-Cache-Control", "max-age=3600", "Cache-Control", "max-age=60")}) {
			reply.Has("Age").Has("Corral-Cache-Control").Has("Cache-Control", "max-age=60")
		}
	})
}

func TestRequestIDsAndTimingsReachTheLeaderOnly(t *testing.T) {
	names := []string{"X-Request-Id", "Request-Id", "X-Correlation-Id", "X-Trace-Id", "Traceparent", "Server-Timing", "X-Response-Time", "X-Runtime"}
	eachCase(t, map[string]int{"a page": 200, "not found": 404}, func(t *testing.T, f rig.Framework, status int) {
		header := []string{"X-Kept", "yes"}
		for _, name := range names {
			header = append(header, name, "first")
		}
		replies := everyWayToAnswer(t, f, rig.Config{Policy: policy{NotFoundTTL: time.Minute}, Handler: rig.With(status, header...)})
		for _, name := range names {
			replies[0].Has(name, "first")
			for _, reply := range replies[1:] {
				reply.Has(name).Has("X-Kept", "yes")
			}
		}
	})
}

func TestOuterRequestIDSurvivesAnInnerOne(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		outer := before(func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Server-Timing", "outer") })
		pod := f.Start(t, rig.Config{Outer: outer, Handler: rig.With(200, "Server-Timing", "inner")}).Pods[0]
		pod.Get("/").Has("Server-Timing", "outer", "inner")
		pod.Get("/").OK("run 1").Has("Server-Timing", "outer")
	})
}

func TestCacheStatusGivesTheStatusThatTheCopyReplaced(t *testing.T) {
	eachCase(t, map[string]int{"500": 500, "503": 503, "304": 304}, func(t *testing.T, f rig.Framework, status int) {
		pod := f.Start(t, rig.Config{Policy: policy{StaleIfError: time.Hour}, Handler: rig.First(1, rig.Tagged(content(prose)), func(w http.ResponseWriter, _ *http.Request, _ int) {
			w.WriteHeader(status)
		})}).Pods[0]
		pod.Get("/")
		makeStale(t, pod)
		reply := pod.Get("/").OK(prose)
		wantListed(t, reply, "Cache-Status", "fwd=stale")
		wantListed(t, reply, "Cache-Status", "fwd-status="+strconv.Itoa(status))
	})
}

func TestCacheStatusTellsAMissingVariantFromAMissingURL(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		fleet := f.Start(t, rig.Config{Pods: 2, Handler: rig.With(200, "Vary", "Accept-Language")})
		wantListed(t, fleet.Pods[0].Get("/", "Accept-Language", "de"), "Cache-Status", "fwd=uri-miss")
		wantListed(t, fleet.Pods[0].Get("/", "Accept-Language", "fr"), "Cache-Status", "fwd=vary-miss")
		wantListed(t, fleet.Pods[1].Get("/", "Accept-Language", "it"), "Cache-Status", "fwd=vary-miss")
	})
}
