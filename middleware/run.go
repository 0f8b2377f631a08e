package middleware

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/corral/corral/internal/clock"
	"github.com/corral/corral/internal/entry"
	"github.com/corral/corral/internal/memory"
	"github.com/corral/corral/internal/purge"
	"github.com/corral/corral/internal/reason"
	"github.com/corral/corral/internal/rules"
)

// streamAfter is how long a response of unknown length may stay open after its
// first flush before it counts as a stream.
const streamAfter = time.Second

// run is one execution of the handler. It settles exactly once, which ends its
// turn and tells the herd; the handler may go on for its own client after that.
type run struct {
	x *exchange
	turn
	recorder
	// alone is set if nobody waits for the run. It then belongs to its client.
	alone bool

	request *http.Request
	cancel  context.CancelFunc
	began   clock.Instant
	stamp   purge.Stamp
	paths   [2]purge.Subject

	// validating is the copy whose validators the handler was given.
	validating  *memory.Item
	revalidated bool
	verdict     rules.Verdict
	// failing is set by a status that makes the run a failure.
	failing bool
	// hasStandIn is set if the client can do without the run's failure.
	hasStandIn bool
	cutShort   atomic.Bool

	timeout, streamTimer *time.Timer
	freeSlot, follow     sync.Once

	settling sync.Once
	settlement
}

// runAlone runs the handler for a request that neither waits nor is waited for.
func (x *exchange) runAlone(found finding) {
	x.marked = found.item != nil && found.item.Kind == entry.Pass && x.now-found.item.At < passKeep/10
	switch {
	case x.wishes != nil && x.wishes.OnlyIfCached:
		x.answerFailure(&memory.Item{Entry: failure(reason.OnlyIfCached, http.StatusGatewayTimeout)})
	case x.traits.has(outerCookie):
		if x.body != nil {
			x.r = withBody(x.r, bytes.NewReader(x.body))
		}
		x.bypass(reason.SetCookie)
	default:
		var t turn
		if !x.traits.has(hasCredentials) && found.why != reason.Stream {
			if found := x.queue(x.r.Context(), &t); found.use == useFailure {
				x.answerFailure(found.item)
			}
			if x.route.slots != nil && !t.slot {
				return
			}
		}
		x.run(t)
	}
}

// run runs the handler, settles the run, and answers the request.
func (x *exchange) run(t turn) {
	x.redisKey() // fills x in now, because the run's timers may only read it
	r := &run{x: x, turn: t, alone: t.flight == nil && x.renewing == nil}
	r.began, r.stamp, r.paths = x.cache.clock.Now(), x.cache.log.Stamp(), pathSubjects(x.r)
	r.hasStandIn = x.standIn() != nil
	x.outcome, x.why = Miss, x.whyMissed()
	defer r.cleanUp()
	r.prepareRequest()
	if !r.alone {
		r.timeout = time.AfterFunc(x.route.policy.FillTimeout, r.timedOut)
	}
	returned := r.call()
	r.releaseSlot() // before any answer, which a client may read slowly
	if returned && !r.conclude() {
		return
	}
	if x.background {
		x.why, x.status = r.why, r.status
		return
	}
	// What a handler wrote before corral recovered or cancelled it is no answer.
	if r.failed && !r.exposed.Load() && (x.standIn() != nil || !x.ran || r.cutShort.Load()) {
		x.ran, r.out.ResponseWriter = false, nobody{} // a router may still render its error through the recorder
		x.answerFailure(&memory.Item{Entry: failure(r.why, r.failureStatus(r.why))})
		return
	}
	r.answerOwn()
}

// call runs the chain, and reports whether it returned. A panic goes on to the
// app's own recovery, unless the old copy stands in or there is no client.
func (r *run) call() (returned bool) {
	x := r.x
	defer func() {
		x.fill, x.called = x.cache.clock.Now()-r.began, true
		if returned {
			return
		}
		r.fail(reason.Panic, nil)
		if !x.background && (!r.failed || x.standIn() == nil || r.exposed.Load()) {
			x.why, x.status = reason.Panic, http.StatusInternalServerError
			r.abort(x.label())
		} else if cause := recover(); cause != nil && cause != http.ErrAbortHandler { //nolint:errorlint // as net/http compares it
			x.cache.options.Logger.Error("corral: the handler panicked; the old copy stands in",
				"route", x.tally.name, "panic", cause, "stack", string(debug.Stack()))
		}
	}()
	x.err = x.chain.Next(&r.recorder, r.request)
	x.ran = true
	return true
}

