package engine

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/corral/corral/internal/reason"
)

// batchWidth is how many keys take a step at once. Their calls to Redis share
// pipelines, and more would only wait behind them while RedisTimeout runs.
const batchWidth = 1024

// Batch is one caller's search for some keys of one policy, whose misses one run
// can fill. It goes in rounds: it runs for the keys that nobody else has taken,
// and only then waits for the rest. So batches that overlap never wait for each other in a ring.
//
// It belongs to one goroutine at a time, and so does any slice of it.
type Batch []*Member

// Member is one key of a batch. It ends with a Result or with a Fill.
type Member struct {
	// Index is the place of its query.
	Index  int
	Result Result
	Fill   *Fill

	search  *Search
	refresh *Refresh
	// taken is set while another caller's run for the key is to be waited for.
	taken bool
}

// Batch begins the searches, which wait no longer than ctx lasts.
func (e *Engine) Batch(ctx context.Context, queries []Query) Batch {
	b := make(Batch, len(queries))
	for i := range b {
		b[i] = &Member{Index: i}
	}
	e.Each(len(b), func(i int) {
		q := queries[i]
		// A run on another instance may be waiting for some other key of the batch around this one.
		q.Alone = q.Alone || q.Parent.withinBatch(q.Policy)
		b[i].search = e.Search(ctx, q)
	})
	if len(b) > 1 {
		b.step((*Member).look)
	}
	return b
}

// Each calls f for 0 to n-1, so many at once that their calls to Redis cost few round trips.
func (e *Engine) Each(n int, f func(i int)) {
	if n == 1 {
		f(0)
		return
	}
	var next atomic.Int64
	var workers sync.WaitGroup
	call := func(i int) {
		defer e.Recover()
		f(i)
	}
	for range min(n, batchWidth) {
		workers.Go(func() {
			for i := next.Add(1); i <= int64(n); i = next.Add(1) {
				call(int(i - 1))
			}
		})
	}
	workers.Wait()
}

// step takes all members through one step.
func (b Batch) step(f func(*Member) Result) {
	if len(b) == 0 {
		return
	}
	b[0].search.engine.Each(len(b), func(i int) {
		r := Result{Kind: Refused, Why: reason.Panic} // unless f returns
		defer func() { b[i].conclude(r) }()
		r = f(b[i])
	})
}

func (m *Member) conclude(r Result) {
	if m.Result = r; r.Kind == Failed || r.Kind == Refused {
		m.Result = m.search.orStandIn(r)
	}
}

func (b Batch) where(test func(*Member) bool) Batch {
	return slices.DeleteFunc(slices.Clone(b), func(m *Member) bool { return !test(m) })
}

func (m *Member) open() bool {
	return m.Fill == nil && (m.Result.Kind == None || m.Result.Kind == pass)
}

// Restart makes the member's time limits count from now, since its caller has been busy with other keys.
func (m *Member) Restart() {
	s := m.search
	s.now = s.engine.Now()
	s.arrival = s.engine.arrive(s.query.Policy, s.now)
}

// Waited is [Search.Waited].
func (m *Member) Waited() (time.Duration, bool) { return m.search.Waited() }

// Acquire returns the members that one run is to fill next, or none once all
// have ended. The caller must Close their fills before it calls again.
func (b Batch) Acquire() Batch {
	for {
		open := b.where((*Member).open)
		switch {
		case len(open) == 0:
			return nil
		case len(b) == 1: // it holds no other key, so it can wait at any point
			if b[0].Result, b[0].Fill = b[0].search.Acquire(); b[0].Fill != nil {
				return b
			}
			return nil
		}
		if free := open.where(func(m *Member) bool { return !m.taken }); len(free) == 0 {
			open.step((*Member).await)
		} else if claimed := free.claim((*Member).try); len(claimed) > 0 {
			return claimed
		}
	}
}

// claim takes one slot while it holds nothing, and then tries each key without waiting.
func (b Batch) claim(try func(*Member) Result) Batch {
	// Only a member that has no copy to fall back on waits for the slot.
	needy := b[max(0, slices.IndexFunc(b, func(m *Member) bool { return m.search.standIn() == nil }))]
	var led []*flight
	for _, m := range b {
		if m.refresh != nil {
			led = append(led, m.refresh.flight)
		}
	}
	ticket, refusal := needy.search.enqueue(led...)
	if refusal.Kind != None {
		try = func(*Member) Result { return refusal }
	}
	b.step(try)
	claimed := b.where(func(m *Member) bool { return m.Fill != nil })
	if len(claimed) == 0 {
		ticket.giveBack()
		return nil
	}
	shared := claimed[0].Fill.lineage
	if len(claimed) > 1 {
		shared.keys = make(map[string]bool, len(claimed))
	}
	shared.flights = nil
	for _, m := range claimed {
		if m.Fill.ticket, m.Fill.lineage = ticket, shared; shared.keys != nil {
			shared.keys[string(m.Fill.place.Bytes)] = true
		}
		if !m.Fill.Alone() {
			shared.flights = append(shared.flights, m.Fill.flight)
			m.Fill.flight.run.Store(shared)
		}
	}
	return claimed
}

func (m *Member) alone() bool {
	s := m.search
	return m.Result.Kind == pass || s.query.Alone || s.query.Parent.isInside(s.engine, s.query.Key)
}

// look finds what there is already.
func (m *Member) look() Result {
	s := m.search
	r := s.recall()
	if r.Kind == None {
		r, s.hasRead = s.read(), true
	}
	m.taken = r.Kind == None && !m.alone() && s.engine.flights.filling(s.place.Bytes)
	return r
}

// try gets the permit to fill, unless another caller has it.
func (m *Member) try() (r Result) {
	s := m.search
	if s.batched = true; !m.alone() {
		if f, leads := s.engine.flights.join(s.place.Bytes, s.arrival.oldestRun); leads {
			r, m.Fill = s.lead(f)
		}
	}
	if m.alone() || r.Kind == pass {
		m.Fill = s.newFill(permit{}, nil)
		return Result{}
	}
	m.taken = r.Kind == None && m.Fill == nil
	return r
}

// await waits for another caller's run, and holds nothing that it has not got from that.
func (m *Member) await() (r Result) {
	s := m.search
	m.taken, s.waited, s.now = false, true, s.engine.Now()
	if s.overdue() {
		return Result{Kind: Refused, Why: reason.Timeout}
	}
	f, leads := s.engine.flights.join(s.place.Bytes, s.arrival.oldestRun)
	if !leads {
		return s.follow(f)
	}
	defer func() { s.engine.flights.finish(f, outcomeOf(r, s.old)) }()
	if r = s.recall(); r.Kind == None && s.reachRedis() {
		r = s.outwait()
	}
	return r
}
