package middleware

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"

	"github.com/zeebo/xxh3"
	"golang.org/x/sync/singleflight"

	"github.com/corral/corral/internal/entry"
	"github.com/corral/corral/internal/memory"
	"github.com/corral/corral/internal/reason"
	"github.com/corral/corral/internal/store"
	"github.com/corral/corral/locks"
)

// maxPurgedWaits is how many runs on other instances a purge may spoil before
// this instance runs for itself.
const maxPurgedWaits = 2

// flight is the lead of one key's requests on this instance. singleflight only
// coordinates: the work stays on the leader's own goroutine, where its panics
// and its response writer belong.
type flight struct {
	group  *singleflight.Group
	key    string
	signal chan *landing // carries nil to the leader, then its landing back
	landed bool
}

// landing is what a flight leaves its waiters, who each weigh it for themselves.
type landing struct {
	item, old *memory.Item
	source    reason.Code
}

// join returns the landing of the key's flight, or that the caller leads a new
// one, or neither if gone is closed first.
func (f *flight) join(gone <-chan struct{}, waiting *atomic.Int64) (l *landing, leads bool) {
	landed := f.group.DoChan(f.key, func() (any, error) {
		select {
		case f.signal <- nil:
			return <-f.signal, nil
		case <-gone:
			return &landing{}, nil
		}
	})
	waiting.Add(1)
	defer waiting.Add(-1)
	select {
	case <-f.signal:
		return nil, true
	case result := <-landed:
		return result.Val.(*landing), false
	case <-gone:
		return nil, false
	}
}

// land releases the waiters. Only the first call counts.
func (f *flight) land(l landing) {
	if f != nil && !f.landed {
		f.landed = true
		f.group.Forget(f.key) // at once, so that no later request joins a finished flight
		f.signal <- &l
	}
}

// crowd counts requests by a hash of their keys, which singleflight does not. A
// count that is too high only sends a request through singleflight needlessly.
type crowd [1 << 12]headcount

// headcount is how many requests read Redis, and how many are aboard a flight.
type headcount struct{ readers, passengers atomic.Int32 }

func (c *crowd) of(key []byte) *headcount { return &c[xxh3.Hash(key)%uint64(len(c))] }

// turn is the right to run the handler, and what must be given back after it.
type turn struct {
	flight *flight
	lease  *store.Lease
	slot   bool
}

// collapse finds what memory lacked, once for all of a key's requests here.
func (x *exchange) collapse() finding {
	// A flight that is under way has read Redis already, and will again.
	aboard := &x.cache.crowd.of(x.key).passengers
	hasRead := x.traits.has(apart) || aboard.Load() == 0
	if hasRead {
		if found := x.read(); found.use != useNothing {
			return found
		}
	}
	if x.traits.has(apart) {
		return finding{use: useHandler}
	}
	if x.now-x.arrived > 3*x.route.policy.FillTimeout+x.cache.options.LockTTL {
		return x.giveUp(reason.Timeout) // two failed runs would have ended by now
	}
	aboard.Add(1)
	defer aboard.Add(-1)
	f := &flight{group: &x.cache.flights, key: string(x.key), signal: make(chan *landing)}
	l, leads := f.join(x.r.Context().Done(), &x.cache.stats.waiting)
	switch {
	case leads:
		return x.lead(f, hasRead)
	case l == nil:
		return x.leave()
	}
	x.endWait()
	x.weigh(l.old, reason.Memory) // to have it as a stand-in
	return x.weigh(l.item, l.source)
}

// lead looks further for the whole flight, and runs the handler if it must.
func (x *exchange) lead(f *flight, hasRead bool) finding {
	defer f.land(landing{})
	found, t := x.seek(x.r.Context(), hasRead)
	if t != nil {
		t.flight = f
		x.run(*t)
		return finding{use: answered}
	}
	source := reason.Redis
	if found.use == useShared || found.use == useFailure {
		source = reason.Collapsed
	}
	f.land(landing{found.item, x.old, source})
	return found
}

