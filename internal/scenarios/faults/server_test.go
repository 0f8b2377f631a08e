//go:build unix

package faults

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/corral/corral/internal/scenarios/redistest"
	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
)

func TestRedisRefusesThenHangsThenRejectsWrites(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		server := rig.OwnRedis(t, "")
		d := startDrill(t, f, rig.Config{Connect: patient(server.Addr)})

		server.Kill()
		d.endureOffline()
		rig.Must(t, server.Restart())
		d.recovers("killed and restarted empty")

		server.Signal(syscall.SIGSTOP)
		d.endureOffline()
		server.Signal(syscall.SIGCONT)
		d.recovers("frozen")

		client := admin(t, server)
		do(t, client, "replicaof", "127.0.0.1", redistest.FreePort())
		d.endureOffline()
		do(t, client, "replicaof", "no", "one")
		d.recovers("read-only")
		d.converges()
	})
}

func TestRedisIsFullEvictsAndForgets(t *testing.T) {
	t.Parallel()
	server := rig.OwnRedis(t, "")
	d, client := startDrill(t, mixed(), rig.Config{Connect: patient(server.Addr)}), admin(t, server)

	do(t, client, "config", "set", "maxmemory", "1")
	d.endureOffline()
	do(t, client, "config", "set", "maxmemory", "0")
	d.recovers("out of memory")

	do(t, client, "config", "set", "maxmemory-policy", "allkeys-random")
	do(t, client, "config", "set", "maxmemory", redistest.Info(client, "used_memory"))
	rig.Until(t, "many keys are evicted", func() bool {
		client.Set(t.Context(), fmt.Sprint("filler", d.reads.Load()), strings.Repeat("x", 10_000), 0)
		return redistest.Info(client, "evicted_keys") > 1500
	})
	do(t, client, "config", "set", "maxmemory", "0")
	d.recovers("evicting")

	for _, command := range [][]any{{"script", "flush"}, {"flushall"}} {
		for range 5 {
			do(t, client, command...)
			d.endure(50)
		}
		d.recovers(fmt.Sprint(command))
	}
	d.converges()
}

func TestConnectionsAreCutAndBlackHoled(t *testing.T) {
	t.Parallel()
	proxy, err := redistest.NewProxy(rig.OwnRedis(t, "").Addr)
	rig.Must(t, err)
	t.Cleanup(proxy.Close)
	d := startDrill(t, mixed(), rig.Config{Connect: patient(proxy.Addr)})
	for name, mode := range map[string]redistest.Mode{"cut": redistest.Cut, "black-holed": redistest.BlackHole} {
		proxy.Set(mode)
		d.endureOffline()
		proxy.Set(redistest.Forward)
		d.recovers(name)
	}
	d.converges()
}

func TestOutageCostsOneTimeoutAndOneLogLineEachWay(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		var log rig.Log
		server, gate := rig.OwnRedis(t, ""), rig.NewGate(t)
		fleet := f.Start(t, rig.Config{
			Connect: patient(server.Addr), Options: middleware.Options{RedisTimeout: time.Second, Logger: log.Logger()},
			Handler: func(w http.ResponseWriter, r *http.Request, run int) { gate.Pass(); rig.Numbered(w, r, run) },
		})
		pod := fleet.Pods[0]
		server.Signal(syscall.SIGSTOP)
		herd := fleet.Herd(20, "/")
		fleet.AwaitRuns(1)
		fleet.AwaitWaiting(19)
		gate.Open()
		herd.Want(200, "run 1")
		timeouts := pod.Stats().RedisErrors
		for i := range 50 {
			pod.Get(fmt.Sprint("/items/", i)).Because("redis-error")
		}
		pod.Get("/").OK("run 1").Because("memory")
		rig.Equal(t, "calls that timed out once the breaker was open", pod.Stats().RedisErrors-timeouts, 0)
		rig.Equal(t, "at most the request's and the heartbeat's calls timed out", timeouts <= 2, true)
		server.Signal(syscall.SIGCONT)
		pod.AwaitOnline()
		rig.Equal(t, "log lines: "+log.String(), strings.Count(log.String(), "\n"), 2)
	})
}

func TestAppStartsWhileRedisIsDown(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		server := rig.OwnRedis(t, "")
		server.Kill()
		fleet := f.Start(t, rig.Config{Pods: 2, Offline: true, Options: defaults, Connect: patient(server.Addr), Policy: middleware.Policy{StaleIfError: time.Hour},
			Handler: func(w http.ResponseWriter, r *http.Request, run int) {
				if r.Header.Get("Fail") != "" {
					w.WriteHeader(http.StatusInternalServerError)
				}
				rig.Numbered(w, r, run)
			}})
		pod := fleet.Pods[0]
		pod.Get("/").OK("run 1").Because("redis-error")
		rig.Until(t, "OfflineTTL has passed", func() bool { return pod.Get("/", "Fail", "yes").OK("run 1").Detail() == "stale-if-error" })
		rig.Must(t, server.Restart())
		pod.AwaitOnline()
		fleet.Pods[1].AwaitOnline()
		fleet.Pods[1].Get("/later").OK(fleet.Pods[1].Get("/later").Body)
		pod.Get("/later").Because("redis")
	})
}

