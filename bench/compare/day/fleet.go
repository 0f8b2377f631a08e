package day

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/corral/corral/internal/scenarios/redistest"
	"github.com/corral/corral/middleware"
)

const (
	podCount  = 8
	roundTrip = time.Millisecond
	// readiness is the time between a pod's start and its first request.
	readiness = 250 * time.Millisecond
	// A killed pod is replaced after restartTime. The outage lasts outageTime, and the failover leaves no primary for promotionTime.
	restartTime, outageTime, promotionTime = 2 * time.Second, 5 * time.Second, time.Second
	// reconnectTime is how long after Redis's return an outdated answer still counts with the outage.
	reconnectTime = time.Second
)

// redisAway reports whether a request at this time is excused from knowing of other pods' writes.
func redisAway(t time.Duration) bool {
	within := func(from, length time.Duration) bool { return from <= t && t < from+length+reconnectTime }
	return within(Phases[Outage].From, outageTime) || within(Phases[Failover].From, promotionTime)
}

// pod is one instance of the shop, with its own way to Redis.
type pod struct {
	http.Handler
	shop     *shop
	lifetime time.Duration
	network  *redistest.Proxy
	// front is the address at which clients reach the shop.
	front string
	// release gives back what the contestant holds, and stats is set for corral.
	release func()
	stats   func() middleware.Stats

	life     context.Context
	die      context.CancelFunc
	requests sync.WaitGroup
}

// fleet is the pods, their load balancer and their Redis.
type fleet struct {
	contestant       Contestant
	db               *database
	lifetime         time.Duration
	front            string
	primary, replica *redistest.Server
	retiring         sync.WaitGroup

	mu           sync.Mutex
	serving, all []*pod
	turn         int
	// retired holds the reasons of the pods that have ended, so that their memory can go.
	retired map[string]uint64
}

func (f *fleet) startRedis() (err error) {
	if f.primary, err = redistest.Start("repl-diskless-sync-delay 0"); err != nil {
		return err
	}
	if f.replica, err = redistest.Start("replicaof " + strings.Replace(f.primary.Addr, ":", " ", 1)); err != nil {
		return err
	}
	client := f.replica.Client()
	defer func() { _ = client.Close() }()
	return await("the replica did not connect", func() bool {
		return strings.Contains(client.Info(context.Background(), "replication").Val(), "master_link_status:up")
	})
}

func await(otherwise string, done func() bool) error {
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			return errors.New(otherwise)
		}
	}
	return nil
}

// add starts pods, and gives them requests once they are ready.
func (f *fleet) add(n int) error {
	var added []*pod
	for range n {
		network, err := redistest.NewProxy(f.primary.Addr)
		if err != nil {
			return err
		}
		network.Delay(roundTrip)
		p := &pod{shop: newShop(f.db), lifetime: f.lifetime, network: network, front: f.front, release: func() {}}
		p.life, p.die = context.WithCancel(context.Background())
		if err := f.contestant.install(p); err != nil {
			network.Close()
			return err
		}
		added = append(added, p)
	}
	time.Sleep(readiness)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.serving, f.all = append(f.serving, added...), append(f.all, added...)
	return nil
}

// retire takes the oldest pod out of the balancer, and lets it finish unless it is killed.
func (f *fleet) retire(kill bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	p := f.serving[0]
	f.serving = f.serving[1:]
	if kill {
		p.network.Set(redistest.Cut) // so that it takes leave of nobody
		p.die()
	}
	f.retiring.Go(func() {
		p.requests.Wait()
		p.die()
		p.release()
		p.network.Close()
		f.mu.Lock()
		defer f.mu.Unlock()
		f.all = slices.DeleteFunc(f.all, func(other *pod) bool { return other == p })
		p.count(f.retired)
	})
}

func (f *fleet) networks(change func(*redistest.Proxy)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, p := range f.serving {
		change(p.network)
	}
}

// ServeHTTP is the load balancer. It takes the pods in turn, and sends a request again if its pod is killed.
func (f *fleet) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	for {
		f.mu.Lock()
		f.turn++
		p := f.serving[f.turn%len(f.serving)]
		p.requests.Add(1)
		f.mu.Unlock()
		answer, done := httptest.NewRecorder(), make(chan struct{})
		forwarded := r.Clone(r.Context())
		go func() {
			defer p.requests.Done()
			defer close(done)
			p.ServeHTTP(answer, forwarded)
		}()
		select {
		case <-done:
		case <-p.life.Done():
		}
		select {
		case <-done:
			maps.Copy(w.Header(), answer.Header())
			w.WriteHeader(answer.Code)
			w.Write(answer.Body.Bytes())
			return
		default:
		}
	}
}

// disturb does to the fleet what the day's phases say.
func (f *fleet) disturb(began time.Time) error {
	until := func(t time.Duration) { time.Sleep(t - time.Since(began)) }
	cut := func(p *redistest.Proxy) { p.Set(redistest.Cut) }
	mend := func(p *redistest.Proxy) { p.Set(redistest.Forward) }

	deploy := Phases[Deploy]
	for i := range time.Duration(podCount) {
		until(deploy.From + i*(deploy.To-deploy.From)/podCount)
		if err := f.add(1); err != nil {
			return err
		}
		f.retire(false)
	}

	until(Phases[KilledPod].From)
	f.retire(true)
	until(Phases[KilledPod].From + restartTime)
	if err := f.add(1); err != nil {
		return err
	}

	// Connections fail at once, which is the kindest outage for a client without a breaker. Redis keeps its data.
	until(Phases[Outage].From)
	f.networks(cut)
	until(Phases[Outage].From + outageTime)
	f.networks(mend)

	until(Phases[Failover].From)
	f.primary.Kill()
	f.networks(cut)
	until(Phases[Failover].From + promotionTime)
	client := f.replica.Client()
	defer func() { _ = client.Close() }()
	err := client.Do(context.Background(), "REPLICAOF", "NO", "ONE").Err()
	f.networks(func(p *redistest.Proxy) { p.Retarget(f.replica.Addr) })
	f.networks(mend)
	return err
}

// reasons adds up why corral's pods, the retired ones too, have answered as they did.
func (f *fleet) reasons() map[string]uint64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	counts := maps.Clone(f.retired)
	for _, p := range f.all {
		p.count(counts)
	}
	return counts
}

func (p *pod) count(reasons map[string]uint64) {
	if p.stats == nil {
		return
	}
	stats := p.stats()
	reasons["failed purges"] += stats.PurgeErrors
	for _, route := range stats.Routes {
		for _, c := range route.Requests {
			reasons[route.Name+" "+string(c.Reason)] += c.Count
		}
		reasons[route.Name+" refreshes"] += route.Refreshes
	}
}

// redisBytes adds up the sizes of the promoted server's keys.
func (f *fleet) redisBytes() (int64, error) {
	const sum = `local n = 0 for _, key in ipairs(redis.call("KEYS", "*")) do n = n + (redis.call("MEMORY", "USAGE", key, "SAMPLES", 0) or 0) end return n`
	client := f.replica.Client()
	defer func() { _ = client.Close() }()
	return client.Eval(context.Background(), sum, nil).Int64()
}

func (f *fleet) close() {
	for len(f.serving) > 0 {
		f.retire(false)
	}
	f.retiring.Wait()
	for _, server := range []*redistest.Server{f.primary, f.replica} {
		if server != nil {
			server.Close()
		}
	}
}
