//go:build unix

package faults

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/corral/corral/internal/scenarios/redistest"
	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
)

// restricted starts a server whose user "corral" has the rights, and returns a Config.Connect for that user.
func restricted(t *testing.T, rights string) (*redistest.Server, func() redis.UniversalClient) {
	server := rig.OwnRedis(t, "user corral on >secret ~* "+rights)
	return server, func() redis.UniversalClient {
		return redis.NewClient(&redis.Options{Addr: server.Addr, Username: "corral", Password: "secret"})
	}
}

func TestRestoredSnapshotBringsBackNothingPurged(t *testing.T) {
	for name, c := range map[string]struct {
		rights  string
		granted bool
		cause   string
	}{
		"with INFO":          {rights: "&* +@all", cause: "has restarted"},
		"without INFO":       {rights: "&* +@all -info", cause: "forgotten its scripts"},
		"INFO granted later": {rights: "&* +@all -info", granted: true, cause: "kept without INFO"},
	} {
		t.Run(name, func(t *testing.T) {
			rig.Each(t, func(t *testing.T, f rig.Framework) {
				server, connect := restricted(t, c.rights)
				client := admin(t, server)
				fleet := f.Start(t, rig.Config{Connect: connect})
				fleet.Pods[0].Get("/").OK("run 1")
				do(t, client, "save")
				rig.Must(t, fleet.Pods[0].PurgePath(t.Context(), "/"))
				fleet.Stop()
				server.Kill()
				rig.Must(t, server.Restart())
				if c.granted {
					do(t, client, "acl", "setuser", "corral", "+info")
				}
				var log rig.Log
				fleet.Options.Logger = log.Logger()
				fleet.Add().Get("/").OK("run 2")
				fleet.Add().Get("/").OK("run 2")
				rig.Equal(t, "lines with the cause in "+log.String(), strings.Count(log.String(), c.cause), 1)
				costs(t, "snapshot restored, "+name, fleet.Runs()-1, 1)
			})
		})
	}
}

// Each of these servers lacks something. Herds must still run once, and purges must hold.
func TestRedisThatLacksACommand(t *testing.T) {
	for name, c := range map[string]struct{ rights, mend string }{
		"INFO":      {"&* +@all -@dangerous", "+info"},
		"TIME":      {"&* +@all -time", ""},
		"channels":  {"resetchannels +@all", "+publish +subscribe"},
		"PUBLISH":   {"&* +@all -publish", "+publish"},
		"SUBSCRIBE": {"&* +@all -subscribe", "+subscribe"},
		"GETRANGE":  {"&* +@all -getrange -strlen", "getrange"},
	} {
		t.Run(name, func(t *testing.T) {
			rig.Each(t, func(t *testing.T, f rig.Framework) {
				var log rig.Log
				server, connect := restricted(t, c.rights)
				client, gate := admin(t, server), rig.NewGate(t)
				fleet := f.Start(t, rig.Config{Connect: connect, Handler: rig.Held(gate, 1, rig.Numbered),
					Options: middleware.Options{OfflineTTL: defaults.OfflineTTL}})
				fleet.Options.Logger = log.Logger()
				pod := fleet.Add()
				herd := fleet.Herd(10, "/")
				fleet.AwaitWaiting(9)
				gate.Open()
				herd.Want(200, "run 1")
				rig.Must(t, fleet.Pods[0].PurgePath(within(t), "/"))
				pod.Get("/").OK("run 2")
				fleet.Pods[0].Get("/").OK("run 2")
				rig.Equal(t, "records", client.XLen(t.Context(), fleet.Options.Namespace+":{log}:records").Val(), 1)
				if c.mend == "" {
					rig.Equal(t, "the log", log.String(), "")
				} else {
					saysOnce(t, pod, &log, c.mend)
				}
				costs(t, "no "+name, fleet.Runs()-2, 0)
			})
		})
	}
}

func TestRefusedSubscriptionIsTriedSeldomAndTakenUpWhenGranted(t *testing.T) {
	t.Parallel()
	server := rig.OwnRedis(t, "user default on nopass ~* resetchannels +@all")
	client, proxy := admin(t, server), proxyTo(t, server.Addr)
	began := time.Now()
	fleet := mixed().Start(t, rig.Config{Connect: patient(proxy.Addr)})
	rig.Until(t, "three heartbeats have passed", func() bool { return rig.CommandCalls(client, "time") > 3 })
	if attempts, took := proxy.Subscriptions(), time.Since(began); attempts > 4+int64(took/time.Second) {
		t.Errorf("%d attempts to subscribe in %v", attempts, took)
	}
	do(t, client, "acl", "setuser", "default", "&*")
	channel := fleet.Options.Namespace + ":{log}:all"
	rig.Until(t, "the pod has subscribed", func() bool { return client.PubSubNumSub(t.Context(), channel).Val()[channel] == 1 })
	rig.Until(t, "the problem is gone", func() bool { return len(fleet.Pods[0].Stats().RedisProblems) == 0 })
}

