//go:build unix

package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
)

// drill is a fleet under steady reads, writes and purges, with every answer checked.
type drill struct {
	*rig.Fleet
	t       *testing.T
	history *rig.History
	log     *rig.Log
	stop    func()
	reads   atomic.Int64
	slowest atomic.Int64
	probes  int
	// steadyRuns counts the runs for keys that nothing purges, which only a fault can cause.
	steadyRuns atomic.Int64
	// offline is for how long, in all, pods have been without the purge log.
	offline atomic.Int64
}

const (
	drillKeys  = 32
	steadyKeys = 20
)

// How often a fault may empty the cache.
const (
	intact  = 0
	emptied = 1
)

func startDrill(t *testing.T, f rig.Framework, c rig.Config) *drill {
	d := &drill{t: t, history: rig.NewHistory(drillKeys, defaults.OfflineTTL)}
	d.log = new(rig.Log)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(d.log)
		}
	})
	c.Pods, c.Options, c.Policy = 3, defaults, middleware.Policy{TTL: time.Hour}
	c.Options.Logger = d.log.Logger()
	c.Handler = func(w http.ResponseWriter, r *http.Request, _ int) {
		if r.URL.Path == "/steady" {
			d.steadyRuns.Add(1)
			fmt.Fprint(w, r.URL.RawQuery)
			return
		}
		key, _ := strconv.Atoi(r.PathValue("id"))
		middleware.Tag(w, r.PathValue("id"))
		fmt.Fprint(w, d.history.Body(key))
	}
	d.Fleet = f.Start(t, c)
	ctx, cancel := context.WithCancel(t.Context())
	var traffic sync.WaitGroup
	d.stop = func() { cancel(); traffic.Wait() }
	t.Cleanup(d.stop)
	every := func(pace time.Duration, seed uint64, act func(random *rand.Rand)) {
		traffic.Go(func() {
			for random, tick := rand.New(rand.NewPCG(seed, 0)), time.Tick(pace); ctx.Err() == nil; <-tick {
				act(random)
			}
		})
	}
	for i, pod := range d.Pods {
		every(4*time.Millisecond, uint64(i), func(random *rand.Rand) {
			d.read(pod, random.IntN(drillKeys), random.IntN(20))
		})
		last := time.Now()
		every(20*time.Millisecond, uint64(20+i), func(random *rand.Rand) {
			readSteady(pod, random.IntN(steadyKeys))
			if pod.Stats().Offline {
				d.offline.Add(int64(time.Since(last)))
			}
			last = time.Now()
		})
		every(50*time.Millisecond, uint64(10+i), func(random *rand.Rand) {
			key := random.IntN(drillKeys)
			d.history.Write(key, func() error { return pod.Purge(t.Context(), strconv.Itoa(key)) })
		})
	}
	d.endure(200)
	d.settle()
	return d
}

func readSteady(pod *rig.Pod, key int) {
	query := fmt.Sprint("key=", key)
	pod.Get("/steady?" + query).OK(query)
}

// settle has every pod hold the steady keys, and returns their runs and the
// pods' time offline since the last call.
func (d *drill) settle() (runs int, offline time.Duration) {
	for _, pod := range d.Pods {
		for key := range steadyKeys {
			readSteady(pod, key)
		}
	}
	return int(d.steadyRuns.Swap(0)), time.Duration(d.offline.Swap(0))
}

func (d *drill) read(pod *rig.Pod, key, page int) {
	began := time.Now()
	reply := pod.Get(fmt.Sprint("/items/", key, "?page=", page))
	if took := int64(time.Since(began)); took > d.slowest.Load() {
		d.slowest.Store(took)
	}
	if err := d.history.Check(key, began, reply.Body); err != nil || reply.Status != 200 {
		d.t.Errorf("%d (%s): %v", reply.Status, reply.Header.Get("Cache-Status"), err)
	}
	d.reads.Add(1)
}

// endure waits until n more reads have been answered.
func (d *drill) endure(n int64) {
	d.t.Helper()
	n += d.reads.Load()
	rig.Until(d.t, "requests are answered", func() bool { return d.reads.Load() >= n })
}

// endureOffline keeps the fault up until every pod has stopped trusting its memory.
func (d *drill) endureOffline() {
	d.t.Helper()
	for _, pod := range d.Pods {
		rig.Until(d.t, "the pod is offline", func() bool { return pod.Stats().Offline })
	}
	d.endure(300)
}

// recovers waits until what each pod stores is a Redis hit on the next, and checks the cost of the fault.
func (d *drill) recovers(fault string, losses int) {
	d.t.Helper()
	began := time.Now()
	for i, pod := range d.Pods {
		rig.Until(d.t, "Redis is in use again", func() bool {
			d.probes++
			target := fmt.Sprint("/items/0?probe=", d.probes)
			pod.Get(target)
			return d.Pods[(i+1)%len(d.Pods)].Get(target).Detail() == "redis"
		})
	}
	d.t.Logf("%s: slowest request %v, Redis in use again after %v",
		fault, time.Duration(d.slowest.Swap(0)).Round(time.Millisecond), time.Since(began).Round(time.Millisecond))
	d.endure(200)

	// Without StaleIfOffline, each pod must run each key once for every OfflineTTL that it begins offline.
	runs, offline := d.settle()
	least := losses * steadyKeys
	if offline > 0 {
		least += steadyKeys * len(d.Pods) * (1 + int(offline/defaults.OfflineTTL)/len(d.Pods))
	}
	// Pods go offline, and come back, at different times, so one may begin a period more.
	costsAtMost(d.t, fault, runs, least, least+min(least, steadyKeys*len(d.Pods)))
}

// converges ends the traffic, and waits until even the purges that failed have taken effect.
func (d *drill) converges() {
	d.t.Helper()
	d.stop()
	for _, pod := range d.Pods {
		for key := range drillKeys {
			pod.AwaitBody(fmt.Sprint("/items/", key, "?page=0"), d.history.Body(key))
		}
	}
}
