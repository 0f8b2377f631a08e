package scenarios

import (
	"cmp"
	"encoding/json"
	"flag"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
)

// These tests run on what a released build left in Redis. testdata/README.md says how it was captured.

var captureTo = flag.String("capture", "", "write what this build stores in Redis to a new file")

const releasedData = "testdata/redis-8f76b4c.json"

// capturedVisit is a request to the site whose data was captured.
type capturedVisit struct {
	method, target, body string
	header               []string
}

var browser = []string{
	"User-Agent", "Mozilla/5.0", "Accept", "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8", "Accept-Language", "en-GB,en;q=0.5",
	"Accept-Encoding", "gzip, deflate, br, zstd", "Sec-Fetch-Mode", "navigate", "Upgrade-Insecure-Requests", "1", "X-Forwarded-Proto", "https",
}

// storedVisits are answered from the captured entries.
var storedVisits = map[string]capturedVisit{
	"a browser's page":      {target: "/page?b=2&a=1&utm_id=7", header: browser},
	"header operations":     {target: "/fields"},
	"an empty body":         {target: "/empty"},
	"a 404":                 {target: "/missing"},
	"a redirect":            {target: "/moved"},
	"a HEAD":                {method: "HEAD", target: "/head"},
	"a POST":                {method: "POST", target: "/search", body: `{"q":1}`, header: []string{"Content-Type", "application/json"}},
	"German":                {target: "/variants", header: []string{"Accept-Language", "de"}},
	"French":                {target: "/variants", header: []string{"Accept-Language", "fr"}},
	"plain":                 {target: "/compressed/page"},
	"gzip":                  {target: "/compressed/page", header: []string{"Accept-Encoding", "gzip"}},
	"zstd":                  {target: "/compressed/page", header: []string{"Accept-Encoding", "zstd"}},
	"a range":               {target: "/compressed/page", header: []string{"Range", "bytes=5-20"}},
	"public":                {target: "/public", header: []string{"Authorization", "ann"}},
	"ann's partition":       {target: "/partitioned/page", header: []string{"X-User", "ann"}},
	"bob's partition":       {target: "/partitioned/page", header: []string{"X-User", "bob"}},
	"made after its purge":  {target: "/remade"},
	"a group":               {target: "/grouped"},
	"a path with an escape": {target: "/caf%C3%A9"},
}

func (v capturedVisit) to(pod *rig.Pod) rig.Reply {
	return pod.Do(cmp.Or(v.method, "GET"), v.target, v.body, v.header...)
}

// capturedHandlers answer their paths. Other paths get a plain page.
var capturedHandlers = map[string]rig.Handler{
	"/page":            rig.With(200, "Content-Type", "text/html; charset=utf-8"),
	"/empty":           func(w http.ResponseWriter, _ *http.Request, _ int) { w.WriteHeader(http.StatusNoContent) },
	"/missing":         rig.With(404),
	"/moved":           rig.With(301, "Location", "/page"),
	"/variants":        rig.With(200, "Vary", "Accept-Language"),
	"/compressed/page": text(prose),
	"/public":          rig.With(200, "Cache-Control", "public, max-age=3600"),
	"/grouped":         rig.With(200, "Cache-Groups", `"group"`),
	"/revalidated":     content("validated", "Cache-Control", "no-cache"),
	"/aged":            rig.With(200, "Cache-Control", "max-age=60", "Age", "100"),
	"/note/private":    rig.With(200, "Cache-Control", "private"),
	"/note/failure":    rig.With(500),
	"/note/range":      content("a body that fits"),
	"/fields": func(w http.ResponseWriter, r *http.Request, run int) {
		w.Header().Set("X-Replaced", "inner")
		w.Header().Del("X-Removed")
		rig.With(200, "X-Added", "inner", "Link", "</a>", "Link", "</b>")(w, r, run)
	},
}

// startCapturedSite starts a pod of the site, with a policy for each first part of the path.
func startCapturedSite(t *testing.T, f rig.Framework, namespace string, handler rig.Handler) *rig.Fleet {
	routed := rig.Framework{Name: f.Name, Mount: func(cache *middleware.Cache, p policy, h http.Handler) http.Handler {
		compressed, partitioned := p, p
		compressed.Compress, partitioned.Partition = true, func(r *http.Request) string { return r.Header.Get("X-User") }
		mux := http.NewServeMux()
		for prefix, p := range map[string]policy{"/": p, "/compressed/": compressed, "/partitioned/": partitioned} {
			mux.Handle(prefix, f.Mount(cache, p, h))
		}
		return mux
	}}
	return routed.Start(t, rig.Config{
		Options: options{Namespace: namespace, Version: "v1"}, Handler: handler,
		Policy: policy{TTL: time.Hour, NotFoundTTL: time.Hour, StaleWhileRevalidate: time.Hour, IgnoreQuery: []string{"utm_*"}, Methods: []string{"POST"}},
		Outer: before(func(w http.ResponseWriter, _ *http.Request) {
			for _, name := range []string{"X-Replaced", "X-Removed", "X-Added"} {
				w.Header().Set(name, "outer")
			}
		}),
	})
}