func TestFullRedisStillTakesPurgesAndHeartbeats(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		var log rig.Log
		server := rig.OwnRedis(t, "")
		client := admin(t, server)
		fleet := f.Start(t, rig.Config{Connect: patient(server.Addr), Options: middleware.Options{Logger: log.Logger()},
			Handler: func(w http.ResponseWriter, r *http.Request, run int) {
				if echo(w, r, run); r.URL.Path == "/unique" {
					w.Write(make([]byte, 20_000))
				}
			}})
		pod := fleet.Pods[0]
		readAll(t, 20, pod)
		do(t, client, "config", "set", "maxmemory", redistest.Info(client, "used_memory")+200_000)
		for i := range 50 {
			pod.Get(fmt.Sprint("/unique?", i))
		}
		do(t, client, "config", "set", "maxmemory", "1") // so that no buffer that shrinks makes room
		for i := range 150 {
			rig.Must(t, pod.Purge(within(t), fmt.Sprint(i)))
		}
		pod.Get("/unique?last")
		saysOnce(t, pod, &log, "maxmemory")
		readAll(t, 20, pod, fleet.Add())
		costs(t, "Redis full", fleet.Runs()-71, 0)
	})
}

func TestEvictionSparesThePurgeRecords(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		server := rig.OwnRedis(t, "maxmemory-policy allkeys-lru\nmaxmemory-samples 64")
		client := admin(t, server)
		fleet := f.Start(t, rig.Config{Connect: patient(server.Addr), Handler: echo})
		readAll(t, 5, fleet.Pods...)
		entries := client.Keys(t.Context(), "*:{????????????????????????}").Val()
		rig.Must(t, fleet.Pods[0].Purge(t.Context(), "other"))
		age := func(key string, d time.Duration) {
			rig.Until(t, key+" is idle", func() bool { return client.ObjectIdleTime(t.Context(), key).Val() >= d })
		}
		do(t, client, "set", "since the purge", "")
		age("since the purge", time.Second)
		for i := range 40 {
			do(t, client, "set", fmt.Sprint("filler", i), make([]byte, 100_000))
		}
		age("filler39", 3*time.Second)
		rig.Must(t, client.Touch(t.Context(), entries...).Err())
		do(t, client, "config", "set", "maxmemory", redistest.Info(client, "used_memory")-2_000_000)
		rig.Until(t, "keys are evicted", func() bool { return redistest.Info(client, "evicted_keys") >= 10 })
		readAll(t, 5, fleet.Add())
		costs(t, "LRU eviction", fleet.Runs()-5, 0)
	})
}

func TestFirstReleaseAndThisOneKeepEachOthersEpoch(t *testing.T) {
	source, err := os.ReadFile("testdata/first-heartbeat.lua")
	rig.Must(t, err)
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		server := rig.OwnRedis(t, quickSync)
		client := admin(t, server)
		beatAsFirstRelease := func(newEpoch string) (epoch string) {
			reply, err := client.Eval(t.Context(), string(source), []string{"corral:{log}", "corral:{log}:records"},
				"corral:{log}:all", newEpoch, 0, 0, 60_000, "first", 1, 1).StringSlice()
			rig.Must(t, err)
			return reply[0]
		}
		beatAsFirstRelease("7")
		fleet := f.Start(t, rig.Config{Connect: patient(server.Addr), Handler: echo, Options: middleware.Options{Namespace: "corral"}})
		readAll(t, 5, fleet.Pods...)
		rig.Equal(t, "the epoch that the first release began", beatAsFirstRelease("8"), "7")

		awaitSync(t, admin(t, rig.OwnRedis(t, "replicaof "+spaced(server.Addr))))
		readAll(t, 5, fleet.Add())
		rig.Equal(t, "the epoch after a first replica", beatAsFirstRelease("9"), "7")
		costs(t, "beside the first release", fleet.Runs()-5, 0)

		do(t, client, "flushall")
		fleet.Add()
		rig.Equal(t, "the first release ended this one's epoch", beatAsFirstRelease("10") == "10", false)
	})
}
