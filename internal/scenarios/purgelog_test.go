package scenarios

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/corral/corral/internal/scenarios/redistest"
	"github.com/corral/corral/internal/scenarios/rig"
)

func TestFullLogVoidsOldRedisEntriesAndSparesMemory(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		var db database
		fleet := f.Start(t, rig.Config{Pods: 2, Options: options{PurgeLogSize: 10}, Handler: db.read})
		pod := fleet.Pods[0]
		for _, target := range []string{"/kept", "/other", "/?tag=purged"} {
			pod.Get(target)
		}
		rig.Must(t, pod.Purge(t.Context(), "purged"))
		for i := range 100 {
			rig.Must(t, pod.Purge(t.Context(), fmt.Sprint(i)))
		}
		db.Add(1)
		pod.Get("/kept").OK("value 0").Because("memory")
		pod.Get("/?tag=purged").OK("value 1")
		fleet.Pods[1].Get("/kept").OK("value 1").Because("older-than-purge-log")
		fleet.Add().Get("/other").OK("value 1").Because("older-than-purge-log")
		rig.Equal(t, "records", pod.Client.XLen(t.Context(), fleet.Options.Namespace+":{log}:records").Val(), 10)
	})
}

func TestLostLogMeansMissesNeverOldValues(t *testing.T) {
	for name, lose := range map[string]func(redis.UniversalClient, string) error{
		"state": func(c redis.UniversalClient, log string) error { return c.Del(context.Background(), log).Err() },
		"records": func(c redis.UniversalClient, log string) error {
			return c.Del(context.Background(), log+":records").Err()
		},
		"wrong types": func(c redis.UniversalClient, log string) error {
			return c.MSet(context.Background(), log, "x", log+":records", "x").Err()
		},
		"records of a wrong type": func(c redis.UniversalClient, log string) error {
			return c.Set(context.Background(), log+":records", "x", 0).Err()
		},
	} {
		t.Run(name, func(t *testing.T) {
			rig.Each(t, func(t *testing.T, f rig.Framework) {
				var db database
				fleet := f.Start(t, rig.Config{Pods: 2, Options: options{OfflineTTL: 2 * time.Second}, Handler: db.read})
				pod := fleet.Pods[0]
				pod.Get("/?tag=a")
				fleet.Pods[1].Get("/?tag=b")
				db.Add(1)
				rig.Must(t, pod.Purge(t.Context(), "a"))
				rig.Must(t, lose(pod.Client, fleet.Options.Namespace+":{log}"))
				rig.Must(t, pod.Purge(t.Context(), "b"))
				fleet.Pods[1].Get("/?tag=b").OK("value 1")
				fleet.Add().Get("/?tag=a").OK("value 1")
			})
		})
	}
}

func TestPodThatLostRedisDoesNotServeWhatWasPurgedMeanwhile(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		var db database
		fleet := f.Start(t, rig.Config{Pods: 2, Proxied: true, Options: options{OfflineTTL: time.Second}, Handler: db.read})
		cut, connected := fleet.Pods[0], fleet.Pods[1]
		for _, target := range []string{"/1?tag=a", "/2?tag=a", "/?tag=b"} {
			fleet.Herd(2, target).Want(200, "value 0")
		}
		cut.Proxy.Set(redistest.Cut)
		db.Add(1)
		rig.Must(t, connected.Purge(t.Context(), "a")) // waits the silent pod out
		cut.Get("/1?tag=a").OK("value 1").Because("redis-error")

		if err := cut.Purge(t.Context(), "b"); err == nil || !strings.Contains(err.Error(), "this instance only") {
			t.Errorf("a purge without Redis returned %v", err)
		}
		cut.Get("/?tag=b").OK("value 1")
		rig.Equal(t, "a write's status", cut.Do("PUT", "/", "").Status, 200)
		cut.Proxy.Set(redistest.Forward)
		cut.AwaitOnline()
		cut.Get("/2?tag=a").OK("value 1")
		connected.AwaitBody("/?tag=b", "value 1") // the backlog
	})
}

