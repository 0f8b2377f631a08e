//go:build unix

package faults

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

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
		d.recovers("killed and restarted empty", emptied)

		server.Signal(syscall.SIGSTOP)
		d.endureOffline()
		server.Signal(syscall.SIGCONT)
		d.recovers("frozen", intact)

		client := admin(t, server)
		do(t, client, "replicaof", "127.0.0.1", redistest.FreePort())
		d.endureOffline()
		do(t, client, "replicaof", "no", "one")
		d.recovers("read-only", emptied)
		d.converges()
	})
}

func TestRedisEvictsAndForgets(t *testing.T) {
	t.Parallel()
	server := rig.OwnRedis(t, "")
	d, client := startDrill(t, mixed(), rig.Config{Connect: patient(server.Addr)}), admin(t, server)
	losses := func() int { return strings.Count(d.log.String(), "emptied") }

	do(t, client, "script", "flush")
	d.recovers("scripts flushed", intact)
	do(t, client, "flushall")
	rig.Until(t, "every pod has noticed", func() bool { return losses() >= len(d.Pods) })
	d.recovers("FLUSHALL", emptied)

	do(t, client, "config", "set", "maxmemory-policy", "allkeys-random")
	do(t, client, "config", "set", "maxmemory", redistest.Info(client, "used_memory"))
	rig.Until(t, "many keys are evicted", func() bool {
		client.Set(t.Context(), fmt.Sprint("filler", d.reads.Load()), strings.Repeat("x", 10_000), 0)
		return redistest.Info(client, "evicted_keys") > 1500
	})
	do(t, client, "config", "set", "maxmemory", "0")
	rig.Must(t, d.Pods[0].Purge(within(t), "t")) // when it returns, every pod has seen the last loss
	// Random eviction takes the log, entries and locks alike, so each pod may pay for each loss.
	d.recovers("evicting", losses()-len(d.Pods))
	d.converges()
}

func TestConnectionsAreCutAndBlackHoled(t *testing.T) {
	t.Parallel()
	proxy := proxyTo(t, rig.OwnRedis(t, "").Addr)
	d := startDrill(t, mixed(), rig.Config{Connect: patient(proxy.Addr)})
	for name, mode := range map[string]redistest.Mode{"cut": redistest.Cut, "black-holed": redistest.BlackHole} {
		proxy.Set(mode)
		d.endureOffline()
		proxy.Set(redistest.Forward)
		d.recovers(name, intact)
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
		rig.Until(t, "the breaker is open", func() bool { return pod.Stats().BreakerOpen })
		for i := range 50 {
			pod.Get(fmt.Sprint("/items/", i)).Because("redis-error")
		}
		pod.Get("/").OK("run 1").Because("memory")
		rig.Equal(t, "no more than the request's call and two heartbeats timed out", pod.Stats().RedisErrors <= 3, true)
		costs(t, "frozen, with 51 cold keys", fleet.Runs(), 51)
		server.Signal(syscall.SIGCONT)
		pod.AwaitOnline()
		rig.Equal(t, "log lines: "+log.String(), strings.Count(log.String(), "\n"), 2)
	})
}

func TestAppStartsWhileRedisIsDown(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		server := rig.OwnRedis(t, "")
		server.Kill()
		var failing atomic.Bool
		fleet := f.Start(t, rig.Config{Pods: 2, Offline: true, Options: defaults, Connect: patient(server.Addr), Policy: middleware.Policy{StaleIfError: time.Hour},
			Handler: func(w http.ResponseWriter, r *http.Request, run int) {
				if failing.Load() {
					w.WriteHeader(http.StatusInternalServerError)
				}
				rig.Numbered(w, r, run)
			}})
		pod := fleet.Pods[0]
		pod.Get("/").OK("run 1").Because("redis-error")
		failing.Store(true)
		rig.Until(t, "OfflineTTL has passed", func() bool { return pod.Get("/").OK("run 1").Detail() == "stale-if-error" })
		failing.Store(false)
		rig.Must(t, server.Restart())
		pod.AwaitOnline()
		fleet.Pods[1].AwaitOnline()
		before := fleet.Runs()
		fleet.Pods[1].Get("/later").OK(fleet.Pods[1].Get("/later").Body)
		pod.Get("/later").Because("redis")
		costs(t, "started without Redis, then one cold key", fleet.Runs()-before, 1)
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
		costs(t, "lost notification", fleet.Runs()-1, 0)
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
			for i := range 600 {
				fleet.Pods[i%2].Get(fmt.Sprint("/items/", worker, "-", i))
			}
		})
	}
	all.Wait()
	fleet.WantRuns(30_000)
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
