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
)

func panics(http.ResponseWriter, *http.Request, int) { panic("boom") }

// recovery answers a panic with a 500, as an app's own middleware would.
func recovery(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer func() {
			if cause := recover(); cause != nil {
				http.Error(w, fmt.Sprint("recovered ", cause), http.StatusInternalServerError)
			}
		}()
		next.ServeHTTP(w, r)
	})
}

func TestChunkedBodyIsExactlyOneCopy(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		gate := rig.NewGate(t)
		fleet := f.Start(t, rig.Config{Pods: 2, Handler: func(w http.ResponseWriter, _ *http.Request, _ int) {
			w.Header().Set("Content-Length", "11")
			io.WriteString(w, "one")
			w.(http.Flusher).Flush()
			gate.Pass()
			io.WriteString(w, "two")
			w.(http.Flusher).Flush()
			io.WriteString(w, "three")
		}})
		herd := fleet.Herd(50, "/")
		fleet.AwaitWaiting(49)
		gate.Open()
		herd.Want(200, "onetwothree")
		fleet.WantRuns(1)
	})
}

func TestLeadersClientLeavingHurtsNobody(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		gate := rig.NewGate(t)
		fleet := f.Start(t, rig.Config{Pods: 2, Handler: func(w http.ResponseWriter, r *http.Request, _ int) {
			io.WriteString(w, "half, ")
			if gate.Pass(); r.Context().Err() == nil {
				io.WriteString(w, "whole")
			}
		}})
		ctx, leave := context.WithCancel(t.Context())
		fleet.Pods[0].Go(ctx, "/")
		fleet.AwaitRuns(1)
		herd := fleet.Herd(6, "/")
		fleet.AwaitWaiting(6)
		leave()
		gate.Open()
		herd.Want(200, "half, whole")
		fleet.Pods[1].Get("/").OK("half, whole")
		fleet.WantRuns(1)
	})
}

func TestServersDeadlineReachesTheHandlerAndItsPartIsNotStored(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		pod := f.Start(t, rig.Config{Connect: rig.NoRedis, Handler: rig.First(1, func(w http.ResponseWriter, r *http.Request, _ int) {
			io.WriteString(w, "half")
			<-r.Context().Done()
		}, rig.Numbered)}).Pods[0]
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		pod.Go(ctx, "/").Wait().OK("half").Because("timeout")
		pod.Get("/").OK("run 2")
	})
}

func TestOuterMiddlewareAnswersAHandlerThatGaveUp(t *testing.T) {
	timeout := func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			ctx, cancel := context.WithTimeout(r.Context(), time.Second)
			defer cancel()
			if next.ServeHTTP(w, r.WithContext(ctx)); ctx.Err() != nil {
				w.WriteHeader(http.StatusGatewayTimeout)
			}
		})
	}
	givesUp := func(_ http.ResponseWriter, r *http.Request, _ int) { <-r.Context().Done() }
	c := rig.Config{Outer: timeout, Policy: policy{StaleIfError: time.Hour}, Handler: rig.First(1, rig.Numbered, givesUp)}
	inBubble(t, c, func(_ *testing.T, fleet *rig.Fleet, pod *rig.Pod) {
		pod.Get("/").OK("run 1")
		time.Sleep(2 * time.Minute)
		pod.Get("/").OK("run 1").Because("stale-if-error")
		pod.Get("/").OK("run 1").Because("stale-if-error")
		pod.Get("/cold").Because("timeout")
		rig.Equal(t, "copies stored", len(pod.Stored("/cold")), 0)
		fleet.WantRuns(4)
	})
}

// stuck is a client that reads nothing until its gate opens.
type stuck struct {
	rig.Discard
	gate rig.Gate
}

func (s stuck) Write(p []byte) (int, error) { s.gate.Pass(); return len(p), nil }
func (s stuck) Flush()                      { s.gate.Pass() }

