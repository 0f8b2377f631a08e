package engine

import (
	"time"

	"github.com/corral/corral/internal/entry"
	"github.com/corral/corral/internal/reason"
)

const (
	// refreshSpacing is how often one copy's callers try to start a refresh.
	refreshSpacing = 100 * time.Millisecond
	// recoverySpacing paces the refreshes of the copies that a lost log has outdated.
	recoverySpacing = time.Second / 50

	firstBackoff = 500 * time.Millisecond
	maxBackoff   = 30 * time.Second
	maxStreak    = 8
)

// backoff returns how long refreshes pause after some bad runs in a row.
func backoff(streak int) time.Duration {
	if streak < 1 {
		return 0
	}
	return min(firstBackoff<<min(streak-1, maxStreak), maxBackoff)
}

// Refresh is this instance's right to renew one key. Its holder may hand it to
// another goroutine, and must Close it.
type Refresh struct {
	search Search
	flight *flight
	trial  bool
}

// TryRefresh returns the right to renew the copy that the search has found, or
// nil if that is not due or not this caller's to do. It never waits.
func (s *Search) TryRefresh(it *Item) *Refresh {
	return s.tryRefresh(it, s.engine.flights.beginRefresh)
}

func (s *Search) tryRefresh(it *Item, begin func(key []byte) *flight) *Refresh {
	e, next := s.engine, it.NextRefresh.Load()
	if s.query.Alone || !e.refreshDue(it, s.query.Policy, s.now) || !it.NextRefresh.CompareAndSwap(next, int64(s.now+refreshSpacing)) {
		return nil
	}
	if slot := e.nextRecovery.Load(); it.Lost() && s.now < it.StaleAt() &&
		(int64(s.now) < slot || !e.nextRecovery.CompareAndSwap(slot, int64(s.now+recoverySpacing))) {
		return nil
	}
	r := &Refresh{search: *s}
	r.search.renewing = it
	r.search.lessons = lessons{old: it, missed: reason.Expired, redisFailed: s.redisFailed}
	if r.search.recall().Kind != None {
		return nil // backing off, or just replaced
	}
	if r.flight = begin(s.place.Bytes); r.flight == nil {
		return nil
	}
	return r
}

// Detach frees the refresh from its caller, which will not wait for it. fit takes
// the place of the query's.
func (r *Refresh) Detach(fit func(*Item) Fit) {
	s := &r.search
	s.ctx, s.background, s.queues = s.engine.ctx, true, s.query.Parent != nil
	s.query.Fit, s.query.Amend, s.query.Parent = fit, nil, nil
}

// Acquire returns the permit to run, unless that is needless or another
// instance's to do. It then returns a Hit if there is a fresh copy already.
func (r *Refresh) Acquire() (Result, *Fill) {
	if r.trial {
		return Result{}, r.acquireTrial()
	}
	found, fill := r.search.lead(r.flight)
	if found.Kind != Hit {
		return Result{}, fill
	}
	return found, nil
}

// Close ends the refresh. Call it once, after the Close of any Fill.
func (r *Refresh) Close() {
	flights := &r.search.engine.flights
	flights.finish(r.flight, outcome{})
	flights.endRefresh()
}

// judgeNews looks for news of the copy that is being renewed. Any result makes the run needless.
func (s *finder) judgeNews(it *Item, valid bool, source reason.Code) Result {
	old, needless := s.renewing, Result{Kind: pass, Item: it}
	if !valid || it.Ended <= old.Ended {
		return Result{}
	}
	fit := s.query.Fit(it)
	switch {
	case !it.IsNote() && it.Kind == entry.Response && !it.Flags.Has(entry.NoReuse):
		if s.now >= it.StaleAt() || it.Lost() {
			return Result{}
		}
		if fit == Suits {
			return Result{Kind: Hit, Why: source, Item: it}
		}
		return needless
	case !it.IsNote():
		return needless
	case fit != Suits || it.Gone(s.now):
		return Result{}
	case outdates(it) && s.place.holds(old):
		s.engine.memory.Drop(old)
		return needless
	case outdates(it), isMarker(it):
		return needless
	}
	s.keepNote(it)
	streak := it.Streak
	if it.Kind == entry.Pass { // one odd caller must not hold up the next
		streak--
	}
	if until := it.At + backoff(streak); s.now < until {
		if s.place.holds(old) {
			old.NextRefresh.Store(int64(until))
		}
		return needless
	}
	return Result{}
}
