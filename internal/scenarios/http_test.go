package scenarios

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
)

var (
	modified = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	prose    = strings.Repeat("so much depends upon a cache. ", 100)
)

// content is a handler that honours validators, ranges and HEAD.
func content(body string, header ...string) rig.Handler {
	return func(w http.ResponseWriter, r *http.Request, _ int) {
		w.Header().Set("Etag", `"v1"`)
		for i := 0; i < len(header); i += 2 {
			w.Header().Set(header[i], header[i+1])
		}
		http.ServeContent(w, r, "a.txt", modified, strings.NewReader(body))
	}
}

func text(body string) rig.Handler {
	return func(w http.ResponseWriter, _ *http.Request, _ int) { io.WriteString(w, body) }
}

// decoded returns a reply's body without its content coding.
func decoded(t *testing.T, reply rig.Reply) string {
	t.Helper()
	var reader io.Reader = strings.NewReader(reply.Body)
	var err error
	switch reply.Header.Get("Content-Encoding") {
	case "gzip":
		reader, err = gzip.NewReader(reader)
	case "zstd":
		reader, err = zstd.NewReader(reader, zstd.WithDecoderConcurrency(1))
	}
	rig.Must(t, err)
	body, err := io.ReadAll(reader)
	rig.Must(t, err)
	return string(body)
}

func TestOuterHeadersStayPerRequest(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		var ids atomic.Int64
		fleet := f.Start(t, rig.Config{
			Pods: 2,
			Outer: before(func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Access-Control-Allow-Origin", r.Header.Get("Origin"))
				w.Header().Add("X-Request-Id", fmt.Sprint(ids.Add(1)))
				w.Header().Set("X-Layers", r.Header.Get("Origin"))
				w.Header().Set("X-Replaced", "outer")
				w.Header().Set("X-Removed", "outer")
			}),
			Handler: func(w http.ResponseWriter, r *http.Request, run int) {
				w.Header().Set("X-Replaced", "inner")
				w.Header().Del("X-Removed")
				rig.With(200, "Link", "</a>", "Link", "</b>", "X-Layers", "inner", "Keep-Alive", "1", "Connection", "X-Hop", "X-Hop", "1")(w, r, run)
				w.Header().Set("X-Too-Late", "1")
			},
		})
		for i, origin := range []string{"a", "b", "c", "d"} {
			fleet.Pods[i/2].Get("/", "Origin", origin).OK("run 1").
				Has("Access-Control-Allow-Origin", origin).Has("X-Request-Id", fmt.Sprint(i+1)).Has("Link", "</a>", "</b>").
				Has("X-Layers", origin, "inner").Has("X-Replaced", "inner").Has("X-Removed").Has("X-Hop").Has("Keep-Alive").Has("X-Too-Late")
		}
	})
}

func TestAddingToAHitsHeaderReachesNoOtherResponse(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		fleet := f.Start(t, rig.Config{Handler: rig.With(200, "A", "1", "B", "2", "C", "3")})
		for range 3 {
			w := rig.Discard{}
			fleet.Pods[0].Handler.ServeHTTP(w, rig.NewRequest("GET", "/", ""))
			for name := range w {
				w.Header().Add(name, "intruder")
			}
		}
		rig.Equal(t, "it shows", strings.Contains(fmt.Sprint(fleet.Pods[0].Get("/").Header), "intruder"), false)
	})
}

func TestOuterVaryCounts(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		early := before(func(w http.ResponseWriter, _ *http.Request) { w.Header().Add("Vary", "theme") })
		for _, c := range []rig.Config{{Handler: echo("Theme"), Outer: early}, {Handler: echo("Theme"), Outer: late("Vary", "theme")}} {
			fleet := f.Start(t, c)
			for _, theme := range []string{"dark", "light", "dark", "light"} {
				fleet.Pods[0].Get("/", "Theme", theme).OK("for "+theme).Has("Vary", "theme")
			}
			fleet.WantRuns(2)
		}
	})
}