func TestLeadersSlowClientHurtsNobody(t *testing.T) {
	for _, flushes := range []bool{false, true} {
		t.Run(fmt.Sprint("flushes ", flushes), func(t *testing.T) {
			rig.Each(t, func(t *testing.T, f rig.Framework) {
				gate := rig.NewGate(t)
				fleet := f.Start(t, rig.Config{Pods: 2, Handler: rig.Held(gate, 1, func(w http.ResponseWriter, _ *http.Request, _ int) {
					w.Header().Set("Content-Length", "3")
					for _, chunk := range []string{"a", "b", "c"} {
						if io.WriteString(w, chunk); flushes {
							w.(http.Flusher).Flush()
						}
					}
				})})
				go fleet.Pods[0].Handler.ServeHTTP(stuck{rig.Discard{}, rig.NewGate(t)}, rig.NewRequest("GET", "/", ""))
				fleet.AwaitRuns(1)
				herd := fleet.Herd(4, "/")
				fleet.AwaitWaiting(4)
				gate.Open()
				herd.Want(200, "abc")
				fleet.WantRuns(1)
			})
		})
	}
}

func TestSlowClientKeepsNeitherASlotNorARefresh(t *testing.T) {
	for name, second := range map[string]rig.Handler{"success": rig.Numbered, "failure": rig.With(500)} {
		t.Run(name, func(t *testing.T) {
			rig.Each(t, func(t *testing.T, f rig.Framework) {
				fleet := f.Start(t, rig.Config{
					Policy:  policy{MaxFills: 1, FillTimeout: time.Hour, StaleWhileRevalidate: time.Hour, ForegroundRefresh: true},
					Handler: rig.Tagged(rig.First(1, rig.Numbered, rig.First(2, second, text("later")))),
				})
				pod := fleet.Pods[0]
				pod.Get("/")
				rig.Must(t, pod.Expire(t.Context(), "t"))
				go pod.Handler.ServeHTTP(stuck{rig.Discard{}, rig.NewGate(t)}, rig.NewRequest("GET", "/", ""))
				fleet.AwaitRuns(2)
				rig.Must(t, pod.PurgeAll(t.Context()))
				pod.Go(t.Context(), "/").Wait().OK("later")
			})
		})
	}
}

func TestPanicInAFillReachesRecoveryAndWaitersFinish(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		gate := rig.NewGate(t)
		fleet := f.Start(t, rig.Config{Pods: 2, Outer: recovery, Handler: rig.Held(gate, 1, rig.First(1, func(w http.ResponseWriter, _ *http.Request, _ int) {
			io.WriteString(w, "half")
			panic("boom")
		}, rig.Numbered))})
		leader := fleet.Pods[0].Go(t.Context(), "/")
		fleet.AwaitRuns(1)
		herd := fleet.Herd(10, "/")
		fleet.AwaitWaiting(10)
		gate.Open()
		leader.Wait().Want(500, "recovered boom\n").Because("panic")
		herd.Want(200, "run 2")
		fleet.WantRuns(2)
	})
}

func TestPanicAfterAFlushAbortsTheResponse(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		pod := f.Start(t, rig.Config{Outer: recovery, Handler: rig.First(1, func(w http.ResponseWriter, _ *http.Request, _ int) {
			io.WriteString(w, "half")
			w.(http.Flusher).Flush()
			panic("boom")
		}, rig.Numbered)}).Pods[0]
		if reply := rig.Fetch(t, pod.URL()); reply.Err == nil {
			t.Errorf("the response looks whole: %q", reply.Body)
		}
		pod.Get("/").OK("run 2")
	})
}

