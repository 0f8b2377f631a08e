package middleware

import (
	"context"
	"runtime"
	"slices"
	"time"

	"github.com/corral/corral/internal/detach"
	"github.com/corral/corral/internal/entry"
	"github.com/corral/corral/internal/memory"
	"github.com/corral/corral/internal/reason"
)

const (
	// refreshSpacing is how often one copy's requests try to start a refresh.
	refreshSpacing = 100 * time.Millisecond

	firstBackoff = 500 * time.Millisecond
	maxBackoff   = 30 * time.Second
)

// backoff returns how long refreshes pause after some failures in a row.
func backoff(failures int) time.Duration {
	return min(firstBackoff<<min(max(failures-1, 0), 8), maxBackoff)
}

// refreshDue reports whether the request should try to renew a copy that has
// expired or soon will.
func (x *exchange) refreshDue(it *memory.Item) bool {
	ahead := x.route.policy.RefreshAhead
	if ahead > 0 && ahead >= it.Lifetime-it.Age { // or every hit would start one
		ahead = max(0, it.Lifetime-it.Age) / 2
	}
	return x.now >= it.StaleAt()-ahead && !x.traits.has(apart) && int64(x.now) >= it.NextRefresh.Load()
}

// answerAndRefresh answers from a stored copy, and starts its refresh if that is due.
// hasRead is set if the copy has just come from Redis, which then has no newer one.
func (x *exchange) answerAndRefresh(found finding, hasRead bool) {
	if x.claimRefresh(found.item) {
		x.writeBody(x.startRefresh(found, hasRead))
	} else {
		x.answer(found)
	}
}

// claimRefresh reports whether the request has taken the right to refresh a copy.
func (x *exchange) claimRefresh(it *memory.Item) bool {
	next := it.NextRefresh.Load()
	if !x.refreshDue(it) || !it.NextRefresh.CompareAndSwap(next, int64(x.now+refreshSpacing)) {
		return false
	}
	x.search = search{old: it, renewing: it, missed: reason.Expired}
	if x.recall().use != useNothing {
		return false // backing off, or just replaced
	}
	x.claim = x.cache.refreshes.begin(x.key)
	return x.claim != nil
}

// startRefresh refreshes in the foreground, or sends the old copy's head and
// refreshes in the background. It returns the body that is still to be sent.
func (x *exchange) startRefresh(found finding, hasRead bool) (body []byte) {
	var detached bool
	defer func() {
		if !detached {
			x.claim.end()
		}
	}()
	twin := x.detach()
	if twin == nil && x.refresh(hasRead) {
		return nil
	}
	x.accept(found)
	if body = x.writeHead(found.item); twin == nil {
		return body
	}
	// If the head earns a cookie on its way out, the twin's response could depend on it.
	x.chain.Commit(x.w)
	if detached = !x.cookieSent(); detached {
		go func() {
			defer twin.claim.end()
			growStack()
			twin.refresh(hasRead)
		}()
	}
	return body
}

// growStack takes the room that any handler will need, while there are no frames to move.
//
//go:noinline
func growStack() {
	var room [4 << 10]byte
	runtime.KeepAlive(&room)
}

// detach returns a copy of the exchange that outlives the request, or nil if the
// refresh must run in the foreground.
func (x *exchange) detach() *exchange {
	if x.route.policy.ForegroundRefresh || x.tied {
		return nil
	}
	chain := x.chain.Detach()
	if chain == nil {
		return nil
	}
	ctx, safe := detach.Context(x.r.Context())
	if !safe {
		return nil
	}
	twin := *x
	twin.chain, twin.r, twin.header = chain, x.r.Clone(ctx), x.header.Clone()
	twin.w = nobody(twin.header)
	twin.key, twin.wishes, twin.background = slices.Clone(x.key), nil, true
	twin.traits &^= hasValidators | hasRange
	return &twin
}

// refresh replaces x.renewing, unless another instance does, and reports
// whether it has answered the request.
func (x *exchange) refresh(hasRead bool) bool {
	ctx := x.r.Context()
	if x.background {
		ctx = x.cache.ctx
	}
	found, t := x.seek(ctx, hasRead)
	if t == nil {
		if x.claim.settle(); found.use == useFresh && !x.background {
			x.answer(found)
			return true
		}
		return false
	}
	defer x.countRefresh(time.Now())
	x.run(*t)
	return true
}

// weighForRefresh looks for news of the copy that is being renewed. Any finding
// makes the run needless.
func (x *exchange) weighForRefresh(it *memory.Item, valid bool, source reason.Code) finding {
	old := x.renewing
	if !valid || it.Ended <= old.Ended {
		return finding{}
	}
	switch {
	case it.Kind == entry.Failure || it.Kind == entry.LocalFailure:
		x.failures = max(x.failures, it.Failures)
		until := it.At + backoff(it.Failures)
		if x.now >= until {
			return finding{}
		}
		old.NextRefresh.Store(int64(until))
	case it.Flags.Has(entry.Personal):
		if !x.traits.has(hasCredentials) || it.Gone(x.now) {
			return finding{}
		}
	case it.Kind == entry.Fits:
		return finding{}
	case it.IsNote(): // the response can no longer be stored
		x.cache.memory.Drop(old)
	case it.Kind == entry.Variants || it.Flags.Has(entry.NoReuse):
	case x.now >= it.StaleAt():
		return finding{}
	case !x.traits.has(hasCredentials) || it.Flags.Has(entry.Public):
		return finding{it, useFresh, source}
	}
	return finding{use: answered}
}

// untilClose returns ctx, cancelled also when the cache closes.
func (c *Cache) untilClose(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(c.ctx, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}
