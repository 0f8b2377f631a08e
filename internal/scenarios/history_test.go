package scenarios

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
	"github.com/corral/corral/values"
)

var historyLength = flag.Int("history", 10_000, "operations in the history test, for each framework")

// TestNoReadIsOlderThanAPurgeThatReturned checks each read as it happens: a
// key's value only grows, so a read must not be below the value that was
// written before the last purge to have returned when the read began.
func TestNoReadIsOlderThanAPurgeThatReturned(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		const keys, workers = 6, 16
		history := rig.NewHistory(keys, 0)
		var hits, violations atomic.Int64
		fleet := f.Start(t, rig.Config{
			Pods: 3, Options: options{PurgeLogSize: 50}, Policy: policy{TTL: 50 * time.Millisecond, StaleWhileRevalidate: time.Hour},
			Handler: func(w http.ResponseWriter, r *http.Request, run int) {
				key, _ := strconv.Atoi(r.PathValue("id"))
				if r.Method != http.MethodGet {
					return
				}
				fmt.Fprint(w, history.Body(key))
				for range run % 8 { // lets purges fall inside the run
					runtime.Gosched()
				}
				middleware.Tag(w, fmt.Sprint("key ", key))
			},
		})
		fleet.Options.MemoryBytes = -1
		fleet.Add()

		var all sync.WaitGroup
		for worker := range workers {
			random := rand.New(rand.NewPCG(2027, uint64(worker)))
			all.Go(func() {
				for range *historyLength / workers {
					key, pod := random.IntN(keys), fleet.Pods[random.IntN(4)]
					path := fmt.Sprint("/items/", key)
					if choice := random.IntN(100); choice < 10 {
						history.Write(key, func() error {
							err := purgeSomehow(t, pod, choice, key, path)
							rig.Equal(t, "a purge's error", err, nil)
							return err
						})
						continue
					}
					began := time.Now()
					reply := pod.Get(path)
					if err := history.Check(key, began, reply.Body); err != nil && violations.Add(1) <= 3 {
						t.Error(reply.Detail(), ": ", err)
					}
					if reply.Detail() == "memory" || reply.Detail() == "redis" {
						hits.Add(1)
					}
				}
			})
		}
		all.Wait()
		t.Logf("%d operations: %d hits, %d runs, %d violations", *historyLength, hits.Load(), fleet.Runs(), violations.Load())
		rig.Equal(t, "the cache was in use", hits.Load() > 0, true)
	})
}

func purgeSomehow(t *testing.T, pod *rig.Pod, choice, key int, path string) error {
	switch {
	case choice == 0:
		return pod.PurgeAll(t.Context())
	case choice < 3:
		return pod.PurgePath(t.Context(), path)
	case choice < 5:
		return pod.Do("PUT", path, "").Err
	}
	return pod.Purge(t.Context(), fmt.Sprint("key ", key))
}

// TestNoValueOrPageOfOneIsOlderThanAPurgeThatReturned is the same for values, for
// values that are made from them, and for pages. Only the innermost value is ever purged.
func TestNoValueOrPageOfOneIsOlderThanAPurgeThatReturned(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		const keys, workers = 6, 16
		history := rig.NewHistory(keys, 0)
		operations := fewerOnMiniredis(*historyLength / 2)
		brief := values.Policy{TTL: 50 * time.Millisecond, StaleWhileRevalidate: time.Hour}
		fleet := f.Start(t, rig.Config{Pods: 3, Options: options{PurgeLogSize: 50}, Policy: policy{TTL: brief.TTL, StaleWhileRevalidate: time.Hour}})
		fleet.Options.MemoryBytes = -1
		fleet.Add()
		rows := &stock{t: t}
		for _, pod := range fleet.Pods {
			g, err := values.NewBatch(pod.Cache, "row", brief, func(_ context.Context, keys []int) (map[int]string, error) {
				found := map[int]string{}
				for _, key := range keys {
					found[key] = history.Body(key)
					runtime.Gosched() // lets purges fall inside the load
				}
				return found, nil
			})
			rig.Must(t, err)
			rows.on = append(rows.on, g)
		}
		views := newStock(t, fleet, "view", brief, func(ctx context.Context, pod, key, _ int) (string, error) { return rows.on[pod].Get(ctx, key) })
		showPages(f, fleet, func(r *http.Request, pod int) string {
			key, _ := strconv.Atoi(r.PathValue("id"))
			return outcomeText(views.on[pod].Get(r.Context(), key))
		})

		var violations atomic.Int64
		var all sync.WaitGroup
		for worker := range workers {
			random := rand.New(rand.NewPCG(2028, uint64(worker)))
			all.Go(func() {
				for range operations / workers {
					key, pod, began := random.IntN(keys), random.IntN(4), time.Now()
					check := func(what string, key int, got string) {
						if err := history.Check(key, began, got); err != nil && violations.Add(1) <= 3 {
							t.Error(what, ": ", err)
						}
					}
					switch choice := random.IntN(100); {
					case choice < 8:
						history.Write(key, func() error {
							err := rows.on[pod].Purge(t.Context(), key)
							rig.Equal(t, "a purge's error", err, nil)
							return err
						})
					case choice < 10:
						rig.Equal(t, "an expiry's error", rows.on[pod].Expire(t.Context(), key), nil)
					case choice < 30:
						some := random.Perm(keys)[:3]
						found, err := rows.on[pod].GetMany(t.Context(), some)
						for _, key := range some {
							check("batch", key, outcomeText(found[key], err))
						}
					case choice < 50:
						check("view", key, outcomeText(views.on[pod].Get(t.Context(), key)))
					default:
						check("page", key, fleet.Pods[pod].Get(fmt.Sprint("/items/", key)).Body)
					}
				}
			})
		}
		all.Wait()
		t.Logf("%d operations: %d violations", operations, violations.Load())
		rig.Equal(t, "the cache was in use", groupStats(fleet.Pods[0], "row").RunsSaved > 0, true)
	})
}