func TestVariantsFillInParallelOneRunEach(t *testing.T) {
	for name, bytes := range map[string]int64{"memory": 0, "no memory": -1} {
		t.Run(name, func(t *testing.T) {
			rig.Each(t, func(t *testing.T, f rig.Framework) {
				gate, variants := rig.NewGate(t), rig.NewGate(t)
				fleet := f.Start(t, rig.Config{Pods: 2, Options: options{MemoryBytes: bytes}, Handler: rig.Held(gate, 1, rig.Held(variants, 2, func(w http.ResponseWriter, r *http.Request, run int) {
					w.Header().Set("Vary", "Accept-Language")
					echo("Accept-Language")(w, r, run)
				}))})
				herds := map[string]rig.Calls{}
				for _, language := range []string{"en", "de", "fr"} {
					herds[language] = fleet.Herd(6, "/", "Accept-Language", language)
				}
				fleet.AwaitWaiting(17)
				gate.Open()
				fleet.AwaitRuns(3) // both other languages, at once
				variants.Open()
				for language, herd := range herds {
					herd.Want(200, "for "+language)
					fleet.Herd(2, "/", "Accept-Language", language).Want(200, "for "+language)
				}
				fleet.WantRuns(3)
			})
		})
	}
}

func TestVaryThatGrowsIsFollowed(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		fleet := f.Start(t, rig.Config{Pods: 2, Handler: func(w http.ResponseWriter, r *http.Request, _ int) {
			if w.Header().Set("Vary", "A"); r.Header.Get("A") == "2" {
				w.Header().Add("Vary", "B")
				io.WriteString(w, r.Header.Get("B"))
			}
		}})
		fleet.Herd(2, "/", "A", "1").Want(200, "")
		for _, pod := range fleet.Pods {
			pod.Get("/", "A", "2", "B", "x").OK("x")
			pod.Get("/", "A", "2", "B", "y").OK("y")
		}
	})
}

// gzipping is the common hand-written middleware, which forgets Vary.
func gzipping(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Accept-Encoding") != "gzip" {
			next.ServeHTTP(w, r)
			return
		}
		r.Header.Del("Accept-Encoding")
		w.Header().Set("Content-Encoding", "gzip")
		zipper := gzip.NewWriter(w)
		defer func() { _ = zipper.Close() }()
		next.ServeHTTP(zipped{w, zipper}, r)
	})
}

type zipped struct {
	http.ResponseWriter
	zipper io.Writer
}

func (z zipped) Write(p []byte) (int, error) { return z.zipper.Write(p) }

func TestGzipInsideAndOutside(t *testing.T) {
	inner := func(w http.ResponseWriter, r *http.Request, run int) {
		gzipping(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { text(prose)(w, r, run) })).ServeHTTP(w, r)
	}
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		for _, compress := range []bool{false, true} {
			for _, c := range []rig.Config{{Handler: inner}, {Handler: text(prose), Outer: gzipping}} {
				c.Policy.Compress = compress
				url := f.Start(t, c).Pods[0].URL()
				for path, order := range map[string][]string{"/a": {"gzip", "", "gzip", ""}, "/b": {"", "gzip", "", "gzip"}} {
					for _, accepted := range order {
						reply := rig.Fetch(t, url+path, "Accept-Encoding", accepted)
						if rig.Equal(t, "text", decoded(t, reply), prose); accepted == "" {
							reply.Has("Content-Encoding")
						}
					}
				}
			}
		}
	})
}

func TestCompressNegotiatesFormsMadeOnce(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		fleet := f.Start(t, rig.Config{Pods: 2, Policy: policy{Compress: true}, Handler: text(prose)})
		etags := map[string]string{}
		for _, pod := range fleet.Pods {
			for accepted, want := range map[string]string{
				"gzip, deflate, br, zstd": "zstd", "GZIP": "gzip", "zstd;q=0.5, gzip": "gzip", "gzip;q=0": "", "br": "", "": "",
			} {
				reply := pod.Get("/", "Accept-Encoding", accepted).Has("Vary", "Accept-Encoding").Has("Content-Type", "text/plain; charset=utf-8")
				rig.Equal(t, accepted, reply.Header.Get("Content-Encoding"), want)
				rig.Equal(t, "text", decoded(t, reply), prose)
				reply.Has("Content-Length", fmt.Sprint(len(reply.Body)))
				etags[reply.Header.Get("Etag")] = want
				pod.Get("/", "Accept-Encoding", accepted, "If-None-Match", reply.Header.Get("Etag")).Want(304, "")
			}
			pod.Get("/", "Accept-Encoding", "gzip", "Range", "bytes=0-6").Want(206, "so much").Has("Content-Encoding")
		}
		rig.Equal(t, "distinct ETags", len(etags), 3)
		fleet.WantRuns(1)

		pod := f.Start(t, rig.Config{Policy: policy{Compress: true}, Handler: content(prose, "Cache-Control", "no-transform")}).Pods[0]
		pod.Get("/", "Accept-Encoding", "gzip").OK(prose)
	})
}