func TestRunFromBeforeAPurgeIsNotSharedAfterAReconnect(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		gate := rig.NewGate(t)
		fleet := f.Start(t, rig.Config{Pods: 2, Proxied: true, Options: options{OfflineTTL: time.Second}, Handler: rig.Held(gate, 1, rig.Numbered)})
		cut := fleet.Pods[0]
		cut.Go(t.Context(), "/")
		fleet.AwaitRuns(1)
		cut.Proxy.Set(redistest.Cut)
		rig.Must(t, fleet.Pods[1].PurgeAll(t.Context()))
		after := cut.Go(t.Context(), "/")
		fleet.AwaitRuns(2) // it could never share the first, so it does not wait for it
		cut.Proxy.Set(redistest.Forward)
		cut.AwaitOnline()
		gate.Open()
		after.Wait().OK("run 2")
	})
}

func TestBacklogIsBounded(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		fleet := f.Start(t, rig.Config{Pods: 2, Proxied: true, Options: options{PurgeLogSize: 10_000}, Handler: rig.Tagged(rig.Numbered)})
		cut := fleet.Pods[0]
		fleet.Pods[1].Get("/").OK("run 1")
		cut.Proxy.Set(redistest.Cut)
		tags := make([]string, 30_000)
		for i := range tags {
			tags[i] = fmt.Sprint(i)
		}
		rig.Equal(t, "the purge fails", cut.Purge(t.Context(), append(tags, "t")...) != nil, true)
		rig.Equal(t, "the backlog is small", cut.Stats().PurgeBacklog <= 1, true)
		cut.Proxy.Set(redistest.Forward)
		fleet.Pods[1].AwaitBody("/", "run 2")
	})
}

// OfflineTTL is longer than the test's patience here, so a purge that waited it out would fail.
func TestClosedInstanceDelaysNoPurgeAndASilentOneDoes(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		fleet := f.Start(t, rig.Config{Pods: 3, Proxied: true})
		rig.Must(t, fleet.Pods[1].Close())
		ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
		defer cancel()
		rig.Must(t, fleet.Pods[0].PurgeAll(ctx))

		fleet.Pods[2].Proxy.BlackHoleSubscribers()
		rig.Must(t, fleet.Pods[0].PurgeAll(ctx)) // confirmed by way of the heartbeat

		fleet.Pods[2].Proxy.Set(redistest.Cut)
		ctx, cancel = context.WithTimeout(t.Context(), 500*time.Millisecond)
		defer cancel()
		rig.Equal(t, "the purge is unconfirmed", errors.Is(fleet.Pods[0].PurgeAll(ctx), context.DeadlineExceeded), true)
	})
}

func TestUnreadableValueIsAMissAndIsReplaced(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		fleet := f.Start(t, rig.Config{Options: options{MemoryBytes: -1}})
		pod, ctx := fleet.Pods[0], t.Context()
		entries := func() []string {
			return pod.Client.Keys(ctx, fleet.Options.Namespace+":{????????????????????????}").Val()
		}
		pod.Get("/other")
		another := pod.Client.Get(ctx, entries()[0]).Val()
		pod.Client.Del(ctx, entries()...)
		pod.Get("/")
		key := entries()[0]
		good := pod.Client.Get(ctx, key).Val()
		for i, spoil := range []func(){
			func() { pod.Client.Set(ctx, key, good[:len(good)-1], 0) },
			func() { pod.Client.Set(ctx, key, strings.Replace(good, "run", "ran", 1), 0) },
			func() { pod.Client.Set(ctx, key, another, 0) },
			func() { pod.Client.Set(ctx, key, `{"json":true}`, 0) },
			func() {
				pod.Client.Del(ctx, key)
				for _, suffix := range []string{"", ":lock", ":note", ":waiters"} {
					pod.Client.LPush(ctx, key+suffix, "a list")
				}
			},
		} {
			spoil()
			pod.Get("/").OK(fmt.Sprint("run ", i+3)).Because("unreadable")
			pod.Get("/").OK(fmt.Sprint("run ", i+3)).Because("redis")
		}
	})
}