func TestFailingHandlerRunsTwicePerHerd(t *testing.T) {
	for name, c := range map[string]struct {
		handler rig.Handler
		status  int
		body    string
	}{
		"5xx":         {rig.With(502), 502, "run 2"},
		"private 5xx": {rig.With(502, "Set-Cookie", "a=b"), 502, "Bad Gateway\n"},
		"panic":       {panics, 500, "Internal Server Error\n"},
		"abort":       {func(http.ResponseWriter, *http.Request, int) { panic(http.ErrAbortHandler) }, 500, "Internal Server Error\n"},
		"short body":  {rig.With(200, "Content-Length", "100"), 500, "Internal Server Error\n"},
	} {
		t.Run(name, func(t *testing.T) {
			rig.Each(t, func(t *testing.T, f rig.Framework) {
				gate := rig.NewGate(t)
				fleet := f.Start(t, rig.Config{Pods: 4, Handler: rig.Held(gate, 1, rig.First(2, c.handler, rig.Numbered))})
				herd := fleet.Herd(40, "/")
				fleet.AwaitWaiting(39)
				gate.Open()
				shared := 0
				for _, reply := range herd.Wait() {
					if strings.Contains(reply.Header.Get("Cache-Status"), "collapsed") {
						reply.Want(c.status, c.body).Has("Set-Cookie")
						shared++
					}
				}
				rig.Equal(t, "waiters given the second failure", shared, 38)
				fleet.WantRuns(2)
				fleet.Pods[3].Get("/").OK("run 3")
			})
		})
	}
}

func TestTimeoutReleasesTheHerdAndTheLeaderKeepsItsOwn(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		gate := rig.NewGate(t)
		fleet := f.Start(t, rig.Config{Pods: 2, Policy: policy{FillTimeout: 2 * time.Second}, Handler: rig.Held(gate, 1, rig.Numbered)})
		replies := make(chan rig.Reply, 10)
		for _, call := range fleet.Herd(10, "/") {
			go func() { replies <- call.Wait() }()
		}
		for range 8 {
			rig.Receive(t, "a waiter's reply", replies).Want(503, "Service Unavailable\n").Has("Retry-After", "1").Because("timeout")
		}
		fleet.WantRuns(2)
		gate.Open()
		for range 2 {
			rig.Equal(t, "a leader's status", rig.Receive(t, "a leader's reply", replies).Because("timeout").Status, 200)
		}
		fleet.Pods[0].Get("/").OK("run 3")
	})
}

func TestNotFoundIsSharedWithItsHerdOnly(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		gate := rig.NewGate(t)
		fleet := f.Start(t, rig.Config{Pods: 4, Handler: rig.Held(gate, 1, rig.With(404))})
		herd := fleet.Herd(20, "/")
		fleet.AwaitWaiting(19)
		gate.Open()
		herd.Want(404, "run 1")
		fleet.Pods[1].Get("/").Want(404, "run 2").Because("status")

		pod := f.Start(t, rig.Config{Policy: policy{NotFoundTTL: time.Minute}, Handler: rig.With(410)}).Pods[0]
		pod.Get("/")
		pod.Get("/").Want(410, "run 1")
	})
}

func TestOldCopyStandsInForAFailure(t *testing.T) {
	for name, failing := range map[string]rig.Handler{
		"503":   rig.With(503, "X-Broken", "yes", "Cache-Control", "max-age=60"),
		"panic": panics,
		"timeout": func(w http.ResponseWriter, r *http.Request, _ int) {
			w.Header().Set("X-Broken", "yes")
			<-r.Context().Done()
		},
	} {
		t.Run(name, func(t *testing.T) {
			rig.Each(t, func(t *testing.T, f rig.Framework) {
				gate := rig.NewGate(t)
				fleet := f.Start(t, rig.Config{
					Pods: 2, Policy: policy{TTL: 20 * time.Millisecond, StaleIfError: time.Hour, FillTimeout: 3 * time.Second},
					Handler: rig.Held(gate, 2, rig.First(1, rig.With(200, "X-Good", "yes"), failing)),
				})
				fleet.Pods[0].Get("/").OK("run 1")
				fleet.Pods[0].AwaitExpiry("/")
				herd := fleet.Herd(10, "/")
				fleet.AwaitWaiting(9)
				gate.Open()
				for _, reply := range herd.Wait() {
					reply.OK("run 1").Has("X-Good", "yes").Has("X-Broken").Because("stale-if-error")
				}
				fleet.WantRuns(2)
			})
		})
	}
}

