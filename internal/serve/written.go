package serve

import (
	"cmp"
	"net/http"

	"github.com/corral/corral/internal/engine"
	"github.com/corral/corral/internal/reason"
	"github.com/corral/corral/internal/rules"
)

// This file makes a run its recorder's owner: it acts on the response as that is written.

// onHead judges the response as soon as its head is known, so that one which
// cannot be shared releases its herd and passes straight through.
func (r *run) onHead() {
	rec, old := &r.rec, r.validating
	renews := old != nil && rec.status == http.StatusNotModified
	if renews {
		rec.status, rec.head = old.Status, rules.Renew(&old.Entry, rec.outer, rec.head)
		r.ctx.Tag(old.Tags...)
	}
	r.judge.assess(rec.status, rec.head)
	// A rate limit or an ended context says no more about the resource than an error does.
	r.judge.failing = rec.status >= http.StatusInternalServerError && (r.hasStandIn || r.judge.verdict.Keep == 0) ||
		rec.status == http.StatusTooManyRequests && r.fill.Refreshes() ||
		rec.status >= http.StatusBadRequest && r.ctx.Interrupted() != nil
	if why := cmp.Or(r.judge.refusal(), r.judge.verdict.Refusal); why != reason.None && !r.judge.failing {
		r.passThrough(why)
	}
	if renews {
		_, _ = rec.write(old.Bodies[rules.Identity])
		rec.sealed = true
	}
}

func (r *run) onTags(tags []string) { r.ctx.Tag(tags...) }

func (r *run) toClient(send func()) { r.pacer.toClient(send) }

func (r *run) onWrite(size int) {
	// Another goroutine has settled the fill. A run past FillTimeout is held, for the old copy's sake.
	if ending := r.fill.Ending(); ending != nil && !ending.Failed {
		r.passThrough(ending.Why)
	} else if why := r.ctx.Refusal(); why != reason.None && r.rec.phase == teeing { // waiters may be following the body
		r.passThrough(why)
	} else if size >= largeBody && r.pacer.slow == nil && r.values == nil && !r.hasStandIn && !r.judge.failing && r.x.request.WantsWhole() {
		r.pacer.slow = r.x.route.cache.Engine.AfterFunc(slowAfter, r.sendSlowBody)
	}
}

// onFlush sends the client what has been written, and goes on recording.
func (r *run) onFlush() {
	if r.judge.failing && r.hasStandIn {
		return
	}
	_, known := rules.ContentLength(r.rec.head)
	if !known && r.pacer.stream == nil && (r.rec.phase < passing || r.fill.HasSlot()) {
		r.pacer.stream = r.x.route.cache.Engine.AfterFunc(streamAfter, r.streams)
	}
	if ending := r.fill.Ending(); r.rec.phase < passing && ending != nil && !ending.Failed {
		r.passThrough(ending.Why)
	}
	r.sendAsWritten()
}

func (r *run) sendAsWritten() {
	if r.rec.phase != holding {
		return
	}
	if why := r.judge.expose(r.x.label(), true); why != reason.None {
		r.passThrough(why)
	} else {
		r.rec.tee()
	}
}

// sendSlowBody lets the client have a large body as it is written. So may the
// waiters, where no later read of the handler's can make it personal and its
// length shows that it will fit.
func (r *run) sendSlowBody() {
	r.rec.mu.Lock()
	defer r.rec.mu.Unlock()
	if r.pacer.stopped {
		return
	}
	r.sendAsWritten()
	q := &r.x.request
	if r.rec.phase != teeing || q.Policy.Cautious() || r.rec.body.declared == 0 || r.judge.verdict.NoReuse ||
		r.judge.nonced != nil || r.ctx.Refusal() != reason.None {
		return
	}
	it := &engine.Item{Entry: q.Entry(r.rec.recording(), &r.judge.verdict, false, r.judge.received)}
	it.Bodies[rules.Identity], it.Variant = nil, engine.VariantName(q.AppendVariant(nil, it.Vary))
	it.Payload = &page{Page: q.Policy.NewPage(&it.Entry), live: &r.rec.body}
	r.fill.Show(it)
}

// streams releases the herd from a response that may never end.
func (r *run) streams() {
	r.fill.FreeSlot()
	r.decline(reason.Stream, r.passNote(0))
}
