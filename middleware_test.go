package corral_test

import (
	"context"
	"net/http"
	"strconv"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
)

type (
	options = middleware.Options
	policy  = middleware.Policy
)

func TestMain(m *testing.M) { rig.Main(m) }

func TestTwentyClientsRunTheHandlerOnce(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		gate := rig.NewGate(t)
		fleet := f.Start(t, rig.Config{Handler: rig.Held(gate, 1, rig.With(200))})
		herd := fleet.Herd(20, "/")
		fleet.AwaitWaiting(19)
		fleet.AwaitRuns(1)
		bare, unprotected := fleet.Bare(), rig.Calls{}
		for range 20 {
			unprotected = append(unprotected, bare.Go(t.Context(), "/"))
		}
		fleet.AwaitRuns(1 + 20)
		gate.Open()
		herd.Want(200, "run 1")
		unprotected.Wait()
		fleet.Pods[0].Get("/").OK("run 1").Has("Cache-Status", "corral; hit; detail=memory")
		fleet.WantRuns(1 + 20)
	})
}

func TestThousandRequestsOverEightInstancesRunItOnce(t *testing.T) {
	for name, bytes := range map[string]int64{"memory": 0, "no memory": -1} {
		t.Run(name, func(t *testing.T) {
			rig.Each(t, func(t *testing.T, f rig.Framework) {
				gate := rig.NewGate(t)
				fleet := f.Start(t, rig.Config{Pods: 8, Options: options{MemoryBytes: bytes}, Handler: rig.Held(gate, 1, rig.Numbered)})
				herd := fleet.Herd(1000, "/")
				fleet.AwaitWaiting(999)
				gate.Open()
				herd.Want(200, "run 1")
				fleet.Add().Get("/").OK("run 1").Because("redis")
				fleet.WantRuns(1)
			})
		})
	}
}

func TestSeparateProcessesRunItOnce(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		gate := rig.NewGate(t)
		fleet := f.Start(t, rig.Config{Handler: rig.Held(gate, 1, rig.Numbered)})
		var children []*rig.Child
		for range 8 {
			children = append(children, fleet.Spawn(0))
		}
		var herd rig.Calls
		for i := range 1000 {
			herd = append(herd, rig.Go(t, func() rig.Reply { return rig.Fetch(t, children[i%8].URL) }))
		}
		rig.Until(t, "all but one wait", func() bool {
			waiting := 0
			for _, child := range children {
				waiting += child.Stats().Waiting
			}
			return waiting == 999
		})
		gate.Open()
		herd.Want(200, "run 1")
		fleet.WantRuns(1)
	})
}

func TestHandlerSlowerThanThreeLeasesRunsOnce(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		const lease = 1500 * time.Millisecond
		fleet := f.Start(t, rig.Config{Pods: 3, Options: options{LockTTL: lease}, Handler: func(w http.ResponseWriter, r *http.Request, run int) {
			time.Sleep(3 * lease) // the work itself, not a means of ordering
			rig.Numbered(w, r, run)
		}})
		fleet.Herd(9, "/").Want(200, "run 1")
		fleet.WantRuns(1)
	})
}

func TestAfterExpiryNobodyWaitsAndOneRefreshRuns(t *testing.T) {
	for name, bytes := range map[string]int64{"memory": 0, "no memory": -1} {
		t.Run(name, func(t *testing.T) {
			rig.Each(t, func(t *testing.T, f rig.Framework) {
				cold, refresh := rig.NewGate(t), rig.NewGate(t)
				fleet := f.Start(t, rig.Config{
					Pods: 20, Options: options{MemoryBytes: bytes}, Policy: policy{TTL: 50 * time.Millisecond, StaleWhileRevalidate: time.Hour},
					Handler: rig.Held(cold, 1, rig.Held(refresh, 2, func(w http.ResponseWriter, r *http.Request, run int) {
						if run > 1 {
							w.Header().Set("Cache-Control", "max-age=3600")
						}
						rig.Numbered(w, r, run)
					})),
				})
				herd := fleet.Herd(200, "/")
				fleet.AwaitWaiting(199)
				cold.Open()
				herd.Want(200, "run 1")
				fleet.WantRuns(1)

				fleet.Pods[0].AwaitExpiry("/")
				for _, reply := range fleet.Herd(200, "/").Wait() { // while the refresh is held
					reply.OK("run 1").Because("stale-while-revalidate")
				}
				fleet.AwaitRuns(2)
				refresh.Open()
				for _, pod := range fleet.Pods {
					pod.AwaitBody("/", "run 2")
				}
				fleet.WantRuns(2)
			})
		})
	}
}

// The lease is so long here that only a notification can wake the waiter before
// it looks again, and looking again would show in the count.
func TestWaitersAreNotifiedAndDoNotPoll(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		server, gate := rig.OwnRedis(t, ""), rig.NewGate(t)
		fleet := f.Start(t, rig.Config{Pods: 2, Handler: rig.Held(gate, 1, rig.Numbered), Connect: rig.ConnectTo(server)})
		first := fleet.Pods[0].Go(t.Context(), "/")
		fleet.AwaitRuns(1)
		second := fleet.Pods[1].Go(t.Context(), "/")
		client := fleet.Pods[0].Client
		rig.Until(t, "the waiter has registered", func() bool { return len(client.Keys(t.Context(), "*:waiters").Val()) == 1 })
		before := rig.CommandCalls(client, "pttl")
		gate.Open()
		first.Wait().OK("run 1")
		second.Wait().OK("run 1").Has("Cache-Status", "corral; fwd=uri-miss; collapsed; detail=collapsed")
		rig.Equal(t, "looks at the lock", rig.CommandCalls(client, "pttl"), before)
	})
}