// seek returns either a finding or the turn to run the handler.
func (x *exchange) seek(ctx context.Context, hasRead bool) (finding, *turn) {
	// A flight that landed between this request's look at memory and the start of
	// its own has left its result there.
	x.now = x.cache.clock.Now()
	found := x.recall()
	if found.use == useNothing && !hasRead {
		found = x.read()
	}
	if found.use != useNothing {
		return found, nil
	}
	if x.renewing != nil {
		return x.contend(ctx)
	}
	if refreshed := x.cache.refreshes.of(x.key); refreshed != nil {
		defer x.beginWait()()
		select {
		case <-refreshed:
			x.endWait()
			return finding{}, nil
		case <-ctx.Done():
			return x.leave(), nil
		}
	}
	return x.contend(ctx)
}

// contend takes the key's lock, or waits for its holder. Either way it looks
// again, because a run may have ended since the last look.
func (x *exchange) contend(ctx context.Context) (finding, *turn) {
	key := x.redisKey()
	for purgedWaits := 0; ; {
		t := &turn{}
		if found := x.queue(ctx, t); found.use != useNothing {
			return found, nil
		}
		if !x.online() || x.unlocked || purgedWaits == maxPurgedWaits {
			return finding{}, t
		}
		var err error
		t.lease, err = x.cache.store.TryLock(key)
		held := errors.Is(err, locks.ErrHeld)
		switch {
		case held && x.renewing != nil && !x.background:
			x.giveBack(t)
			return finding{use: answered}, nil
		case held:
			x.giveBack(t)
			generation := x.cache.log.Generation()
			if !x.awaitHolder(ctx, key) {
				return x.leave(), nil
			}
			if generation != x.cache.log.Generation() {
				purgedWaits++
			}
		default:
			x.afterRedis(err)
		}
		if found := x.reread(key); found.use != useNothing {
			x.giveBack(t)
			return found, nil
		}
		if !held {
			return finding{}, t
		}
	}
}

// awaitHolder waits for another instance's run, and reports whether ctx lasted.
func (x *exchange) awaitHolder(ctx context.Context, key store.Key) bool {
	// A holder gives up at FillTimeout. One that does not is not ours to wait for.
	bounded, cancel := context.WithTimeout(ctx, x.route.policy.FillTimeout+x.cache.options.LockTTL)
	defer cancel()
	defer x.beginWait()()
	err := x.cache.store.Wait(bounded, key)
	if x.endWait(); bounded.Err() != nil {
		x.unlocked = true
	} else {
		x.afterRedis(err)
	}
	return ctx.Err() == nil
}

// queue takes a MaxFills slot for t. Failing that, it says what to do instead.
func (x *exchange) queue(ctx context.Context, t *turn) finding {
	slots := x.route.slots
	if slots == nil {
		return finding{}
	}
	if t.slot = slots.TryAcquire(1); t.slot {
		return finding{}
	}
	if x.standIn() == nil {
		bounded, cancel := context.WithTimeout(ctx, x.arrived+x.route.policy.FillTimeout-x.cache.clock.Now())
		defer cancel()
		defer x.beginWait()()
		t.slot = slots.Acquire(bounded, 1) == nil
		x.endWait()
	}
	switch {
	case t.slot:
		return finding{}
	case ctx.Err() != nil:
		return x.leave()
	}
	return x.giveUp(reason.Overloaded)
}

// giveBack ends a turn that was not used.
func (x *exchange) giveBack(t *turn) {
	if t.lease != nil {
		t.lease.Release()
	}
	if t.slot {
		x.route.slots.Release(1)
	}
	t.lease, t.slot = nil, false
}

// beginWait counts the request as waiting until the returned function is called.
func (x *exchange) beginWait() (end func()) {
	waiting := &x.cache.stats.waiting
	waiting.Add(1)
	return func() { waiting.Add(-1) }
}

func (x *exchange) endWait() {
	x.now, x.waited = x.cache.clock.Now(), true
	x.wait = x.now - x.arrived
}

// giveUp makes the 503 for a request, and its flight, that got no turn.
func (x *exchange) giveUp(why reason.Code) finding {
	it := &memory.Item{At: x.now, Began: x.now, Since: x.cache.log.Generation()}
	it.Entry = failure(why, http.StatusServiceUnavailable)
	it.Flags |= entry.Final
	it.Prepare()
	return finding{it, useFailure, why}
}

// leave ends a request whose context ended while it waited. If that was a
// deadline, somebody may still read the answer, and it must not be an empty 200.
func (x *exchange) leave() finding {
	if x.endWait(); x.renewing == nil {
		x.answerFailure(x.giveUp(reason.ClientGone).item)
	}
	return finding{use: answered}
}
