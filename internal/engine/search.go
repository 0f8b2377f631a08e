package engine

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/corral/corral/internal/clock"
	"github.com/corral/corral/internal/reason"
	"github.com/corral/corral/locks"
)

// maxPurgedWaits is how many runs on other instances a purge may spoil before
// this instance runs for itself.
const maxPurgedWaits = 2

// Search is one caller's look for an item. It belongs to that caller's goroutine.
type Search struct {
	finder
	ctx context.Context
	// batched is set if the search is one of several, which take a slot and wait together.
	batched bool
	// queues is set for a refresh that was begun within a run, which may have had the last slot.
	queues bool
	// purgedWaits counts the runs on other instances during which a purge came.
	purgedWaits int
}

// Search begins a search, which waits no longer than ctx lasts.
func (e *Engine) Search(ctx context.Context, q Query) *Search {
	s := &Search{ctx: ctx}
	s.engine, s.query, s.place = e, q, e.placeOf(q.Key)
	// A run that has lost one timeout loses no other before the breaker has had time to open.
	spared := q.Parent.Of(e) && q.Parent.redisFailed && e.Now() < q.Parent.began+2*e.config.RedisTimeout
	// After a start or a pause, one heartbeat can vouch for all that is in memory.
	s.redisFailed = spared || !e.log.AwaitTrust()
	s.now = e.Now()
	s.arrival = e.arrive(q.Policy, s.now)
	return s
}

// Move makes the search go on under another key.
func (s *Search) Move(k Key) {
	s.query.Key, s.place, s.old, s.note = k, s.engine.placeOf(k), nil, nil
}

// Look returns what memory or Redis has for the caller, and waits for no run.
func (s *Search) Look() Result {
	r := s.recall()
	if r.Kind == None {
		r = s.read()
	}
	if r.Kind == pass {
		return Result{}
	}
	return r
}

// Acquire returns a result, or else the permit to fill, which the caller must Close.
func (s *Search) Acquire() (Result, *Fill) {
	for {
		r, fill := s.attempt()
		if r.Kind == pass {
			r, fill = s.runAlone(r)
		}
		switch {
		case fill != nil:
			return Result{}, fill
		case r.Kind == Failed || r.Kind == Refused:
			return s.orStandIn(r), nil
		case r.Kind != None:
			return r, nil
		}
	}
}

// attempt returns nothing if the flight that it waited for had nothing for this caller.
func (s *Search) attempt() (Result, *Fill) {
	e, q := s.engine, &s.query
	if r := s.recall(); r.Kind != None {
		return r, nil
	}
	alone := q.Alone || q.Parent.isInside(e, q.Key)
	// A fill that is under way here has read Redis already.
	s.hasRead = alone || !e.flights.filling(q.Key.Bytes)
	if s.hasRead {
		if r := s.read(); r.Kind != None {
			return r, nil
		}
	}
	switch {
	case alone:
		return Result{Kind: pass}, nil
	case s.overdue():
		return Result{Kind: Refused, Why: reason.Timeout}, nil
	}
	f, leads := e.flights.join(q.Key.Bytes, s.arrival.oldestRun)
	if leads {
		return s.lead(f)
	}
	return s.follow(f), nil
}

// overdue reports whether two failed runs would have ended by now.
func (s *Search) overdue() bool {
	return s.now-s.arrival.at > 3*s.query.Policy.FillTimeout+s.engine.config.LockTTL
}

// follow waits for the flight that another caller here leads, unless that waits for this one.
func (s *Search) follow(f *flight) Result {
	if !s.engine.waits.begin(s.query.Parent, f) {
		return Result{Kind: pass}
	}
	defer s.engine.waits.end(s.query.Parent, f)
	s.engine.queue.urge(&f.standing, s.query.Parent)
	defer s.beginWait()()
	for shown := f.shown; ; shown = nil {
		select {
		case <-f.done:
			s.now = s.engine.Now()
			s.judge(f.old, reason.Memory) // to have it as a stand-in
			return s.judge(f.item, f.source)
		case <-s.ctx.Done():
			return Result{Kind: Refused, Why: reason.ClientGone}
		case <-shown:
			if s.arrival.mayFollow(f.preview) && s.query.Fit(f.preview) == Suits {
				return Result{Kind: Live, Why: reason.Collapsed, Item: f.preview}
			}
		}
	}
}

// lead looks further for the whole flight. It finishes it, unless a Fill takes it over.
func (s *Search) lead(f *flight) (r Result, fill *Fill) {
	defer func() {
		if fill == nil {
			s.engine.flights.finish(f, outcomeOf(r, s.old))
		}
	}()
	// A flight that finished since the last look has left its result in memory.
	s.now = s.engine.Now()
	r = s.recall()
	if r.Kind == None && !s.hasRead {
		r = s.read()
	}
	if r.Kind != None {
		return r, nil
	}
	return s.contend(f)
}

// contend takes the key's lock, or waits for its holder. Either way it looks
// again, because a run may have ended since the last look.
func (s *Search) contend(f *flight) (Result, *Fill) {
	for {
		r, fill, held := s.claim(f)
		if !held || s.batched {
			return r, fill
		}
		if s.renewing != nil && !s.background {
			return Result{Kind: pass}, nil // its caller has the old copy, and need not wait
		}
		if r := s.outwait(); r.Kind != None {
			return r, nil
		}
	}
}