func TestHerdCostsFewRedisCommands(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		server, gate := rig.OwnRedis(t, ""), rig.NewGate(t)
		fleet := f.Start(t, rig.Config{Pods: 8, Handler: rig.Held(gate, 1, rig.Numbered), Connect: rig.ConnectTo(server)})
		herd := fleet.Herd(1000, "/")
		fleet.AwaitWaiting(999)
		gate.Open()
		herd.Want(200, "run 1")
		// These are the commands that could grow with the herd. The others depend on the time that it takes.
		client := fleet.Pods[0].Client
		if n := rig.CommandCalls(client, "get") + rig.CommandCalls(client, "getrange") + rig.CommandCalls(client, "set"); n > 80 {
			t.Errorf("%d reads and writes", n)
		}
	})
}

func TestWaiterLeavesWithItsOwnContext(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		gate := rig.NewGate(t)
		fleet := f.Start(t, rig.Config{Pods: 2, Handler: rig.Held(gate, 1, rig.Numbered)})
		leader := fleet.Pods[0].Go(t.Context(), "/")
		fleet.AwaitRuns(1)
		ctx, leave := context.WithCancel(t.Context())
		leavers := rig.Calls{fleet.Pods[0].Go(ctx, "/"), fleet.Pods[1].Go(ctx, "/")}
		fleet.AwaitWaiting(2)
		stayers := fleet.Herd(6, "/")
		fleet.AwaitWaiting(8)
		leave()
		for _, reply := range leavers.Wait() {
			reply.Want(503, "Service Unavailable\n").Because("client-gone")
		}
		gate.Open()
		append(stayers, leader).Want(200, "run 1")
		fleet.WantRuns(1)
	})
}

func TestMemoryHitAllocatesNothingAndCallsNoRedis(t *testing.T) {
	for _, f := range rig.Frameworks { // not in parallel: allocations are counted for the process
		var commands rig.ReadCounter
		fleet := f.Start(t, rig.Config{Connect: commands.Connect})
		r := rig.NewRequest("GET", "/?b=2&a=1", "", "Accept", "text/html", "Accept-Encoding", "gzip")
		w := rig.Discard{}
		allocations := func(h http.Handler) float64 {
			// Many runs, because under -race gin's pool drops a quarter of its contexts.
			return testing.AllocsPerRun(5000, func() {
				clear(w)
				h.ServeHTTP(w, r)
			})
		}
		fleet.Pods[0].Handler.ServeHTTP(w, r)
		before := commands.Reads()
		router := allocations(f.Mount(nil, policy{}, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})))
		rig.Equal(t, f.Name+" allocations beyond the router's", allocations(fleet.Pods[0].Handler), router)
		rig.Equal(t, "Redis reads", commands.Reads(), before)
		rig.Equal(t, "the fill read Redis", before > 0, true)
		fleet.WantRuns(1)
	}
}

func TestWithoutAMemoryTierEachHitIsOneReadAndNotesAreKept(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		var commands rig.ReadCounter
		fleet := f.Start(t, rig.Config{Pods: 2, Connect: commands.Connect, Options: options{MemoryBytes: -1}, Handler: func(w http.ResponseWriter, r *http.Request, run int) {
			if r.URL.Path == "/unshared" {
				w.Header().Set("Cache-Control", "no-store")
			}
			rig.Numbered(w, r, run)
		}})
		first, second := fleet.Pods[0], fleet.Pods[1]
		first.Get("/")
		before := commands.Reads()
		for range 100 {
			second.Get("/").OK("run 1").Because("redis")
		}
		rig.Equal(t, "reads for 100 hits", commands.Reads()-before, 100)

		first.Get("/unshared")
		second.Get("/unshared") // finds the first pod's note in Redis
		before = commands.Reads()
		second.Get("/unshared").OK("run 4")
		rig.Equal(t, "reads of a key that is known to be unshared", commands.Reads()-before, 0)
	})
}

func TestNoGoroutineOutlivesClose(t *testing.T) {
	for _, f := range rig.Frameworks { // not in parallel: goroutines are counted for the process
		others := goleak.IgnoreCurrent()
		fleet := f.Start(t, rig.Config{Pods: 2, Policy: policy{StaleWhileRevalidate: time.Hour}, Handler: rig.Tagged(func(w http.ResponseWriter, r *http.Request, run int) {
			if run > 5 {
				<-r.Context().Done() // a refresh that only Close ends
			}
			rig.Numbered(w, r, run)
		})})
		for i := range 5 {
			fleet.Herd(4, "/items/"+strconv.Itoa(i)).Wait()
		}
		rig.Must(t, fleet.Pods[0].Expire(t.Context(), "t"))
		for i := range 5 {
			fleet.Herd(4, "/items/"+strconv.Itoa(i)).Wait()
		}
		fleet.AwaitRuns(10)
		for _, pod := range fleet.Pods {
			rig.Must(t, pod.Close())
			rig.Must(t, pod.Client.Ping(t.Context()).Err())
			rig.Must(t, pod.Client.Close())
		}
		goleak.VerifyNone(t, others)
	}
}

func TestClosedCacheBypasses(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		pod := f.Start(t, rig.Config{}).Pods[0]
		pod.Get("/").OK("run 1")
		rig.Must(t, pod.Close())
		rig.Must(t, pod.Close())
		pod.Get("/").OK("run 2").Because("closed")
		rig.Equal(t, "Purge", pod.Purge(t.Context(), "t"), middleware.ErrClosed)
	})
}