// conclude settles a run whose handler has returned. It reports whether the
// request still needs its answer.
func (r *run) conclude() bool {
	x := r.x
	// With nothing written, outer middleware may be about to render an error, as Echo does.
	silent := r.status == 0 && x.err == nil && !r.passing
	if _, stated := rules.ContentLength(r.header); silent && stated {
		r.WriteHeader(http.StatusOK)
		silent = false
	}
	x.pattern = x.chain.Pattern(r.request)
	declared, known := rules.ContentLength(r.head)
	short := known && declared != int64(len(r.body)) && x.r.Method != http.MethodHead && bodyAllowed(r.status)
	switch silent = silent || errors.Is(x.err, ErrUnanswered); {
	case r.alone && errors.Is(r.request.Context().Err(), context.Canceled):
		r.fail(reason.ClientGone, nil)
	case r.request.Context().Err() != nil, r.alone && x.fill > x.route.policy.FillTimeout:
		r.fail(reason.Timeout, nil) // the handler may have stopped midway
	case silent && r.hasStandIn: // it used to answer
		r.fail(reason.HandlerError, nil)
	case silent:
		r.decline(reason.Unanswered)
	case short, r.failedLate, x.err != nil && len(r.body) > 0:
		r.fail(reason.Incomplete, nil)
	case r.failing, x.err != nil && r.status/100 != 4:
		r.fail(reason.HandlerError, r.describeFailure)
	default:
		if why := r.refusalAtEnd(); why != reason.None {
			r.decline(why)
		} else {
			return !r.keep()
		}
	}
	return true
}

// answerOwn gives the client what the handler wrote.
func (r *run) answerOwn() {
	x := r.x
	x.outcome, x.why = r.unshared()
	r.relabel(x.label())
	r.finish()
	if x.status = r.out.finish(); r.failed && r.out.flushed && (r.why == reason.Incomplete || r.request.Context().Err() != nil) {
		r.breakOff()
	}
}

// unshared returns what to report for a run that settled without a response to share.
func (r *run) unshared() (Outcome, reason.Code) {
	if r.x.traits.has(hasCredentials) && !r.verdict.Public && !r.failed {
		return Bypass, reason.Credentials
	}
	return Miss, r.why
}

// timedOut ends the run for the herd. It goes on only while its client needs it.
func (r *run) timedOut() {
	if r.fail(reason.Timeout, nil); r.failed && r.hasStandIn && !r.exposed.Load() {
		r.cutShort.Store(true)
		r.cancel()
	}
	r.followClient()
}

// streams releases the herd from a response that may never end.
func (r *run) streams() {
	r.decline(reason.Stream)
	r.releaseSlot()
	r.letGo.Store(true)
}

// followClient makes a run that the herd no longer needs end when its client leaves.
func (r *run) followClient() {
	r.follow.Do(func() {
		if r.x.background {
			r.cancel()
		} else if !r.alone {
			stop := context.AfterFunc(r.x.r.Context(), r.cancel)
			context.AfterFunc(r.request.Context(), func() { stop() })
		}
	})
}

func (r *run) releaseSlot() {
	r.freeSlot.Do(func() { r.x.giveBack(&turn{slot: r.slot}) })
}

func (r *run) cleanUp() {
	for _, timer := range [...]*time.Timer{r.timeout, r.streamTimer} {
		if timer != nil {
			timer.Stop()
		}
	}
	r.settle(settlement{}, nil)
	r.releaseSlot()
	r.cancel()
	r.x.failed = r.failed
}

// failure describes a failure of which the waiters get only the status.
func failure(why reason.Code, status int) entry.Entry {
	e := entry.Entry{Kind: entry.Failure, Reason: why.String(), Status: status}
	e.Fields = []entry.Field{
		{Name: "Cache-Control", Values: []string{"no-store"}},
		{Name: "Content-Type", Values: []string{"text/plain; charset=utf-8"}},
	}
	if status == http.StatusServiceUnavailable {
		e.Fields = append(e.Fields, entry.Field{Name: "Retry-After", Values: []string{"1"}})
	}
	e.Bodies[rules.Identity] = []byte(http.StatusText(status) + "\n")
	return e
}
