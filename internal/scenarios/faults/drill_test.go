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

	"github.com/redis/go-redis/v9"

	"github.com/corral/corral/internal/scenarios/redistest"
	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
)

func TestMain(m *testing.M) { rig.Main(m) }

// defaults are corral's own, which the rig would otherwise lengthen.
var defaults = middleware.Options{RedisTimeout: 250 * time.Millisecond, LockTTL: 2 * time.Second, OfflineTTL: 2 * time.Second}

// mixed puts a fleet's pods on net/http and on gin in turn.
func mixed() rig.Framework {
	var pods int
	return rig.Framework{Mount: func(c *middleware.Cache, p middleware.Policy, h http.Handler) http.Handler {
		pods++
		return rig.Frameworks[pods%2].Mount(c, p, h)
	}}
}

// patient connects with no timeouts, so that only corral's own can end a call.
func patient(address string) func() redis.UniversalClient {
	return func() redis.UniversalClient {
		return redis.NewClient(&redis.Options{Addr: address, ReadTimeout: -1, WriteTimeout: -1})
	}
}

// drill is a fleet under steady reads, writes and purges, with every answer checked.
type drill struct {
	*rig.Fleet
	t       *testing.T
	history *rig.History
	stop    func()
	reads   atomic.Int64
	slowest atomic.Int64
	probes  int
}

const drillKeys = 32

func startDrill(t *testing.T, f rig.Framework, c rig.Config) *drill {
	d := &drill{t: t, history: rig.NewHistory(drillKeys, defaults.OfflineTTL)}
	logger := c.Options.Logger
	c.Pods, c.Options, c.Policy = 3, defaults, middleware.Policy{TTL: time.Hour}
	c.Options.Logger = logger
	c.Handler = func(w http.ResponseWriter, r *http.Request, _ int) {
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
		every(50*time.Millisecond, uint64(10+i), func(random *rand.Rand) {
			key := random.IntN(drillKeys)
			d.history.Write(key, func() error { return pod.Purge(t.Context(), strconv.Itoa(key)) })
		})
	}
	d.endure(200)
	return d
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

// recovers waits until what each pod stores is a Redis hit on the next, and logs the cost of the fault.
func (d *drill) recovers(fault string) {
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

// admin returns a client for the test's own commands.
func admin(t *testing.T, server *redistest.Server) *redis.Client {
	client := server.Client()
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func do(t *testing.T, client *redis.Client, args ...any) {
	t.Helper()
	rig.Must(t, client.Do(t.Context(), args...).Err())
}