func TestIgnoredParametersShareAndTheHandlerSeesThem(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		pod := f.Start(t, rig.Config{Policy: policy{IgnoreQuery: []string{"utm_*"}}, Handler: func(w http.ResponseWriter, r *http.Request, _ int) {
			io.WriteString(w, r.URL.RawQuery)
		}}).Pods[0]
		pod.Get("/?b=2&a=1&utm_source=x").OK("b=2&a=1&utm_source=x")
		pod.Get("/?a=1&b=2").OK("b=2&a=1&utm_source=x").Because("memory")
		pod.Get("/?a=1&b=2&utm=x").OK("a=1&b=2&utm=x")
	})
}

func TestPostAndQueryAreKeyedOnTheirBodies(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		fleet := f.Start(t, rig.Config{Policy: policy{Methods: []string{"post", "QUERY"}}, Handler: func(w http.ResponseWriter, r *http.Request, _ int) {
			body, _ := io.ReadAll(r.Body)
			_, _ = w.Write(body)
		}})
		pod := fleet.Pods[0]
		for _, body := range []string{"P", "Q", "P"} {
			pod.Do("POST", "/", body).OK(body)
		}
		fleet.WantRuns(2)
		pod.Do("POST", "/", "P", "Content-Type", "text/csv").Because("cold")
		pod.Do("QUERY", "/", "P").Because("cold")
		pod.Get("/").OK("")
		pod.Get("/").Because("memory") // the POSTs were reads, and purge nothing
		pod.Do("POST", "/", "P").Because("memory")
		pod.Do("GET", "/", "fat").OK("fat").Because("request-body")

		large := strings.Repeat("x", 1<<20+1)
		pod.Do("POST", "/", large).OK(large).Because("request-too-large")
		unsized := rig.NewRequest("POST", "/", large)
		unsized.ContentLength = -1
		rig.Serve(t, pod.Handler, unsized).OK(large).Because("request-too-large")
		consumed := rig.NewRequest("POST", "/", "read by outer middleware")
		_, _ = io.ReadAll(consumed.Body)
		rig.Serve(t, pod.Handler, consumed).Because("request-body")
	})
}

func TestHeadNeverLeavesAPartialEntry(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		fleet := f.Start(t, rig.Config{Pods: 2, Handler: content("whole")})
		pod := fleet.Pods[0]
		pod.Do("HEAD", "/a", "").OK("").Has("Content-Length", "5")
		pod.Do("HEAD", "/a", "").OK("").Has("Content-Length", "5").Because("memory")
		pod.Get("/a").OK("whole")
		pod.Get("/b").OK("whole")
		fleet.Pods[1].Do("HEAD", "/b", "").OK("").Has("Content-Length", "5").Because("redis")
		fleet.WantRuns(3)
	})
}

func TestConditionalRequests(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		fleet := f.Start(t, rig.Config{Handler: content("whole")})
		pod := fleet.Pods[0]
		pod.Get("/", "If-None-Match", `"v1"`).Want(304, "").Has("Etag", `"v1"`)
		pod.Get("/").OK("whole")
		pod.Get("/", "If-None-Match", `"v0", W/"v1"`).Want(304, "")
		pod.Get("/", "If-Modified-Since", "Wednesday, 01-Jan-20 00:00:00 GMT").Want(304, "")
		pod.Get("/", "If-None-Match", `"v0"`, "If-Modified-Since", modified.Format(http.TimeFormat)).OK("whole")
		fleet.WantRuns(1)
		pod.Get("/", "If-Match", `"v0"`).Want(412, "").Because("precondition")

		pod = f.Start(t, rig.Config{}).Pods[0]
		made := pod.Get("/").Header.Get("Etag")
		pod.Get("/", "If-None-Match", made).Want(304, "").Has("Etag", made)

		pod = f.Start(t, rig.Config{Handler: content("mine", "Cache-Control", "private")}).Pods[0]
		pod.Get("/", "If-None-Match", `"v1"`).Want(304, "").Because("private")
	})
}