func TestWithoutStaleIfErrorAFailureIsAnError(t *testing.T) {
	for name, c := range map[string]rig.Config{
		"no window":       {Handler: rig.Tagged(rig.First(1, rig.Numbered, rig.With(503)))},
		"must-revalidate": {Handler: rig.Tagged(rig.First(1, rig.With(200, "Cache-Control", "must-revalidate"), rig.With(503))), Policy: policy{StaleIfError: time.Hour}},
	} {
		t.Run(name, func(t *testing.T) {
			rig.Each(t, func(t *testing.T, f rig.Framework) {
				pod := f.Start(t, c).Pods[0]
				pod.Get("/").OK("run 1")
				rig.Must(t, pod.Expire(t.Context(), "t"))
				pod.Get("/").Want(503, "run 2").Because("handler-error")
			})
		})
	}
}

func TestHolderThatLostItsLeaseCannotOverwrite(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		gate := rig.NewGate(t)
		fleet := f.Start(t, rig.Config{Pods: 2, Handler: rig.First(1, rig.Held(gate, 1, rig.Numbered), rig.Numbered)})
		late := fleet.Pods[0].Go(t.Context(), "/")
		fleet.AwaitRuns(1)
		client := fleet.Pods[0].Client
		rig.Must(t, client.Del(t.Context(), client.Keys(t.Context(), fleet.Options.Namespace+":*:lock").Val()...).Err())
		fleet.Pods[1].Get("/").OK("run 2")
		gate.Open()
		late.Wait().OK("run 1")
		fleet.Pods[0].Get("/").OK("run 2")
		fleet.Add().Get("/").OK("run 2")
	})
}

func TestCloseHandsItsLocksOver(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		gate := rig.NewGate(t)
		fleet := f.Start(t, rig.Config{Pods: 2, Options: options{LockTTL: time.Hour}, Handler: rig.First(1, rig.Held(gate, 1, rig.Numbered), rig.Numbered)})
		leader := fleet.Pods[0].Go(t.Context(), "/")
		fleet.AwaitRuns(1)
		waiter := fleet.Pods[1].Go(t.Context(), "/")
		fleet.AwaitWaiting(1)
		rig.Must(t, fleet.Pods[0].Close())
		waiter.Wait().OK("run 2")
		gate.Open()
		leader.Wait().OK("run 1")
	})
}

func TestMaxFillsQueuesRuns(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		gate := rig.NewGate(t)
		fleet := f.Start(t, rig.Config{Policy: policy{MaxFills: 2, StaleIfError: time.Hour}, Handler: rig.Tagged(rig.Held(gate, 2, rig.Numbered))})
		pod := fleet.Pods[0]
		pod.Get("/old").OK("run 1")
		rig.Must(t, pod.Expire(t.Context(), "t"))
		var calls rig.Calls
		for i := range 10 {
			calls = append(calls, pod.Go(t.Context(), fmt.Sprint("/items/", i)))
		}
		fleet.AwaitRuns(3)
		fleet.AwaitWaiting(8)
		pod.Get("/old").OK("run 1").Because("stale-if-error")
		ctx, leave := context.WithCancel(t.Context())
		leaver := pod.Go(ctx, "/leaver")
		fleet.AwaitWaiting(9)
		leave()
		leaver.Wait().Because("client-gone")
		fleet.WantRuns(3)
		gate.Open()
		distinct(t, calls.Wait())
		fleet.WantRuns(11)
	})
}

func TestQueuedRequestsGetA503AfterFillTimeout(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		fleet := f.Start(t, rig.Config{Policy: policy{MaxFills: 1, FillTimeout: 300 * time.Millisecond}, Handler: rig.Held(rig.NewGate(t), 1, rig.Numbered)})
		fleet.Herd(1, "/first")
		fleet.AwaitRuns(1)
		for _, reply := range fleet.Herd(5, "/second").Wait() {
			reply.Want(503, "Service Unavailable\n").Has("Retry-After", "1").Has("Cache-Status", "corral; detail=overloaded")
		}
		fleet.WantRuns(1)
	})
}
