package serve

import (
	"context"
	"net/http"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"github.com/corral/corral/internal/engine"
	"github.com/corral/corral/internal/entry"
	"github.com/corral/corral/internal/reason"
	"github.com/corral/corral/internal/rules"
	"github.com/corral/corral/internal/stats"
	"github.com/corral/corral/internal/watch"
)

// run is one execution of the handler under a fill. It belongs to the handler's
// goroutine. Its timers may use only fill, the recorder under its lock, and the
// fields that are atomic or never change.
type run struct {
	x    *exchange
	fill *engine.Fill
	rec  recorder
	// ctx is the handler's context, and request its request.
	ctx     *watch.Run
	cancel  context.CancelFunc
	request *http.Request
	// values is nil unless the run is in the background.
	values *watch.Detached
	// hasStandIn is set if the client can do without the run's failure.
	hasStandIn bool
	// cutShort is set if corral has cancelled the run at FillTimeout.
	cutShort  atomic.Bool
	following sync.Once

	// validating is the copy whose validators the handler was given.
	validating *engine.Item
	// unranged is set if the handler was asked for the whole body, whatever the client asked.
	unranged bool
	// cutOff is set if the handler has stopped before the end of its response.
	cutOff bool
	// route is the pattern that the handler matched.
	route string

	// The recorder's lock guards these while the handler runs.
	judge judge
	pacer pacer
}

// runHandler runs the handler, settles the fill, and answers the request. It returns the run, which has ended.
func runHandler(x *exchange, fill *engine.Fill, values *watch.Detached) *run {
	defer fill.Close()
	r := &run{x: x, fill: fill, values: values, hasStandIn: fill.StandIn() != nil}
	x.Outcome, x.Why = stats.Miss, fill.Missed()
	if x.Why == reason.Reload {
		x.forward = rules.Requested
	}
	r.prepare()
	defer r.cleanUp()
	fill.OnTimeout(r.timedOut)
	if r.call() && r.conclude() {
		return r
	}
	ending := fill.Ending()
	switch {
	case values != nil:
		x.Why, x.Status = ending.Why, r.rec.status
	// What a handler wrote before corral recovered or cancelled it is no answer.
	case ending.Failed && !r.rec.exposed.Load() && (fill.StandIn() != nil || !x.answered || r.cutShort.Load()):
		r.answerForHandler(ending.Why)
	default:
		r.answerOwn()
	}
	return r
}

// newContext returns the context beneath the handler's. A shared run goes on if
// its client leaves. The server's deadline still holds, but for the time in the queue.
func (r *run) newContext() (context.Context, context.CancelFunc) {
	ctx := r.x.request.Context()
	if r.values != nil {
		ctx, cancel := context.WithCancel(ctx)
		stop := context.AfterFunc(r.x.route.cache.Engine.Context(), cancel)
		return ctx, func() { stop(); cancel() }
	}
	if r.fill.Alone() {
		return context.WithCancel(ctx)
	}
	if deadline, ok := ctx.Deadline(); ok {
		return context.WithDeadline(context.WithoutCancel(ctx), deadline.Add(r.fill.Queued()))
	}
	return context.WithCancel(context.WithoutCancel(ctx))
}

// prepare makes the handler's request and writer. A shared run asks for the whole response.
func (r *run) prepare() {
	x, q := r.x, &r.x.request
	var ctx context.Context
	ctx, r.cancel = r.newContext()
	r.ctx = x.endpoint.keys.Watch(ctx, r.fill, q.RequestURI)
	r.ctx.Cookies = x.header["Set-Cookie"]
	if !q.IsRead() { // it may be a mutation, which each waiter must make for itself even if this one fails
		r.ctx.OnNoStore = func() { r.decline(reason.NoStore, r.passNote(0)) }
	}
	r.request = x.withContent().Clone(r.ctx)
	out := clientWriter{ResponseWriter: x.w, ctx: r.ctx, label: x.label(), policy: q.Policy}

	old, note := r.fill.Old(), r.fill.Note()
	ask := rules.Ask{Unranged: r.fill.HadCopy() || note != nil && note.Kind == entry.Fits}
	if old != nil && q.Method == http.MethodGet && !r.fill.Trial() { // a validator can be forgotten as a purge can
		ask.Validators = pageOf(old).HandlersValidators()
		if old.Expired() || old.Lost() || old.Terms.Unsettled { // a change within the second would not show in the date
			ask.Validators.LastModified = ""
		}
	}
	if ask.Validators != (rules.Validators{}) {
		r.validating = old
	}
	ask.Whole = !r.fill.Alone() || r.validating != nil
	if x.route.Shadow {
		out.policy = nil
	} else if q.Prepare(r.request.Header, ask) {
		out.conditions = q.Header
	}
	r.unranged = ask.Unranged
	r.judge, r.pacer.fill = judge{x: x, rec: &r.rec, ctx: r.ctx}, r.fill
	r.rec.start(r, out, q.Policy.MaxBodyBytes, &x.route.cache.Engine.Budget)
	r.ctx.Adopt(r.rec.header)
	if r.values == nil {
		r.ctx.Adopt(x.header)
	}
}