func TestExpiredCopyIsRevalidated(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		fleet := f.Start(t, rig.Config{Pods: 2, Handler: rig.First(1, rig.Tagged(content("whole", "X-Kept", "1", "X-Run", "1")), func(w http.ResponseWriter, r *http.Request, run int) {
			if r.Header.Get("If-None-Match") != `"v1"` {
				rig.Numbered(w, r, run)
				return
			}
			w.Header().Set("X-Run", "2")
			http.Error(w, "net/http drops this body", http.StatusNotModified)
		})})
		fleet.Pods[0].Get("/").OK("whole")
		rig.Must(t, fleet.Pods[0].Expire(t.Context(), "t"))
		fleet.Pods[1].Get("/").OK("whole").Has("X-Kept", "1").Has("X-Run", "2").Because("revalidated")
		fleet.Pods[0].Get("/").OK("whole").Has("X-Run", "2").Because("redis")
		rig.Must(t, fleet.Pods[0].Purge(t.Context(), "t")) // the renewed copy has the old tags
		fleet.Pods[1].Get("/").OK("run 3")
	})
}

func TestRanges(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		fleet := f.Start(t, rig.Config{Handler: content("0123456789")})
		pod := fleet.Pods[0]
		pod.Get("/", "Range", "bytes=0-1").Want(206, "01").Because("partial")
		pod.Get("/", "Range", "bytes=2-3").Want(206, "23").Has("Content-Range", "bytes 2-3/10").Because("cold")
		pod.Get("/").OK("0123456789")
		pod.Get("/", "Range", "bytes=-3", "If-Range", `"v1"`).Want(206, "789").Has("Content-Length", "3")
		pod.Get("/", "Range", "bytes=-3", "If-Range", `"v0"`).OK("0123456789")
		pod.Get("/", "Range", "bytes=10-").Want(416, "").Has("Content-Range", "bytes */10")
		pod.Get("/", "Range", "bytes=0-1,3-4").OK("0123456789").Has("Content-Range")
		fleet.WantRuns(2)
	})
}

func TestOddRangeOnAColdKeyDoesNotStopCollapsing(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		gate := rig.NewGate(t)
		fleet := f.Start(t, rig.Config{Handler: rig.Held(gate, 2, content("0123456789"))})
		fleet.Pods[0].Get("/", "Range", "bytes=0-1,4-5").Because("partial")
		herd := fleet.Herd(5, "/")
		fleet.AwaitWaiting(4)
		gate.Open()
		herd.Want(200, "0123456789")
	})
}

func TestRangeOfAHugeBodyCostsOnlyThatRange(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		var read atomic.Int64
		fleet := f.Start(t, rig.Config{Policy: policy{MaxBodyBytes: 1000}, Handler: func(w http.ResponseWriter, r *http.Request, _ int) {
			http.ServeContent(w, r, "a.txt", modified, metered{bytes.NewReader(make([]byte, 1<<20)), &read})
		}})
		for range 3 {
			fleet.Pods[0].Get("/", "Range", "bytes=500000-500001").Want(206, "\x00\x00")
		}
		rig.Equal(t, "bytes read", read.Load(), 6)
		fleet.WantRuns(3)
	})
}

type metered struct {
	io.ReadSeeker
	read *atomic.Int64
}

func (m metered) Read(p []byte) (int, error) {
	n, err := m.ReadSeeker.Read(p)
	m.read.Add(int64(n))
	return n, err
}

func TestTargetedFieldsOverrideAndOursIsNotSentOn(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		pod := f.Start(t, rig.Config{Handler: rig.Tagged(rig.With(200, "Cache-Control", "no-store", "Corral-Cache-Control", "max-age=60"))}).Pods[0]
		for i, reply := range []rig.Reply{pod.Get("/"), pod.Get("/"), pod.Get("/", "Cookie", "a=b"), pod.Do("OPTIONS", "/", ""), pod.Do("PUT", "/", "")} {
			reply.OK(fmt.Sprint("run ", max(i, 1))).Has("Cache-Control", "no-store").Has("Corral-Cache-Control")
			rig.Equal(t, "a tag shows", strings.Contains(fmt.Sprint(reply.Header), "[t]"), false)
		}

		pod = f.Start(t, rig.Config{Options: options{ControlHeaders: []string{"cdn-cache-control"}}, Handler: rig.With(200, "Cdn-Cache-Control", "private")}).Pods[0]
		pod.Get("/").Because("private").Has("Cdn-Cache-Control", "private")
	})
}

