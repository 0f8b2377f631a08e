package serve

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/corral/corral/internal/engine"
	"github.com/corral/corral/internal/entry"
	"github.com/corral/corral/internal/reason"
	"github.com/corral/corral/internal/rules"
	"github.com/corral/corral/internal/stats"
)

// fitsKeep is how long range requests fetch all of a body that was seen to fit.
const fitsKeep = time.Minute

// conclude settles a run whose handler has returned. It reports whether it has
// answered the request too.
func (r *run) conclude() (answered bool) {
	x, rec := r.x, &r.rec
	// With nothing written, outer middleware may be about to render an error, as Echo does.
	silent := rec.status == 0 && x.err == nil && rec.phase == holding
	if _, stated := rules.ContentLength(rec.header); silent && stated {
		rec.WriteHeader(http.StatusOK)
		silent = false
	}
	silent = silent || errors.Is(x.err, ErrUnanswered)
	interrupted, incomplete := r.ctx.Interrupted(), r.judge.incomplete()
	r.cutOff = interrupted != nil || incomplete
	switch {
	case r.fill.Ending() != nil, r.discardIfMisled():
	case r.fill.Alone() && errors.Is(interrupted, context.Canceled):
		r.fail(reason.ClientGone, nil)
	case interrupted != nil, r.fill.Alone() && x.Fill > x.route.Engine.FillTimeout:
		r.fail(reason.Timeout, nil)
	case silent && r.hasStandIn: // it used to answer
		r.fail(reason.HandlerError, nil)
	case silent:
		r.decline(reason.Unanswered, r.note(reason.Unanswered))
	case incomplete:
		r.fail(reason.Incomplete, nil)
	case r.judge.failing, x.err != nil && rec.status/100 != 4:
		r.fail(reason.HandlerError, r.describeFailure)
	default:
		tags, why := r.judge.refusalAtEnd()
		if body := rec.body.contents(); why == reason.None && x.route.Shadow { // the handler's own head goes out
			if why = r.judge.expose(x.label(), len(body) > 0); why == reason.None && r.judge.holdsNonce(body) {
				why = reason.Nonce
			}
		}
		if why == reason.None {
			r.keep(tags)
			return true
		}
		r.decline(why, r.note(why))
	}
	return false
}

// misled reports whether a background run has asked for a value that it was not given.
func (r *run) misled() bool { return r.values != nil && r.values.Missed() != "" }

// discardIfMisled settles such a run, whose result is not the request's, and
// leaves the copy to a refresh in the foreground.
func (r *run) discardIfMisled() bool {
	if !r.misled() {
		return false
	}
	r.x.endpoint.misled.Store(true)
	old := r.fill.Old()
	if old != nil {
		r.x.route.endpoint(old.Route).tally.Advise(r.x.route.cache.Logger, stats.BoundValue, r.values.Missed())
	}
	r.fill.Abandon(reason.ContextValue)
	if old != nil {
		old.NextRefresh.Store(0)
	}
	return true
}

// passThrough settles the run without a response to share, and lets the rest of
// the response go straight to the client.
func (r *run) passThrough(why reason.Code) {
	if r.judge.failing {
		r.fail(reason.HandlerError, nil)
		r.followClient()
	} else {
		r.decline(why, r.note(why))
	}
	if why == reason.Stream || why == reason.Upgrade {
		r.fill.FreeSlot()
	}
	r.pacer.disarmSlow()
	unshared := r.unshared()
	r.rec.relabel(unshared.label())
	r.rec.release()
}

// note says to which other requests it matters that this one's response cannot be shared.
func (r *run) note(why reason.Code) entry.Entry {
	size, known := rules.CompleteLength(r.rec.head)
	switch {
	case why == reason.Partial && known && size <= int64(r.rec.limit) && !r.unranged:
		return entry.Entry{Kind: entry.Fits, Keep: fitsKeep}
	case why == reason.MemoryFull: // a second try would fare no better
		return r.passNote(entry.Transient | entry.Final)
	}
	return r.passNote(entry.Transient.If(rules.IsOdd(r.rec.status, cmp.Or(r.judge.verdict.Refusal, why))))
}

// passNote may be called from any goroutine.
func (r *run) passNote(flags entry.Flags) entry.Entry {
	e := entry.Entry{Kind: entry.Pass, Flags: flags}
	if r.judge.identity() != reason.None { // what one user brought about says nothing about guests
		e.Flags, e.Terms.Asked = flags|entry.Personal, r.ctx.Asked(nil)
	}
	return e
}

// decline settles a run whose response is for its own client only. Any goroutine may call it.
func (r *run) decline(why reason.Code, note entry.Entry) {
	if !r.discardIfMisled() {
		r.fill.Pass(why, note)
	}
	r.followClient()
}

