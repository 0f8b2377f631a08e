package scenarios

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/corral/corral/internal/scenarios/rig"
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
		fleet := f.Start(t, rig.Config{Pods: 3, Policy: policy{StaleWhileRevalidate: time.Hour}, Handler: rig.Tagged(rig.Held(gate, 2, rig.Numbered))})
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
		fleet = f.Start(t, rig.Config{Pods: 4, Handler: rig.Tagged(func(w http.ResponseWriter, r *http.Request, run int) {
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

func TestVersionsKeepTheirOwnAndPurgesReachBoth(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		fleet := f.Start(t, rig.Config{Options: options{Version: "1"}, Handler: rig.Tagged(rig.Numbered)})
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
