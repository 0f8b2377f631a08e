package corral_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"

	"github.com/corral/corral/internal/redistest"
	"github.com/corral/corral/internal/rig"
	"github.com/corral/corral/middleware"
)

type (
	options = middleware.Options
	policy  = middleware.Policy
)

func TestMain(m *testing.M) { rig.Main(m) }

// TestSaysWhichRedis writes to the terminal, because go test hides the output of a package that passes.
func TestSaysWhichRedis(t *testing.T) {
	if terminal, err := os.OpenFile("/dev/tty", os.O_WRONLY, 0); err == nil {
		fmt.Fprintln(terminal, "tests run on", rig.Redis.Name)
		_ = terminal.Close()
	}
	rig.Equal(t, "the server is real", rig.Redis.Real(), redistest.Binary() != "")
}

// held is a handler whose runs from the given one on wait at a gate.
func held(gate rig.Gate, from int, then rig.Handler) rig.Handler {
	return func(w http.ResponseWriter, r *http.Request, run int) {
		if run >= from {
			gate.Pass()
		}
		then(w, r, run)
	}
}

// with is a handler that sets header fields, given as names and values, and then answers with its run.
func with(status int, header ...string) rig.Handler {
	return func(w http.ResponseWriter, r *http.Request, run int) {
		for i := 0; i < len(header); i += 2 {
			w.Header().Add(header[i], header[i+1])
		}
		w.WriteHeader(status)
		rig.Numbered(w, r, run)
	}
}

// tagged tags a handler's responses with "t", by which a test can expire them.
func tagged(then rig.Handler) rig.Handler {
	return func(w http.ResponseWriter, r *http.Request, run int) {
		middleware.Tag(w, "t")
		then(w, r, run)
	}
}

func TestTwentyClientsRunTheHandlerOnce(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		gate := rig.NewGate(t)
		fleet := f.Start(t, rig.Config{Handler: held(gate, 1, with(200))})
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
				fleet := f.Start(t, rig.Config{Pods: 8, Options: options{MemoryBytes: bytes}, Handler: held(gate, 1, rig.Numbered)})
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
		fleet := f.Start(t, rig.Config{Handler: held(gate, 1, rig.Numbered)})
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
					Handler: held(cold, 1, held(refresh, 2, func(w http.ResponseWriter, r *http.Request, run int) {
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
		fleet := f.Start(t, rig.Config{Pods: 2, Handler: held(gate, 1, rig.Numbered), Connect: connectTo(server)})
		first := fleet.Pods[0].Go(t.Context(), "/")
		fleet.AwaitRuns(1)
		second := fleet.Pods[1].Go(t.Context(), "/")
		client := fleet.Pods[0].Client
		rig.Until(t, "the waiter has registered", func() bool { return len(client.Keys(t.Context(), "*:waiters").Val()) == 1 })
		before := calls(client, "pttl")
		gate.Open()
		first.Wait().OK("run 1")
		second.Wait().OK("run 1").Has("Cache-Status", "corral; fwd=uri-miss; collapsed; detail=collapsed")
		rig.Equal(t, "looks at the lock", calls(client, "pttl"), before)
	})
}

func TestHerdCostsFewRedisCommands(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		server, gate := rig.OwnRedis(t, ""), rig.NewGate(t)
		fleet := f.Start(t, rig.Config{Pods: 8, Handler: held(gate, 1, rig.Numbered), Connect: connectTo(server)})
		herd := fleet.Herd(1000, "/")
		fleet.AwaitWaiting(999)
		gate.Open()
		herd.Want(200, "run 1")
		// These are the commands that could grow with the herd. The others depend on the time that it takes.
		client := fleet.Pods[0].Client
		if n := calls(client, "get") + calls(client, "mget") + calls(client, "set"); n > 80 {
			t.Errorf("%d reads and writes", n)
		}
	})
}