func TestClientControlIsOffUnlessAskedFor(t *testing.T) {
	inBubble(t, rig.Config{Policy: policy{ClientControl: true}}, func(_ *testing.T, fleet *rig.Fleet, pod *rig.Pod) {
		pod.Get("/", "Cache-Control", "only-if-cached").Want(504, "Gateway Timeout\n")
		pod.Get("/").OK("run 1")
		time.Sleep(10 * time.Second)
		pod.Get("/", "Cache-Control", "max-age=20, only-if-cached").OK("run 1")
		pod.Get("/", "Cache-Control", "no-store").OK("run 2")
		pod.Get("/", "Cache-Control", "min-fresh=55").OK("run 3").Because("reload")
		pod.Get("/", "Pragma", "no-cache").OK("run 4")
		pod.Get("/", "Cache-Control", "max-age=0").OK("run 5")
		time.Sleep(65 * time.Second)
		pod.Get("/", "Cache-Control", "max-stale=10").OK("run 5").Because("max-stale")
		synctest.Wait()

		fleet.Policy.ClientControl = false
		pod = fleet.Add()
		pod.Get("/", "Cache-Control", "no-cache").OK(pod.Get("/").Body).Because("cold")
		pod.Get("/", "Cache-Control", "no-cache").Because("memory")
	})
}

func TestUpstreamAgeAndCacheStatusAreKept(t *testing.T) {
	c := rig.Config{Handler: rig.With(200, "Cache-Control", "max-age=100", "Age", "90", "Cache-Status", "origin; hit")}
	inBubble(t, c, func(_ *testing.T, _ *rig.Fleet, pod *rig.Pod) {
		pod.Get("/").Has("Age", "90")
		time.Sleep(9 * time.Second)
		pod.Get("/").OK("run 1").Has("Age", "99").Has("Cache-Status", "origin; hit", "corral; hit; detail=memory")
		time.Sleep(time.Second)
		pod.Get("/").OK("run 2")
	})
}

func TestOversizedRequestsBypass(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		pod := f.Start(t, rig.Config{}).Pods[0]
		pod.Get("/?" + strings.Repeat("a=b&", 3000)).OK("run 1").Because("request-too-large")
		pod.Get("/", "X-Large", strings.Repeat("x", 65<<10)).OK("run 2").Because("request-too-large")
		pod.Get("/?" + strings.Repeat("a=b&", 2000)).OK("run 3").Because("cold")
	})
}

func TestBadSettingsNameTheirField(t *testing.T) {
	t.Parallel()
	for field, o := range map[string]options{
		"Options.Namespace": {Namespace: "a{b}"}, "Options.RedisTimeout": {RedisTimeout: 250}, "Options.LockTTL": {LockTTL: -1},
		"Options.OfflineTTL": {OfflineTTL: 2}, "Options.PurgeLogSize": {PurgeLogSize: -1},
		"Options.CredentialHeaders": {CredentialHeaders: []string{"a, b"}}, "Options.ControlHeaders": {ControlHeaders: []string{""}},
	} {
		if _, err := middleware.New(nil, o); err == nil || !strings.Contains(err.Error(), field) {
			t.Errorf("%s: got %v", field, err)
		}
	}
	cache := rig.Frameworks[0].Start(t, rig.Config{Connect: rig.NoRedis}).Pods[0].Cache
	for field, p := range map[string]policy{
		"Policy.TTL": {TTL: 60}, "Policy.Jitter": {Jitter: -1}, "Policy.Methods": {Methods: []string{"DELETE"}},
		"Policy.Vary": {Vary: []string{"*"}}, "Policy.IgnoreQuery": {IgnoreQuery: []string{"*_id"}}, "Policy.MaxFills": {MaxFills: -1},
		"Policy.MaxBodyBytes": {MaxBodyBytes: 1 << 30},
	} {
		for _, f := range rig.Frameworks {
			func() {
				defer func() { rig.Equal(t, "the panic names "+field, strings.Contains(fmt.Sprint(recover()), field), true) }()
				f.Mount(cache, p, http.NotFoundHandler())
			}()
		}
	}
}