func TestLostNotificationOnlyDelaysAWaiter(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		gate := rig.NewGate(t)
		fleet := f.Start(t, rig.Config{Pods: 2, Proxied: true, Options: middleware.Options{RedisTimeout: time.Second, LockTTL: time.Hour},
			Handler: func(w http.ResponseWriter, r *http.Request, run int) { gate.Pass(); rig.Numbered(w, r, run) }})
		deaf, channels := fleet.Pods[1], fleet.Options.Namespace+":{log}:all"
		fleet.Pods[0].Go(t.Context(), "/")
		fleet.AwaitRuns(1)
		waiter := deaf.Go(t.Context(), "/")
		fleet.AwaitWaiting(1)
		deaf.Proxy.BlackHoleSubscribers()
		began := time.Now()
		gate.Open()
		waiter.Wait().OK("run 1")
		t.Log("lost notification: the waiter was late by", time.Since(began).Round(time.Millisecond))
		rig.Until(t, "the pod has subscribed anew", func() bool {
			return deaf.Proxy.Subscriptions() == 2 && deaf.Client.PubSubNumSub(t.Context(), channels).Val()[channels] == 2
		})
	})
}

func TestShortLivedEntriesLeaveNothingBehind(t *testing.T) {
	server := rig.OwnRedis(t, "")
	client := admin(t, server)
	fleet := mixed().Start(t, rig.Config{Pods: 2, Connect: patient(server.Addr), Policy: middleware.Policy{TTL: time.Second},
		Handler: func(w http.ResponseWriter, r *http.Request, run int) {
			middleware.Tag(w, "all", r.URL.Path)
			rig.Numbered(w, r, run)
		}})
	baseline := redistest.Info(client, "used_memory_dataset")
	var all sync.WaitGroup
	for worker := range 50 {
		all.Go(func() {
			for i := range 2000 {
				fleet.Pods[i%2].Get(fmt.Sprint("/items/", worker, "-", i))
			}
		})
	}
	all.Wait()
	fleet.WantRuns(100_000)
	rig.Must(t, fleet.Pods[0].Purge(t.Context(), "all"))
	rig.Until(t, "only the log is left, and memory is back at its baseline", func() bool {
		return client.DBSize(t.Context()).Val() == 2 && redistest.Info(client, "used_memory_dataset") < baseline+1<<20
	})
	stats := client.Info(t.Context(), "commandstats").Val()
	rig.Equal(t, "scans", strings.Contains(stats, "cmdstat_scan") || strings.Contains(stats, "cmdstat_keys"), false)
	for _, key := range client.Keys(t.Context(), "*").Val() {
		rig.Equal(t, key+" expires", client.PTTL(t.Context(), key).Val() > 0, true)
	}
}

func TestEveryKeyExpires(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		gate := rig.NewGate(t)
		fleet := f.Start(t, rig.Config{Pods: 2, Handler: func(w http.ResponseWriter, r *http.Request, run int) {
			switch w.Header().Set("Vary", "Theme"); r.URL.Path {
			case "/held":
				gate.Pass()
			case "/failing":
				w.WriteHeader(http.StatusInternalServerError)
			}
			rig.Numbered(w, r, run)
		}})
		client := fleet.Pods[0].Client
		rig.Must(t, fleet.Pods[0].Purge(t.Context(), "t"))
		fleet.Pods[0].Get("/")
		fleet.Pods[0].Get("/failing")
		fleet.Herd(2, "/held")
		var keys []string
		rig.Until(t, "there are a log, its records, a signpost, a variant, a note, a lock and its waiters", func() bool {
			keys = client.Keys(t.Context(), fleet.Options.Namespace+":*").Val()
			return len(keys) == 7
		})
		for _, key := range keys {
			rig.Equal(t, key+" is endless", client.PTTL(t.Context(), key).Val() == -1, false)
		}
	})
}

func TestUnfitClientsAreRefusedByName(t *testing.T) {
	t.Parallel()
	address := rig.Redis.Addr
	for name, client := range map[string]redis.UniversalClient{
		"*redis.Ring":    redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"a": address}}),
		"RouteByLatency": redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{address}, RouteByLatency: true}),
		"client-side":    redis.NewClient(&redis.Options{Addr: address, ClientSideCacheConfig: &redis.ClientSideCacheConfig{}}),
	} {
		if _, err := middleware.New(client, middleware.Options{}); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: got %v", name, err)
		}
		rig.Must(t, client.Close())
	}
	var none *redis.Client
	cache, err := middleware.New(none, middleware.Options{})
	rig.Must(t, err)
	rig.Equal(t, "a nil *redis.Client is a client", cache.Stats().HasRedis, false)
	rig.Must(t, cache.Close())
}