// captureSite fills a namespace with every kind of entry, note and purge record.
func captureSite(t *testing.T) snapshot {
	ctx := t.Context()
	fleet := startCapturedSite(t, rig.Frameworks[0], "released", func(w http.ResponseWriter, r *http.Request, run int) {
		middleware.Tag(w, "all", "of "+r.URL.Path)
		if handler := capturedHandlers[r.URL.Path]; handler != nil {
			handler(w, r, run)
		} else {
			rig.Numbered(w, r, run)
		}
	})
	pod := fleet.Pods[0]
	pod.Get("/purged/all")
	rig.Must(t, pod.PurgeAll(ctx))
	for _, target := range []string{"/purged/tag", "/purged/path", "/purged/write", "/expired", "/remade", "/revalidated", "/aged", "/note/private", "/note/failure"} {
		pod.Get(target)
	}
	pod.Get("/note/range", "Range", "bytes=0-1")
	rig.Must(t, pod.Purge(ctx, "of /purged/tag", "of /remade"))
	rig.Must(t, pod.PurgePath(ctx, "/purged/path"))
	rig.Must(t, pod.Expire(ctx, "of /expired"))
	pod.Do("PUT", "/purged/write", "new")

	answers := map[string]answer{}
	pod.Get("/compressed/page") // a range would not store it
	for _, v := range storedVisits {
		v.to(pod)
	}
	for name, v := range storedVisits {
		reply := v.to(pod).Because("memory")
		answers[name] = answer{reply.Status, reply.Header, []byte(reply.Body)}
	}
	fleet.Stop()
	return takeSnapshot(t, "released", answers)
}

// onReleasedData starts a pod on a copy of the released data. Its handler says "new".
func onReleasedData(t *testing.T, f rig.Framework) (*rig.Fleet, snapshot) {
	t.Helper()
	var s snapshot
	file, err := os.ReadFile(releasedData)
	rig.Must(t, err)
	rig.Must(t, json.Unmarshal(file, &s))
	return startCapturedSite(t, f, s.restore(t), text("new")), s
}

func TestWhatAReleasedBuildStoredIsServedWhole(t *testing.T) {
	if *captureTo != "" {
		captureSite(t).save(t, *captureTo)
		return
	}
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		fleet, s := onReleasedData(t, f)
		rig.Equal(t, "answers captured", len(s.Answers), len(storedVisits))
		for name, want := range s.Answers {
			for range 2 { // from Redis, and then from memory
				got := storedVisits[name].to(fleet.Pods[0]).Want(want.Status, string(want.Body))
				for field, values := range want.Header {
					if field != "Age" && field != "Cache-Status" {
						got.Has(field, values...)
					}
				}
				got.Has("X-Removed", want.Header["X-Removed"]...)
			}
		}
		fleet.WantRuns(0)
	})
}

func TestWhatAReleasedBuildStoredKeepsItsLimits(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		fleet, s := onReleasedData(t, f)
		pod := fleet.Pods[0]
		pod.Get("/fields", "If-None-Match", s.Answers["header operations"].Header.Get("Etag")).Want(304, "")
		pod.Get("/fields", "Authorization", "ann").OK("new")
		pod.Get("/head").OK("new")
		pod.Get("/variants", "Accept-Language", "it").OK("new")
		pod.Get("/partitioned/page", "X-User", "cat").OK("new")
		pod.Get("/revalidated").OK("new")
		for _, target := range []string{"/aged", "/expired"} {
			pod.Get(target).Because("stale-while-revalidate")
			pod.AwaitBody(target, "new")
		}
	})
}

func TestNotesOfAReleasedBuildAnswerNobodyAndStopNoCaching(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		fleet, _ := onReleasedData(t, f)
		for _, pod := range []*rig.Pod{fleet.Pods[0], fleet.Add()} {
			for _, target := range []string{"/note/private", "/note/failure", "/note/range"} {
				pod.Get(target).OK("new")
			}
		}
		fleet.WantRuns(3)
	})
}

func TestWhatAReleasedBuildPurgedStaysGone(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		fleet, _ := onReleasedData(t, f)
		for _, target := range []string{"/purged/all", "/purged/tag", "/purged/path", "/purged/write"} {
			fleet.Pods[0].Get(target).OK("new").Because("purged")
		}
	})
}

// stillServed returns the names of the visits that a new pod answers as the released build did.
func stillServed(fleet *rig.Fleet, s snapshot) (names []string) {
	pod := fleet.Add()
	for name, v := range storedVisits {
		if reply, old := v.to(pod), s.Answers[name]; reply.Status == old.Status && reply.Header.Get("Etag") == old.Header.Get("Etag") {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func TestWhatAReleasedBuildStoredCanBePurged(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		fleet, s := onReleasedData(t, f)
		ctx, pod := t.Context(), fleet.Pods[0]
		rig.Must(t, pod.Purge(ctx, "of /variants", "of /compressed/page", "of /head", "group"))
		rig.Must(t, pod.PurgePath(ctx, "/partitioned/page", "/café", "/search"))
		pod.Do("PUT", "/page", "new")
		rig.Equal(t, "what is left", strings.Join(stillServed(fleet, s), ", "), "a 404, a redirect, an empty body, header operations, made after its purge, public")

		rig.Must(t, pod.Expire(ctx, "of /fields"))
		pod.Get("/fields").Because("stale-while-revalidate")
		rig.Must(t, pod.PurgeAll(ctx))
		rig.Equal(t, "what is left after PurgeAll", len(stillServed(fleet, s)), 0)
	})
}