// call runs the chain, and reports whether it returned. A panic goes on to the
// app's own recovery, unless the old copy stands in or there is no client.
func (r *run) call() (returned bool) {
	x := r.x
	var err error
	defer func() {
		r.afterHandler()
		x.answered, x.err = returned, err
		if returned {
			return
		}
		r.fail(reason.Panic, nil)
		if r.values == nil && (!r.fill.Ending().Failed || r.fill.StandIn() == nil || r.rec.exposed.Load()) {
			x.Why, x.Status = reason.Panic, http.StatusInternalServerError
			r.rec.abort(x.label())
		} else if cause := recover(); cause != nil && cause != http.ErrAbortHandler && !r.misled() { //nolint:errorlint // as net/http compares it
			x.route.cache.Logger.Error("corral: the handler panicked; the old copy stands in",
				"route", x.tally().Name, "panic", cause, "stack", string(debug.Stack()))
		}
	}()
	err = x.next(&r.rec.out, &r.rec, r.request)
	return true
}

// afterHandler takes the response back from the timers, and notes what the run has shown.
func (r *run) afterHandler() {
	x := r.x
	r.fill.FreeSlot() // before any answer, which a client may read slowly
	r.rec.locked(r.pacer.stop)
	x.Fill, x.Ran = x.route.cache.Engine.Now()-r.fill.Began(), true
	r.onTags(watch.TakeTags(r.rec.header))
	r.route = x.chain.Pattern(r.request)
	if inner, ok := x.chain.(router); ok {
		r.route = inner.Matched(x.request.Request, r.request)
	}
	x.setPattern(r.route)
	r.advise()
}

// advise tells the user what has kept the response from being shared more widely.
func (r *run) advise() {
	x, log := r.x, r.x.route.cache.Logger
	if !x.route.Rules.Cautious() || x.credentials != reason.None {
		return
	}
	if !r.judge.verdict.Public {
		for _, name := range r.ctx.Personal() {
			x.tally().Advise(log, stats.ContextValue, name)
		}
	}
	for _, name := range x.request.UnknownHeaders() {
		if len(rules.Union(r.judge.verdict.Vary, []string{name})) > len(r.judge.verdict.Vary) {
			x.tally().Advise(log, stats.Header, name)
		}
	}
}

// answerOwn gives the client what the handler wrote.
func (r *run) answerOwn() {
	x, ending := r.x, r.fill.Ending()
	x.report = r.unshared()
	r.rec.relabel(x.label())
	x.Status = r.rec.finish()
	if ending.Failed && r.rec.out.flushed && r.cutOff {
		breakOff(&r.rec.out)
	}
}

// answerForHandler answers a client whose own run has failed, with the old copy if that may stand in.
func (r *run) answerForHandler(why reason.Code) {
	x, now := r.x, r.x.route.cache.Engine.Now()
	x.answered, r.rec.out.ResponseWriter = false, nobody{} // a router may still render its error through the recorder
	r.rec.end()
	old := r.fill.StandIn()
	if old == nil {
		x.refuse(why, r.failureStatus(why))
		return
	}
	if why == reason.HandlerError && r.judge.failing {
		x.handlerStatus = r.rec.status
	}
	x.answer(engine.Result{Kind: engine.Stale, Why: reason.StaleIfError, Item: old}, now)
}

// unshared returns the report of a run that has settled without a response to share.
func (r *run) unshared() report {
	report, ending := r.x.report, r.fill.Ending()
	report.Why = ending.Why
	if why := r.judge.personal(); why != reason.None && !ending.Failed {
		report.Outcome, report.Why, report.forward = stats.Bypass, why, rules.Bypass
	}
	return report
}

// timedOut ends the run for the herd. It goes on only while its client needs it.
func (r *run) timedOut() {
	r.fail(reason.Timeout, nil)
	if r.fill.Ending().Failed && r.hasStandIn && !r.rec.exposed.Load() {
		r.cutShort.Store(true)
		r.cancel()
	}
	r.followClient()
}

// followClient makes a run that the herd no longer needs end when its client leaves.
func (r *run) followClient() {
	r.following.Do(func() {
		if r.values != nil {
			r.cancel()
		} else if !r.fill.Alone() {
			stop := context.AfterFunc(r.x.request.Context(), r.cancel)
			context.AfterFunc(r.ctx.Beneath(), func() { stop() })
		}
	})
}

func (r *run) cleanUp() {
	r.ctx.End()
	r.cancel()
	r.fill.Close() // before the wait for a slow client
	r.rec.end()
	r.x.Failed = r.fill.Ending().Failed
	if r.x.parent != nil { // a page that is made from this one must go when it does
		tags, _ := r.ctx.Tags()
		r.x.parent.Tag(tags...)
		r.x.parent.Refuse(r.ctx.Refusal())
	}
}
