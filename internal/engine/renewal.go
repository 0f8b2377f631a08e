package engine

import "github.com/corral/corral/internal/reason"

// Renewal is a [Refresh] for the keys of a batch, which one run renews. Its
// holder may hand it to another goroutine, and must Close it.
type Renewal struct {
	// Members have the Result that they had in the batch, until Acquire.
	Members Batch
}

// TryRefresh is [Search.TryRefresh] for all the copies that the batch has found.
func (b Batch) TryRefresh() *Renewal {
	return b.where(func(m *Member) bool {
		return m.Result.Kind == Hit || m.Result.Kind == Stale && m.Result.Why != reason.StaleIfError
	}).renewal(maxRefreshes, (*Search).tryRefresh)
}

// TryTrial is [Search.TryTrial] for all the fresh copies that the batch has found.
func (b Batch) TryTrial() *Renewal {
	return b.where(func(m *Member) bool { return m.Result.Kind == Hit }).renewal(maxTrials, (*Search).tryTrial)
}

func (b Batch) renewal(room int, try func(*Search, *Item, func(key []byte) *flight) *Refresh) *Renewal {
	var due Batch
	for _, m := range b {
		s := m.search
		begin := s.engine.flights.widenRefresh
		if s.now = s.engine.Now(); len(due) == 0 {
			begin = func(key []byte) *flight { return s.engine.flights.beginWithin(key, room) }
		}
		if r := try(s, m.Result.Item, begin); r != nil {
			due = append(due, &Member{Index: m.Index, Result: m.Result, search: &r.search, refresh: r})
		}
	}
	if len(due) == 0 {
		return nil
	}
	return &Renewal{due}
}

// Detach is [Refresh.Detach].
func (r *Renewal) Detach(fit func(*Item) Fit) {
	for _, m := range r.Members {
		m.refresh.Detach(fit)
	}
}

// Acquire returns the members that the run is to fill, whose fills the caller
// must Close. Of the others, those with a fresh copy already have a Hit.
func (r *Renewal) Acquire() Batch {
	renew := func(m *Member) (found Result) {
		m.search.batched = len(r.Members) > 1
		found, m.Fill = m.refresh.Acquire()
		return found
	}
	if len(r.Members) > 1 {
		return r.Members.claim(renew)
	}
	r.Members.step(renew)
	return r.Members.where(func(m *Member) bool { return m.Fill != nil })
}

// Close ends the renewal. Call it once, after the Close of any Fill.
func (r *Renewal) Close() {
	for _, m := range r.Members[1:] {
		m.search.engine.flights.finish(m.refresh.flight, outcome{})
	}
	r.Members[0].refresh.Close()
}
