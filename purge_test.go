package corral_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/corral/corral/internal/redistest"
	"github.com/corral/corral/internal/rig"
	"github.com/corral/corral/middleware"
)

// database is a value that a test writes and its handler reads.
type database struct{ atomic.Int64 }

// read answers with the value, under the tags in the query.
func (db *database) read(w http.ResponseWriter, r *http.Request, _ int) {
	fmt.Fprint(w, "value ", db.Load())
	middleware.Tag(w, r.URL.Query()["tag"]...) // after the body: tags are known only at the end
}

func TestPurgeReachesEveryPodVariantAndPartition(t *testing.T) {
	for name, purge := range map[string]func(*middleware.Cache) error{
		"Purge": func(c *middleware.Cache) error { return c.Purge(context.Background(), "item") },
		"PurgePath": func(c *middleware.Cache) error {
			return c.PurgePath(context.Background(), "/items/a b", "https://x.example/list?any")
		},
		"PurgeAll": func(c *middleware.Cache) error { return c.PurgeAll(context.Background()) },
	} {
		t.Run(name, func(t *testing.T) {
			rig.Each(t, func(t *testing.T, f rig.Framework) {
				var db database
				fleet := f.Start(t, rig.Config{
					Pods: 3, Policy: policy{StaleWhileRevalidate: time.Hour, Partition: func(r *http.Request) string { return r.Header.Get("Team") }},
					Handler: func(w http.ResponseWriter, r *http.Request, run int) {
						w.Header().Set("Vary", "Accept-Language")
						db.read(w, r, run)
					},
				})
				readAll := func(want string) {
					for _, target := range []string{"/items/a%20b?tag=item", "/list?tag=item&page=1", "/list?tag=item&page=2"} {
						fleet.Herd(3, target, "Team", "red", "Accept-Language", "en").Want(200, want)
						fleet.Herd(3, target, "Team", "red", "Accept-Language", "de").Want(200, want)
						fleet.Herd(3, target, "Team", "blue", "Host", "other.example").Want(200, want)
					}
				}
				readAll("value 0")
				db.Add(1)
				// From a process that serves no HTTP, and has only just started.
				client := rig.Redis.Client()
				purger, err := middleware.New(client, fleet.Options)
				rig.Must(t, err)
				rig.Must(t, errors.Join(purge(purger), purger.Close(), client.Close()))
				fleet.Add() // reads the purge from the log
				fleet.Pods[0], fleet.Pods[3] = fleet.Pods[3], fleet.Pods[0]
				readAll("value 1")
				fleet.WantRuns(18)
			})
		})
	}
}

func TestExpireMakesStaleWithOneRefresh(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		gate := rig.NewGate(t)
		fleet := f.Start(t, rig.Config{Pods: 3, Policy: policy{StaleWhileRevalidate: time.Hour}, Handler: tagged(held(gate, 2, rig.Numbered))})
		fleet.Herd(3, "/").Want(200, "run 1")
		rig.Must(t, fleet.Pods[0].Expire(t.Context(), "t"))
		fleet.Add()
		for _, reply := range fleet.Herd(12, "/").Wait() {
			reply.OK("run 1").Because("stale-while-revalidate")
		}
		gate.Open()
		for _, pod := range fleet.Pods {
			pod.AwaitBody("/", "run 2")
		}
		fleet.WantRuns(2)
	})
}

func TestFillInFlightCannotBringTheOldValueBack(t *testing.T) {
	for name, purge := range map[string]func(*rig.Pod) error{
		"tag":    func(p *rig.Pod) error { return p.Purge(context.Background(), "t") },
		"expire": func(p *rig.Pod) error { return p.Expire(context.Background(), "t") },
		"path":   func(p *rig.Pod) error { return p.PurgePath(context.Background(), "/") },
		"write":  func(p *rig.Pod) error { return p.Do("PUT", "/", "").Err },
	} {
		for _, mode := range []string{"fill", "refresh", "no Redis"} {
			if name == "expire" && mode == "refresh" {
				continue // a stale copy is then the right answer
			}
			t.Run(name+"/"+mode, func(t *testing.T) {
				rig.Each(t, func(t *testing.T, f rig.Framework) {
					var db database
					gate, hasRead := rig.NewGate(t), make(chan struct{})
					c, pausing := rig.Config{Pods: 2}, 1
					switch mode {
					case "refresh":
						c.Policy.StaleWhileRevalidate, pausing = time.Hour, 2
					case "no Redis":
						c.Pods, c.Connect = 1, rig.NoRedis
					}
					c.Handler = func(w http.ResponseWriter, _ *http.Request, run int) {
						if fmt.Fprint(w, "value ", db.Load()); run == pausing {
							close(hasRead)
							gate.Pass()
						}
						middleware.Tag(w, "t")
					}
					fleet := f.Start(t, c)
					if mode == "refresh" {
						fleet.Pods[0].Get("/")
						rig.Must(t, fleet.Pods[0].Expire(t.Context(), "t"))
					}
					a := fleet.Pods[0].Go(t.Context(), "/")
					rig.Receive(t, "the read", hasRead)
					db.Add(1)
					rig.Must(t, purge(fleet.Pods[c.Pods-1]))
					b := fleet.Herd(4, "/")
					fleet.AwaitWaiting(4)
					gate.Open()
					a.Wait().OK("value 0")
					b.Want(200, "value 1")
					fleet.Herd(2, "/").Want(200, "value 1")
				})
			})
		}
	}
}

