package engine

import (
	"github.com/corral/corral/internal/clock"
	"github.com/corral/corral/internal/reason"
)

// Kind says what a caller is to do with a result.
type Kind uint8

// The kinds of result.
const (
	// None: nothing was found. Why says why the last copy would not do.
	None Kind = iota
	// Hit: the item is fresh.
	Hit
	// Stale: the item has expired, and may be used all the same.
	Stale
	// Shared: the item is the result of a run that the caller waited for.
	Shared
	// Live: the item is the beginning of such a run's result. See [Fill.Show].
	Live
	// Failed: the item describes the failure of such a run.
	Failed
	// Refused: the caller got no turn, or left. There is no item.
	Refused
	// Moved: the item's Fit was Elsewhere. Change the key, and ask again.
	Moved

	// pass: the caller is to run for itself. Acquire turns this into a Fill.
	pass
)

// Result is what the engine has for a caller.
type Result struct {
	Kind Kind
	Why  reason.Code
	Item *Item
	// Cause is the failure that a stale item stands in for, if a run failed.
	Cause *Item
}

// Peek looks in memory, and allocates nothing. It returns Hit or Stale if the
// caller has nothing to wait for or to start, and otherwise None. Either way
// Item is set if the key has one that no purge has voided.
func (e *Engine) Peek(key []byte, p *Policy, now clock.Instant) Result {
	trusted := e.log.Trusted(now) // before the purge check, for which it vouches
	it := e.memory.Get(key, now)
	if it == nil || !e.valid(it, p, now) {
		return Result{}
	}
	if e.refreshDue(it, p, now) {
		return Result{Item: it}
	}
	return e.freshness(it, p, now, trusted, reason.Memory)
}

// vouched reports whether the purge log is sure that no purge has voided the item.
func (e *Engine) vouched(it *Item) bool { return it.Survives(&e.log.Index) && !it.Lost() }

// valid is vouched, but lets StaleIfOffline make up for a lost log.
func (e *Engine) valid(it *Item, p *Policy, now clock.Instant) bool {
	return it.Survives(&e.log.Index) && (!it.Lost() || now < it.Contact()+p.StaleIfOffline)
}

// tolerates reports whether the policy accepts that purges may be missed now.
func (e *Engine) tolerates(p *Policy, now clock.Instant) bool {
	return p.StaleIfOffline > 0 && now < e.log.Contact()+p.StaleIfOffline
}

// freshness says what a valid item is good for, by the clock and the log.
func (e *Engine) freshness(it *Item, p *Policy, now clock.Instant, trusted bool, source reason.Code) Result {
	offline := !trusted && now >= it.Began+e.config.OfflineTTL
	r := Result{Hit, source, it, nil}
	switch left := it.StaleAt() - now; {
	case offline && !e.tolerates(p, now):
		return Result{Why: reason.RedisDown, Item: it}
	case left <= -it.StaleWhileRevalidate:
		return Result{Why: reason.Expired, Item: it}
	case left <= 0 || it.Lost():
		r.Kind, r.Why = Stale, reason.Refreshing
	}
	if offline || it.Lost() {
		r.Why = reason.StaleIfOffline
	}
	return r
}

// refreshDue reports whether a caller should try to renew a copy that has expired or soon will.
func (e *Engine) refreshDue(it *Item, p *Policy, now clock.Instant) bool {
	ahead := p.RefreshAhead
	if it.Terms.Unsettled { // a run before its end would be no better
		ahead = 0
	} else if ahead > 0 && ahead >= it.Lifetime-it.Age { // or every hit would start one
		ahead = max(0, it.Lifetime-it.Age) / 2
	}
	due := now >= it.StaleAt()-ahead || it.Lost() && int64(now) >= e.nextRecovery.Load()
	return due && int64(now) >= it.NextRefresh.Load()
}
