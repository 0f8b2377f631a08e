package day

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/corral/corral/internal/scenarios/redistest"
)

// patience is how long a client waits for its answer.
const patience = 10 * time.Second

// Result is one contestant's day.
type Result struct {
	Contestant
	// Rows is all that was read from the database. Again is the part that had not changed
	// since it was last read, and AfterWrite the part of that within two seconds of a write to the row.
	Rows, Again, AfterWrite Load
	// Answers has each request, in the trace's order.
	Answers Answers
	// RedisBytes is the size of all keys at the end of the day.
	RedisBytes int64
	// CPU is the time that this process has used, for the clients too. Redis's and Varnish's are not in it.
	CPU time.Duration
	// Reasons has corral's counts from the start of the day to the end of each phase.
	Reasons [len(Phases)]map[string]uint64
}

// Answer is what became of a request.
type Answer struct {
	Phase int
	Write bool
	// Took is counted from when the request was due, however late it was sent.
	Took time.Duration
	// Late is set if it was sent over 10 ms after that, which shows that the machine was too busy.
	Late bool
	// Outdated answers are older than a write that had returned. Foreign ones are not the page that was asked for.
	Outdated, Foreign, Failed bool
	// RedisAway is set during the outage and the failover's gap, and for a second after each.
	RedisAway bool
}

// Answers are some of a day's.
type Answers []Answer

// Where returns the answers for which keep is true.
func (all Answers) Where(keep func(Answer) bool) Answers {
	return slices.DeleteFunc(slices.Clone(all), func(a Answer) bool { return !keep(a) })
}

// Milliseconds returns a quantile of the answers' times.
func (all Answers) Milliseconds(quantile float64) float64 {
	if len(all) == 0 {
		return 0
	}
	times := make([]float64, len(all))
	for i, a := range all {
		times[i] = a.Took.Seconds() * 1000
	}
	slices.Sort(times)
	return times[min(int(quantile*float64(len(times))), len(times)-1)]
}

// Run plays the day against a contestant, which gets a database, a Redis and a replica of its own.
func (t *Trace) Run(c Contestant) (*Result, error) {
	f := &fleet{contestant: c, db: newDatabase(t.catalogue), lifetime: t.mix.Lifetime, retired: map[string]uint64{}}
	defer f.close()
	if err := f.startRedis(); err != nil {
		return nil, err
	}
	balancer := httptest.NewServer(f)
	defer balancer.Close()
	f.front = balancer.Listener.Addr().String()
	if c.Program != "" {
		address := "127.0.0.1:" + redistest.FreePort()
		stop, err := startVarnish(address, f.front, f.lifetime)
		if err != nil {
			return nil, err
		}
		defer stop()
		f.front = address
	}
	if err := f.add(podCount); err != nil {
		return nil, err
	}

	result := &Result{Contestant: c, Answers: make(Answers, len(t.visits))}
	client := &client{
		http:    http.Client{Timeout: patience, Transport: &http.Transport{MaxIdleConnsPerHost: 1000, DisableCompression: true}},
		address: f.front, history: newHistory(t.catalogue), began: f.db.open(),
	}
	defer client.http.CloseIdleConnections()
	var all sync.WaitGroup
	var err error
	before := cpuTime()
	all.Go(func() { err = f.disturb(client.began) })
	all.Go(func() {
		for i, p := range Phases {
			time.Sleep(p.To - client.now())
			result.Reasons[i] = f.reasons()
		}
	})
	for i, v := range t.visits {
		time.Sleep(v.at - client.now())
		all.Go(func() { result.Answers[i] = client.send(v) })
	}
	all.Wait()
	result.CPU = cpuTime() - before
	if err != nil {
		return nil, err
	}
	f.db.mu.Lock()
	result.Rows, result.Again, result.AfterWrite = f.db.load, f.db.again, f.db.afterWrite
	f.db.mu.Unlock()
	result.RedisBytes, err = f.redisBytes()
	return result, err
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it cannot fail for this process
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// client is all the day's visitors. None waits for another.
type client struct {
	http    http.Client
	address string
	history *history
	began   time.Time
}

func (c *client) now() time.Duration { return time.Since(c.began) }

func (c *client) send(v visit) Answer {
	sent := c.now()
	body, ok := c.fetch(v.request(c.address))
	a := Answer{Phase: phaseAt(v.at), Write: v.write, Took: c.now() - v.at, Late: sent-v.at > 10*time.Millisecond, Failed: !ok, RedisAway: redisAway(sent)}
	switch {
	case a.Failed:
	case v.write:
		version, err := strconv.Atoi(string(body))
		a.Foreign = err != nil
		c.history.returned(v.row, version, c.now())
	default:
		found := c.history.check(v.row, sent, body)
		a.Outdated, a.Foreign = found == outdated, found == foreign
	}
	return a
}

func (c *client) fetch(r *http.Request) (body []byte, ok bool) {
	response, err := c.http.Do(r)
	if err != nil {
		return nil, false
	}
	defer response.Body.Close()
	body, err = io.ReadAll(response.Body)
	return body, err == nil && response.StatusCode == http.StatusOK
}