func TestConstantlyPurgedKeyStillAnswers(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		var fleet *rig.Fleet
		fleet = f.Start(t, rig.Config{Pods: 4, Handler: tagged(func(w http.ResponseWriter, r *http.Request, run int) {
			_ = fleet.Pods[run%4].Purge(context.Background(), "t") // no run escapes a purge
			text("answer")(w, r, run)
		})})
		for range 5 {
			fleet.Herd(40, "/").Want(200, "answer")
		}
		rig.Equal(t, "entries stored", len(fleet.Pods[0].Stored("/")), 0)
	})
}

func TestPurgeTakesOnlyItsOwn(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		var db database
		fleet, neighbour := f.Start(t, rig.Config{Handler: db.read}), f.Start(t, rig.Config{Handler: db.read}).Pods[0]
		pod, foreign := fleet.Pods[0], fleet.Options.Namespace+":foreign"
		rig.Must(t, pod.Client.Set(t.Context(), foreign, "kept", time.Minute).Err())
		tags := map[string]string{"items": "items", "items/1": "items/1", "Items": "Items", "*": "*", "/": "/", "": "", "é\r\n\"{ ,": "%C3%A9%0D%0A%22%7B+,"}
		neighbour.Get("/?tag=items")
		for purged := range tags {
			for _, escaped := range tags {
				pod.Get("/?tag=" + escaped)
			}
			rig.Must(t, pod.Purge(t.Context(), purged))
			for tag, escaped := range tags {
				rig.Equal(t, fmt.Sprintf("%q after a purge of %q is a hit", tag, purged), pod.Get("/?tag="+escaped).Detail() == "memory", tag != purged)
			}
		}
		rig.Must(t, pod.PurgeAll(t.Context()))
		pod.Get("/?tag=items").Because("purged")
		neighbour.Get("/?tag=items").Because("memory")
		rig.Equal(t, "the foreign key", pod.Client.Get(t.Context(), foreign).Val(), "kept")
		rig.Equal(t, "a bad path", errors.Is(pod.PurgePath(t.Context(), "items"), middleware.ErrBadPath), true)
	})
}

func TestWritesPurge(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		handler := func(w http.ResponseWriter, r *http.Request, run int) {
			switch {
			case r.Method == "GET":
				with(200, "Cache-Groups", `"`+r.URL.Path[1:]+`"`)(w, r, run)
			case r.Header.Get("Fail") != "":
				w.WriteHeader(http.StatusConflict)
			default:
				w.Header().Set("Location", "location")
				w.Header().Add("Content-Location", "http://"+rig.Host+"/content")
				w.Header().Add("Content-Location", "http://other.example/foreign")
				w.Header().Set("Cache-Group-Invalidation", `"group", "else"`)
				w.WriteHeader(http.StatusNoContent)
			}
		}
		check := func(fleet *rig.Fleet, write func(*rig.Pod), want string) {
			t.Helper()
			paths := []string{"/path", "/path?q", "/location", "/content", "/group", "/foreign"}
			for _, path := range paths {
				fleet.Pods[1].Get(path)
			}
			write(fleet.Pods[0])
			var purged []string
			for _, path := range paths {
				if fleet.Pods[1].Get(path).Detail() != "memory" {
					purged = append(purged, path)
				}
			}
			rig.Equal(t, "purged", strings.Join(purged, " "), want)
		}
		fleet, all := f.Start(t, rig.Config{Pods: 2, Handler: handler}), "/path /path?q /location /content /group"
		check(fleet, func(p *rig.Pod) { p.Do("POST", "/path", "x").Want(204, "").Because("write") }, all)
		check(fleet, func(p *rig.Pod) { p.Do("DELETE", "/path", "", "Authorization", "a") }, all)
		check(fleet, func(p *rig.Pod) { p.Do("PUT", "/path", "", "Fail", "yes").Want(409, "") }, "")
		check(fleet, func(p *rig.Pod) { p.Do("OPTIONS", "/path", "").Because("method") }, "")
		fleet = f.Start(t, rig.Config{Pods: 2, Handler: handler, Policy: policy{NoWritePurge: true}})
		check(fleet, func(p *rig.Pod) { p.Do("POST", "/path", "x") }, "")
	})
}