func connectTo(server *redistest.Server) func() redis.UniversalClient {
	return func() redis.UniversalClient { return server.Client() }
}

// calls returns how often a real server has run a command.
func calls(rdb redis.UniversalClient, command string) (n int) {
	_, _ = fmt.Sscanf(rdb.(*redis.Client).InfoMap(context.Background(), "commandstats").Item("Commandstats", "cmdstat_"+command), "calls=%d", &n)
	return n
}

func TestWaiterLeavesWithItsOwnContext(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		gate := rig.NewGate(t)
		fleet := f.Start(t, rig.Config{Pods: 2, Handler: held(gate, 1, rig.Numbered)})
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
		var commands commandCounter
		fleet := f.Start(t, rig.Config{Connect: commands.connect})
		r := rig.NewRequest("GET", "/?b=2&a=1", "", "Accept", "text/html", "Accept-Encoding", "gzip")
		w := discard{}
		allocations := func(h http.Handler) float64 {
			return testing.AllocsPerRun(200, func() {
				clear(w)
				h.ServeHTTP(w, r)
			})
		}
		fleet.Pods[0].Handler.ServeHTTP(w, r)
		before := commands.reads()
		router := allocations(f.Mount(nil, policy{}, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})))
		rig.Equal(t, f.Name+" allocations beyond the router's", allocations(fleet.Pods[0].Handler), router)
		rig.Equal(t, "Redis reads", commands.reads(), before)
		rig.Equal(t, "the fill read Redis", before > 0, true)
		fleet.WantRuns(1)
	}
}

func TestWithoutAMemoryTierEachHitIsOneReadAndNotesAreKept(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		var commands commandCounter
		fleet := f.Start(t, rig.Config{Pods: 2, Connect: commands.connect, Options: options{MemoryBytes: -1}, Handler: func(w http.ResponseWriter, r *http.Request, run int) {
			if r.URL.Path == "/unshared" {
				w.Header().Set("Cache-Control", "no-store")
			}
			rig.Numbered(w, r, run)
		}})
		first, second := fleet.Pods[0], fleet.Pods[1]
		first.Get("/")
		before := commands.reads()
		for range 100 {
			second.Get("/").OK("run 1").Because("redis")
		}
		rig.Equal(t, "reads for 100 hits", commands.reads()-before, 100)

		first.Get("/unshared")
		second.Get("/unshared") // finds the first pod's note in Redis
		before = commands.reads()
		second.Get("/unshared").OK("run 4")
		rig.Equal(t, "reads of a key that is known to be unshared", commands.reads()-before, 0)
	})
}

type discard http.Header

func (d discard) Header() http.Header       { return http.Header(d) }
func (discard) WriteHeader(int)             {}
func (discard) Write(p []byte) (int, error) { return len(p), nil }

// commandCounter counts a client's GETs, alone or in pipelines.
type commandCounter struct {
	mu sync.Mutex
	n  int
}

func (c *commandCounter) connect() redis.UniversalClient {
	client := rig.Redis.Client()
	client.AddHook(c)
	return client
}

func (c *commandCounter) reads() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.n
}

func (c *commandCounter) count(cmds ...redis.Cmder) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, cmd := range cmds {
		if cmd.Name() == "get" {
			c.n++
		}
	}
}

func (*commandCounter) DialHook(next redis.DialHook) redis.DialHook { return next }

func (c *commandCounter) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error { c.count(cmd); return next(ctx, cmd) }
}

func (c *commandCounter) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error { c.count(cmds...); return next(ctx, cmds) }
}

func TestNoGoroutineOutlivesClose(t *testing.T) {
	for _, f := range rig.Frameworks { // not in parallel: goroutines are counted for the process
		others := goleak.IgnoreCurrent()
		fleet := f.Start(t, rig.Config{Pods: 2, Policy: policy{StaleWhileRevalidate: time.Hour}, Handler: tagged(func(w http.ResponseWriter, r *http.Request, run int) {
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
