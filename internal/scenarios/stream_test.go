package scenarios

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/http/httputil"
	"net/textproto"
	"net/url"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
)

// firstLine opens a response over loopback, and reads one line of it.
func firstLine(ctx context.Context, t *testing.T, url string) (line string, rest *bufio.Reader) {
	t.Helper()
	response, err := rig.Open(ctx, url)
	rig.Must(t, err)
	t.Cleanup(func() { _ = response.Body.Close() })
	rest = bufio.NewReader(response.Body)
	line, err = rest.ReadString('\n')
	rig.Must(t, err)
	return line, rest
}

func TestStreamsArriveAtOnceReleaseWaitersAndEndWithTheirClient(t *testing.T) {
	for _, contentType := range []string{"text/event-stream; charset=utf-8", "application/x-ndjson"} {
		t.Run(contentType[:4], func(t *testing.T) {
			rig.Each(t, func(t *testing.T, f rig.Framework) {
				ended := make(chan int, 3)
				fleet := f.Start(t, rig.Config{Pods: 2, Policy: policy{MaxFills: 1}, Handler: func(w http.ResponseWriter, r *http.Request, run int) {
					w.Header().Set("Content-Type", contentType)
					fmt.Fprintln(w, "event", run)
					w.(http.Flusher).Flush()
					<-r.Context().Done()
					ended <- run
				}})
				var leaves []context.CancelFunc
				for i, pod := range []*rig.Pod{fleet.Pods[0], fleet.Pods[0], fleet.Pods[1]} {
					ctx, leave := context.WithCancel(t.Context())
					line, _ := firstLine(ctx, t, pod.URL())
					rig.Equal(t, "first event", line, fmt.Sprintln("event", i+1))
					leaves = append(leaves, leave)
				}
				for i, leave := range leaves {
					leave()
					rig.Equal(t, "the run that ended", rig.Receive(t, "a stream's end", ended), i+1)
				}
			})
		})
	}
}

func TestStreamIsNotCutByFillTimeout(t *testing.T) {
	c := rig.Config{Policy: policy{FillTimeout: 5 * time.Second}, Handler: func(w http.ResponseWriter, r *http.Request, _ int) {
		for i := 0; i < 3 && r.Context().Err() == nil; i++ {
			fmt.Fprint(w, i)
			w.(http.Flusher).Flush()
			time.Sleep(9 * time.Second)
		}
	}}
	inBubble(t, c, func(t *testing.T, fleet *rig.Fleet, _ *rig.Pod) {
		began := time.Now()
		fleet.Herd(3, "/").Want(200, "012")
		rig.Equal(t, "the waiters' delay", time.Since(began)-27*time.Second, time.Second)
		fleet.WantRuns(3)
	})
}

func TestReverseProxysFlushedResponseIsCached(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			io.WriteString(w, "one, ")
			w.(http.Flusher).Flush()
			io.WriteString(w, "two")
		}))
		defer origin.Close()
		target, _ := url.Parse(origin.URL)
		proxy := httputil.NewSingleHostReverseProxy(target)
		pod := f.Start(t, rig.Config{Handler: func(w http.ResponseWriter, r *http.Request, _ int) { proxy.ServeHTTP(w, r) }}).Pods[0]
		// A machine that stalls for a second makes a stream of it, so ask until it is a hit.
		rig.Until(t, "it is a hit", func() bool { return rig.Fetch(t, pod.URL()).OK("one, two").Detail() == "memory" })
	})
}

func TestHugeBodyPassesThroughInBoundedMemory(t *testing.T) {
	const limit, chunk = 4 << 20, 32 << 10
	for _, f := range rig.Frameworks { // not in parallel: memory is counted for the process
		fleet := f.Start(t, rig.Config{Policy: policy{MaxBodyBytes: limit}, Handler: func(w http.ResponseWriter, _ *http.Request, _ int) {
			piece := make([]byte, chunk)
			for range 10 * limit / chunk {
				_, _ = w.Write(piece)
			}
		}})
		for range 2 {
			var start, end runtime.MemStats
			runtime.ReadMemStats(&start)
			response, err := rig.Open(t.Context(), fleet.Pods[0].URL())
			rig.Must(t, err)
			n, err := io.Copy(io.Discard, response.Body)
			rig.Must(t, errors.Join(err, response.Body.Close()))
			runtime.ReadMemStats(&end)
			rig.Equal(t, "bytes", n, 10*limit)
			if allocated := end.TotalAlloc - start.TotalAlloc; allocated > 7*limit {
				t.Errorf("%s allocated %d MiB", f.Name, allocated>>20)
			}
		}
		// On a slow machine the head leaves before the limit is reached, so only the counts can tell.
		want := []middleware.RequestCount{{Outcome: middleware.Miss, Reason: "too-large", Count: 2}}
		rig.Until(t, "both count as too large", func() bool { return slices.Equal(fleet.Pods[0].Cache.Stats().Routes[0].Requests, want) })
		fleet.WantRuns(2)
	}
}

