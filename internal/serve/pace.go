package serve

import (
	"time"

	"github.com/corral/corral/internal/engine"
	"github.com/corral/corral/internal/reason"
	"github.com/corral/corral/internal/rules"
)

const (
	// streamAfter is how long a response of unknown length may stay open after its
	// first flush before it counts as a stream.
	streamAfter = time.Second
	// A body is sent as it is written if the handler still runs slowAfter after its first largeBody bytes.
	largeBody = 32 << 10
	slowAfter = 50 * time.Millisecond
	// clientPatience is how long in all a run may wait for its client and keep its slot.
	clientPatience = 50 * time.Millisecond
)

// pacer holds the timers that notice a slow handler or a slow client. The recorder's lock guards it.
type pacer struct {
	stream, slow *time.Timer
	stopped      bool
	// blocked is how long the run has waited for its client.
	blocked time.Duration
}

func (r *run) onWrite(size int) {
	// Another goroutine has settled the fill. A run past FillTimeout is held, for the old copy's sake.
	if ending := r.fill.Ending(); ending != nil && !ending.Failed {
		r.passThrough(ending.Why)
	} else if size >= largeBody && r.slow == nil && r.values == nil && !r.hasStandIn && !r.failing && r.x.request.WantsWhole() {
		r.slow = r.x.route.cache.Engine.AfterFunc(slowAfter, r.sendSlowBody)
	}
}

// onFlush sends the client what has been written, and goes on recording.
func (r *run) onFlush() {
	if r.failing && r.hasStandIn {
		return
	}
	_, known := rules.ContentLength(r.rec.head)
	if !known && r.stream == nil && (r.rec.phase < passing || r.fill.HasSlot()) {
		r.stream = r.x.route.cache.Engine.AfterFunc(streamAfter, r.streams)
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
	if why := r.expose(r.x.label()); why != reason.None {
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
	if r.stopped {
		return
	}
	r.sendAsWritten()
	q := &r.x.request
	if r.rec.phase != teeing || q.Policy.Cautious() || r.rec.body.declared == 0 || r.verdict.NoReuse ||
		r.nonced != nil || r.ctx.Refusal() != reason.None {
		return
	}
	it := &engine.Item{Entry: q.Entry(r.rec.recording(), &r.verdict, false, r.received)}
	it.Bodies[rules.Identity], it.Variant = nil, engine.VariantName(q.AppendVariant(nil, it.Vary))
	it.Payload = &page{Page: q.Policy.NewPage(&it.Entry), live: &r.rec.body}
	r.fill.Show(it)
}

// streams releases the herd from a response that may never end.
func (r *run) streams() {
	r.fill.FreeSlot()
	r.decline(reason.Stream, r.passNote(0))
}

// toClient gives up the run's slot if its client is slow, which is no load on the database.
func (r *run) toClient(send func()) {
	if !r.fill.HasSlot() || r.stopped || r.blocked >= clientPatience {
		send()
		return
	}
	began, timer := time.Now(), time.AfterFunc(clientPatience-r.blocked, r.fill.FreeSlot)
	defer timer.Stop()
	send()
	r.blocked += time.Since(began)
	if r.blocked >= clientPatience {
		r.fill.FreeSlot()
	}
}

// stopPacing returns once no timer will touch the response again.
func (r *run) stopPacing() {
	r.rec.mu.Lock()
	defer r.rec.mu.Unlock()
	r.stopped = true
	for _, timer := range [...]*time.Timer{r.stream, r.slow} {
		if timer != nil {
			timer.Stop()
		}
	}
}