// outwait waits until the key's lock is free, and looks at what its holder has left.
func (s *Search) outwait() Result {
	generation := s.engine.log.Generation()
	if !s.awaitHolder() {
		return Result{Kind: Refused, Why: reason.ClientGone}
	}
	if generation != s.engine.log.Generation() {
		s.purgedWaits++
	}
	s.impatient = s.impatient || s.purgedWaits == maxPurgedWaits
	return s.reread()
}

// claim takes a slot and then the lock. It keeps them only if it returns a Fill.
func (s *Search) claim(f *flight) (r Result, fill *Fill, held bool) {
	var p permit
	defer func() {
		if fill == nil {
			p.giveBack()
		}
	}()
	if !s.batched {
		p.ticket, r = s.enqueue(f)
	}
	if r.Why == reason.Overloaded && s.queued > 0 { // another instance may have run meanwhile
		r = cmp.Or(s.reread(), r)
	}
	if r.Kind != None {
		return r, nil, false
	}
	if s.reachRedis() {
		lease, value, note, err := s.engine.store.TryLockAndGet(s.place.name, s.untouched())
		p.lease = lease
		switch {
		case !errors.Is(err, locks.ErrHeld):
			r = s.judgeBoth(value, note, err)
		case s.impatient:
			r = s.reread()
		default:
			return Result{}, nil, true
		}
	}
	if r.Kind != None {
		return r, nil, false
	}
	return Result{}, s.newFill(p, f), false
}

// awaitHolder waits for another instance's run, and reports whether the caller is still there.
func (s *Search) awaitHolder() bool {
	// A holder gives up at FillTimeout. One that does not is not ours to wait for.
	bounded, cancel := context.WithTimeout(s.ctx, s.query.Policy.FillTimeout+s.engine.config.LockTTL)
	defer cancel()
	defer s.beginWait()()
	err := s.engine.store.Wait(bounded, s.place.name)
	if bounded.Err() != nil {
		s.impatient = true
	} else {
		s.afterRedis(err)
	}
	return s.ctx.Err() == nil
}

// runAlone gives the permit to a caller that neither waits nor is waited for.
func (s *Search) runAlone(found Result) (Result, *Fill) {
	var p permit
	if !s.query.Unlimited && needsSlot(found.Why) {
		var refusal Result
		if p.ticket, refusal = s.enqueue(); refusal.Kind != None {
			p.giveBack()
			return refusal, nil
		}
	}
	return Result{}, s.newFill(p, nil)
}

// needsSlot is false for a pass that is a bypass, a stream, or an inner policy's to limit.
func needsSlot(why reason.Code) bool {
	return why != reason.Credentials && why != reason.Stream && why != reason.Nested
}

// enqueue returns a ticket for the caller to give back, and a refusal unless it was
// granted. A caller that has a stale copy to fall back on does not wait.
func (s *Search) enqueue(led ...*flight) (*ticket, Result) {
	e := s.engine
	t := e.queue.issue(s.query.Parent, s.query.Policy.Limit, e.limit)
	if t.granted() {
		return t, Result{}
	}
	if s.queues || s.standIn() == nil {
		for _, f := range led {
			e.queue.stand(&f.standing, t)
		}
		began, endWait := e.Now(), s.beginWait()
		select {
		case <-t.ready:
		case <-s.ctx.Done():
		case <-time.After(s.arrival.at + s.query.Policy.FillTimeout - began):
		}
		endWait()
		s.queued += s.now - began
	}
	switch {
	case s.ctx.Err() != nil:
		return t, Result{Kind: Refused, Why: reason.ClientGone}
	case !t.granted():
		return t, Result{Kind: Refused, Why: reason.Overloaded}
	}
	return t, Result{}
}

// beginWait counts the caller as waiting until the returned function is called.
func (s *Search) beginWait() (end func()) {
	s.waited = true
	s.engine.waiting.Add(1)
	return func() {
		s.engine.waiting.Add(-1)
		s.now = s.engine.Now()
		s.wait = s.now - s.arrival.at
	}
}

// Waited returns how long the caller has waited for a run or a slot, and whether it has.
func (s *Search) Waited() (time.Duration, bool) { return s.wait, s.waited }

// HadCopy reports whether the search has met a copy that was too old to use.
func (s *Search) HadCopy() bool { return s.old != nil }

// arrival is when a caller came, and what was known of purges then.
type arrival struct {
	at         clock.Instant
	generation uint64
	// heard is set if the index was trusted, or the policy did not need it to be.
	heard bool
	// oldestRun is the earliest beginning of a run that the caller could share.
	oldestRun clock.Instant
}

func (e *Engine) arrive(p *Policy, now clock.Instant) arrival {
	a := arrival{at: now, heard: e.log.Trusted(now) || e.tolerates(p, now), oldestRun: clock.LongAgo}
	a.generation = e.log.Generation() // after the trust, which vouches for it
	if !a.heard {
		a.oldestRun = now - e.config.OfflineTTL
	}
	return a
}

// mayFollow reports whether no purge at all came between a run's beginning and
// the caller. Nothing less will do while the run's tags are not known.
func (a arrival) mayFollow(it *Item) bool { return it.Began > a.oldestRun && it.Since >= a.generation }