// watcher calls a function when the first byte of a response would leave.
type watcher struct {
	discard
	sent func()
}

func (w watcher) WriteHeader(int) { w.sent() }

func TestWritePurgesBeforeItsResponseAndAfterItsHandler(t *testing.T) {
	for _, flushes := range []bool{false, true} {
		t.Run(fmt.Sprint("flushes ", flushes), func(t *testing.T) {
			rig.Each(t, func(t *testing.T, f rig.Framework) {
				var db database
				fleet := f.Start(t, rig.Config{Pods: 2, Handler: func(w http.ResponseWriter, r *http.Request, run int) {
					if r.Method == "GET" {
						db.read(w, r, run)
						return
					}
					defer db.Add(1) // a commit that comes after the answer
					db.Add(1)
					if text("done")(w, r, run); flushes {
						w.(http.Flusher).Flush()
					}
				}})
				reader, seen := fleet.Pods[1], ""
				reader.Get("/").OK("value 0")
				fleet.Pods[0].Handler.ServeHTTP(watcher{discard{}, func() { seen = reader.Get("/").Body }}, rig.NewRequest("PUT", "/", ""))
				rig.Equal(t, "as the response left", seen, map[bool]string{false: "value 2", true: "value 1"}[flushes])
				reader.Get("/").OK("value 2")
			})
		})
	}
}

func TestTagLimits(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		fleet := f.Start(t, rig.Config{Pods: 2, Handler: func(w http.ResponseWriter, r *http.Request, run int) {
			var count, size int
			_, _ = fmt.Sscanf(r.URL.Path, "/%d/%d", &count, &size)
			for i := range count {
				middleware.Tag(w, fmt.Sprintf("%0*d", size, i), "again")
			}
			if r.URL.Path == "/groups" {
				w.Header().Set("Cache-Groups", `"unclosed`)
			}
			rig.Numbered(w, r, run)
		}})
		pod := fleet.Pods[0]
		pod.Get("/1000/4").OK("run 1")
		fleet.Pods[1].Get("/1000/4").OK("run 1")
		many := make([]string, 3000)
		for i := range many {
			many[i] = fmt.Sprintf("%04d", 999+i)
		}
		rig.Must(t, pod.Purge(t.Context(), many...))
		fleet.Pods[1].Get("/1000/4").OK("run 2")
		pod.Get("/10000/1").OK("run 3").Because("tag-limit")
		pod.Get("/1/1025").OK("run 4").Because("tag-limit")
		pod.Get("/groups").OK("run 5").Because("bad-cache-groups")
	})
}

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
		fleet := f.Start(t, rig.Config{Pods: 2, Proxied: true, Options: options{OfflineTTL: time.Second}, Handler: held(gate, 1, rig.Numbered)})
		cut := fleet.Pods[0]
		cut.Go(t.Context(), "/")
		fleet.AwaitRuns(1)
		cut.Proxy.Set(redistest.Cut)
		rig.Must(t, fleet.Pods[1].PurgeAll(t.Context()))
		after := cut.Go(t.Context(), "/")
		fleet.AwaitWaiting(1)
		cut.Proxy.Set(redistest.Forward)
		cut.AwaitOnline()
		gate.Open()
		after.Wait().OK("run 2")
	})
}

func TestBacklogIsBounded(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		fleet := f.Start(t, rig.Config{Pods: 2, Proxied: true, Handler: tagged(rig.Numbered)})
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

func TestVersionsKeepTheirOwnAndPurgesReachBoth(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		fleet := f.Start(t, rig.Config{Options: options{Version: "1"}, Handler: tagged(rig.Numbered)})
		fleet.Options.Version = "2"
		one, two := fleet.Pods[0], fleet.Add()
		for range 2 {
			one.Get("/").OK("run 1")
			two.Get("/").OK("run 2")
		}
		rig.Must(t, two.Purge(t.Context(), "t"))
		one.Get("/").OK("run 3")
		two.Get("/").OK("run 4")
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