func TestTrailersArriveAndAreNotStored(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		url := f.Start(t, rig.Config{Handler: func(w http.ResponseWriter, r *http.Request, run int) {
			name := http.TrailerPrefix + "Sum"
			if r.URL.Path == "/declared" {
				name = "Sum"
				w.Header().Set("Trailer", "sum")
			}
			io.WriteString(w, "body")
			w.(http.Flusher).Flush()
			w.Header().Set(name, fmt.Sprint(run))
		}}).Pods[0].URL()
		for i, path := range []string{"/declared", "/declared", "/prefixed", "/prefixed"} {
			reply := rig.Fetch(t, url+path).OK("body")
			rig.Equal(t, path, fmt.Sprint(reply.Header[http.TrailerPrefix+"Sum"]), fmt.Sprint([]int{i + 1}))
		}
	})
}

func TestInterimResponsesGoOnAsWithoutTheCache(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		fleet := f.Start(t, rig.Config{Handler: rig.Tagged(func(w http.ResponseWriter, _ *http.Request, _ int) {
			w.Header().Set("Link", "</a.css>")
			w.WriteHeader(http.StatusEarlyHints)
			clear(w.Header()) // as ReverseProxy does
			w.WriteHeader(http.StatusOK)
			io.WriteString(w, "final")
		})})
		hints := func(url string) (got string) {
			response, err := rig.Open(httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{
				Got1xxResponse: func(code int, h textproto.MIMEHeader) error { got += fmt.Sprint(code, h); return nil },
			}), url)
			rig.Must(t, errors.Join(err, response.Body.Close()))
			rig.Equal(t, "the final response", fmt.Sprint(response.StatusCode, response.Header["Link"]), "200 []")
			return got
		}
		bare := httptest.NewServer(fleet.Bare().Handler)
		defer bare.Close()
		pod := fleet.Pods[0]
		rig.Equal(t, "hints", hints(pod.URL()), hints(bare.URL))
		rig.Equal(t, "hints on a hit", hints(pod.URL()), "")
		rig.Equal(t, "tags", fmt.Sprint(pod.Stored("/")[0].Tags), "[t]")
	})
}

func TestResponseControllerReachesTheConnection(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		url := f.Start(t, rig.Config{Handler: func(w http.ResponseWriter, _ *http.Request, run int) {
			controller := http.NewResponseController(w)
			deadlines := errors.Join(controller.SetWriteDeadline(time.Now().Add(time.Minute)), controller.SetReadDeadline(time.Time{}))
			conn, _, err := controller.Hijack()
			if err == nil {
				fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\nraw ", run, " ", deadlines)
				_ = conn.Close()
			}
		}}).Pods[0].URL()
		rig.Fetch(t, url).OK("raw 1 <nil>")
		rig.Fetch(t, url).OK("raw 2 <nil>")
		rig.Fetch(t, url, "Connection", "upgrade", "Upgrade", "chat").OK("raw 3 <nil>")
	})
}

func TestOverHTTP2(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		fleet := f.Start(t, rig.Config{Outer: recovery, Handler: rig.Tagged(func(w http.ResponseWriter, r *http.Request, run int) {
			rig.Numbered(w, r, run)
			if r.URL.Path == "/panic" {
				w.(http.Flusher).Flush()
				panic("boom")
			}
		})})
		server := httptest.NewUnstartedServer(fleet.Pods[0].Handler)
		server.EnableHTTP2 = true
		server.StartTLS()
		defer server.Close()
		get := func(path string) string {
			response, err := server.Client().Get(server.URL + path)
			if err != nil {
				return "broken"
			}
			defer response.Body.Close()
			body, err := io.ReadAll(response.Body)
			if err != nil {
				return "broken"
			}
			return fmt.Sprint(response.Proto, " ", string(body))
		}
		for _, path := range []string{"/", "/"} {
			rig.Equal(t, path, get(path), "HTTP/2.0 run 1")
		}
		rig.Equal(t, "a panic after a flush", get("/panic"), "broken")
	})
}