func TestExpiryHeardLateSparesTheResponseMadeAfterIt(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		fleet, gate := f.Start(t, rig.Config{Pods: 2, Proxied: true, Handler: rig.Tagged(rig.Numbered)}), rig.NewGate(t)
		prompt, late := fleet.Pods[0], fleet.Pods[1]
		prompt.Get("/").OK("run 1")
		late.Proxy.HoldSubscribers(gate.Opened)
		expired := make(chan error, 1)
		go func() { expired <- prompt.Expire(t.Context(), "t") }()
		prompt.AwaitBody("/", "run 2")
		late.Get("/").OK("run 2")
		gate.Open()
		rig.Must(t, rig.Receive(t, "Expire", expired))
		late.Get("/").OK("run 2")
	})
}

func TestBacklogWithinPurgeLogSizeSparesOtherEntries(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		var db database
		fleet := f.Start(t, rig.Config{Pods: 2, Proxied: true, Handler: db.read})
		cut, connected := fleet.Pods[0], fleet.Pods[1]
		connected.Get("/kept")
		connected.Get("/?tag=7")
		db.Add(1)
		cut.Proxy.Set(redistest.Cut)
		tags := make([]string, 20_000)
		for i := range tags {
			tags[i] = fmt.Sprint(i)
		}
		rig.Equal(t, "the purge fails", cut.Purge(t.Context(), tags...) != nil, true)
		cut.Proxy.Set(redistest.Forward)
		connected.AwaitBody("/?tag=7", "value 1")
		rig.Until(t, "the backlog is delivered", func() bool { return cut.Stats().PurgeBacklog == 0 })
		connected.Get("/kept").OK("value 0")
		fleet.Add().Get("/kept").OK("value 0")
	})
}

func TestWhatEmptiesTheCacheIsLoggedWithItsCause(t *testing.T) {
	for cause, empty := range map[string]func(t *testing.T, fleet *rig.Fleet, log string){
		"PurgeAll was called": func(t *testing.T, fleet *rig.Fleet, _ string) { rig.Must(t, fleet.Pods[0].PurgeAll(t.Context())) },
		"log was gone":        func(t *testing.T, fleet *rig.Fleet, log string) { fleet.Pods[0].Client.Del(t.Context(), log) },
		"gone back": func(t *testing.T, fleet *rig.Fleet, log string) {
			fleet.Pods[0].Client.HSet(t.Context(), log, "seq", 0)
		},
		"records are gone": func(t *testing.T, fleet *rig.Fleet, log string) {
			fleet.Pods[0].Client.Del(t.Context(), log+":records")
			fleet.Add()
		},
		"more than PurgeLogSize": func(t *testing.T, fleet *rig.Fleet, _ string) {
			fleet.Pods[0].Proxy.Set(redistest.Cut)
			rig.Equal(t, "the purge fails", fleet.Pods[0].Purge(t.Context(), "a", "b", "c") != nil, true)
		},
	} {
		t.Run(cause, func(t *testing.T) {
			rig.Each(t, func(t *testing.T, f rig.Framework) {
				var log rig.Log
				fleet := f.Start(t, rig.Config{Proxied: true, Options: options{Logger: log.Logger(), PurgeLogSize: 2}})
				rig.Must(t, fleet.Pods[0].Purge(t.Context(), "t"))
				rig.Equal(t, "the log at first", log.String(), "")
				empty(t, fleet, fleet.Options.Namespace+":{log}")
				rig.Until(t, "the cause is logged", func() bool { return strings.Contains(log.String(), cause) })
			})
		})
	}
}
