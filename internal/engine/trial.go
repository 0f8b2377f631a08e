package engine

import "github.com/corral/corral/internal/reason"

// maxTrials is the number of refreshes past which no trial begins, so that those which are due have room.
const maxTrials = maxRefreshes / 4

// TryTrial returns the right to run for a fresh copy's key in order to compare,
// or nil if one is under way or there is no room. It is a [Refresh] whose fills
// take a slot but no lock, and store nothing. Acquire may be called more than once.
func (s *Search) TryTrial(it *Item) *Refresh {
	return s.tryTrial(it, func(key []byte) *flight { return s.engine.flights.beginWithin(key, maxTrials) })
}

func (s *Search) tryTrial(it *Item, begin func(key []byte) *flight) *Refresh {
	if s.query.Alone || it.Terms.Unsettled {
		return nil
	}
	// No caller has this key, so none waits for the flight.
	f := begin(append([]byte("\xfftrial"), s.place.Bytes...))
	if f == nil {
		return nil
	}
	r := &Refresh{search: *s, flight: f, trial: true}
	r.search.renewing, r.search.lessons = it, lessons{old: it, missed: reason.Verify}
	return r
}

func (r *Refresh) acquireTrial() *Fill {
	s := &r.search
	var p permit
	if !s.batched {
		var refusal Result
		if p.ticket, refusal = s.enqueue(); refusal.Kind != None {
			p.giveBack()
			return nil
		}
	}
	fill := s.newFill(p, r.flight)
	fill.trial = true
	return fill
}

// Shadow returns the permit for a run that takes place whatever the cache holds.
// It waits for nothing, and has no copy to fall back on. Unless keep is set it stores nothing.
func (s *Search) Shadow(keep bool) *Fill {
	fill := s.newFill(permit{}, nil)
	if fill.old, fill.trial = nil, !keep; !keep {
		fill.lessons = lessons{missed: reason.Shadow}
	}
	return fill
}

// Due reports whether a copy that the search has found is to be refreshed.
func (s *Search) Due(it *Item) bool { return s.engine.refreshDue(it, s.query.Policy, s.now) }

// Trial reports whether the run is only to be compared.
func (f *Fill) Trial() bool { return f.trial }

// Result returns what a settled fill has committed, or nil.
func (f *Fill) Result() *Item {
	if ending := f.Ending(); ending == nil || *ending != (Ending{}) {
		return nil
	}
	return f.result.Load()
}

// Untouched reports whether the purge log is sure that no purge, hard or soft,
// has named an item since shortly before its run.
func (e *Engine) Untouched(it *Item) bool {
	return e.log.Trusted(e.Now()) && e.vouched(it) && !it.Expired() && !it.Terms.Unsettled
}