// fail settles a failed run. Waiters get only a status, unless describe gives
// more. Without describe, any goroutine may call it for a timeout.
func (r *run) fail(why reason.Code, describe func() (entry.Entry, bool)) {
	if r.discardIfMisled() {
		return
	}
	r.fill.Fail(why, func() (entry.Entry, []byte, error) {
		// Requests with credentials wait for each other only on a public route, where they share failures too.
		if r.judge.identity() != r.x.credentials {
			return r.passNote(0), nil, nil
		}
		e, local := rules.Failure(r.failureStatus(why)), error(nil)
		if describe != nil {
			if own, shareable := describe(); shareable {
				e, local = own, r.x.err
			}
		}
		e.Terms.Asked = r.ctx.Asked(nil)
		return e, r.x.request.AppendVariant(nil, e.Vary), local
	})
}

func (r *run) failureStatus(why reason.Code) int {
	switch {
	case why == reason.Timeout:
		return http.StatusServiceUnavailable
	case why == reason.HandlerError && r.judge.failing:
		return r.rec.status
	}
	return http.StatusInternalServerError
}

// describeFailure returns the handler's own failure for the waiters, unless it is private.
func (r *run) describeFailure() (e entry.Entry, shareable bool) {
	rec := &r.rec
	if rec.status == 0 {
		rec.head = rec.header
		r.judge.assess(http.StatusInternalServerError, rec.head)
	}
	if cmp.Or(r.judge.refusal(), r.judge.verdict.Private) != reason.None {
		return e, false
	}
	// Only a head that has gone through outer middleware shows whether the body is private.
	unshared := r.unshared()
	if body := rec.body.contents(); len(body) > 0 && (r.hasStandIn || r.judge.expose(unshared.label(), true) != reason.None || r.judge.holdsNonce(body)) {
		return e, false
	}
	e = r.x.request.Describe(rec.recording(), &r.judge.verdict)
	e.Route = r.route
	e.Tags, _ = r.ctx.Tags()
	return e, true
}

// keep settles the run with a response to share, and answers the request.
func (r *run) keep(tags []string) {
	x, rec, budget := r.x, &r.rec, &r.x.route.cache.Engine.Budget
	recording := rec.recording()
	record := r.seal(recording, tags)
	r.reportKept(record)
	if r.values != nil {
		r.fill.Commit(record)
		x.Status = rec.status
		return
	}
	if rec.exposed.Load() {
		rec.body.end(true)
		r.fill.Commit(record)
		x.Status = rec.finish()
		return
	}
	budget.Hold(record.Item, true)
	defer budget.Release(record.Item)
	rec.end()
	recording.Body = record.Bodies[rules.Identity]

	// The head goes first, because that is when some middleware adds to it.
	rules.Apply(x.header, recording.Momentary())
	body := x.writeHead(record.Item, record.At)
	why := r.judge.sentHead(len(recording.Body) > 0)
	if why == reason.None && r.judge.nonced != nil && r.judge.holdsNonce(recording.Body) {
		why = reason.Nonce
	}
	switch {
	case why != reason.None:
		x.Why, x.Stored = why, false
		r.decline(why, r.note(why))
	case len(rules.Union(record.Vary, r.judge.verdict.Vary)) > len(record.Vary):
		r.fill.Commit(r.seal(recording, tags))
	default:
		r.fill.Commit(record)
	}
	// The body comes after the herd's release, so a slow client holds up nobody.
	x.writeBody(body)
}

func (r *run) seal(recording rules.Recording, tags []string) engine.Record {
	x, stored := r.x, r.judge.verdict.Keep > 0 && r.x.err == nil
	e := x.request.Entry(recording, &r.judge.verdict, stored, r.judge.received)
	if !stored {
		e.Keep = engine.HerdKeep
	}
	var askedBefore []string
	if r.rec.sealed {
		askedBefore = r.validating.Terms.Asked
		rules.LimitRenewal(&e, &r.validating.Entry)
	}
	e.Route, e.Tags, e.Terms.Asked, e.Terms.Client = r.route, tags, r.ctx.Asked(askedBefore), x.client()
	return r.fill.Seal(e, x.request.AppendVariant(nil, e.Vary), x.err)
}

func (r *run) reportKept(record engine.Record) {
	x := r.x
	switch {
	case x.err != nil:
		x.Why = reason.HandlerError
	case r.fill.Trial():
	case record.IsNote():
		x.Why = r.judge.verdict.Unstored
	case r.fill.Superseded(record):
		x.Why = reason.Superseded
	case r.rec.sealed:
		x.Why, x.Stored, x.handlerStatus = reason.Revalidated, true, http.StatusNotModified
	default:
		x.Stored = true
	}
}
