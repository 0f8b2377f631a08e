package middleware

import (
	"net/http"
	"slices"
	"time"

	"github.com/corral/corral/internal/entry"
	"github.com/corral/corral/internal/memory"
	"github.com/corral/corral/internal/reason"
	"github.com/corral/corral/internal/rules"
)

const (
	// passKeep is how long requests skip the wait after a response that could not be shared.
	passKeep = 10 * time.Second
	// herdKeep is how long a result waits for the stragglers of its herd.
	herdKeep = 5 * time.Second
	fitsKeep = time.Minute
)

// settlement is how a run ended. It may be read once settle has returned.
type settlement struct {
	why    reason.Code
	failed bool
}

// settle ends the run's turn with the item that result makes, which may be nil.
// Only the first call counts. Timers call it too, so it changes nothing in x.
func (r *run) settle(s settlement, result func() *sealed) {
	r.settling.Do(func() {
		r.settlement = s
		var made *sealed
		defer func() { r.publish(made) }()
		if result != nil {
			made = result()
		}
	})
}

// decline settles a run whose response is for its own client only.
func (r *run) decline(why reason.Code) {
	r.settle(settlement{why: why}, func() *sealed { return r.passNote(why) })
	r.followClient()
}

func (r *run) passNote(why reason.Code) *sealed {
	if why == reason.ClientGone || r.alone && (r.x.marked || why == reason.Partial || r.x.traits.has(hasCredentials)) {
		return nil
	}
	// What one user's credentials brought about says nothing about anonymous requests.
	e := entry.Entry{Kind: entry.Pass, Flags: entry.Personal.If(r.x.traits.has(hasCredentials)), Reason: why.String(), Keep: passKeep}
	if why == reason.Partial {
		if size, known := rules.CompleteLength(r.head); known && size <= r.limit && !r.x.fits && r.x.old == nil {
			e = entry.Entry{Kind: entry.Fits, Keep: fitsKeep}
		}
	}
	return r.seal(e, nil)
}

// fail settles a failed run. Waiters get only a status, unless describe gives more.
func (r *run) fail(why reason.Code, describe func(*entry.Entry) error) {
	r.settle(settlement{why, true}, func() *sealed {
		if r.alone {
			return nil
		}
		e := failure(why, r.failureStatus(why))
		var framework error
		if describe != nil {
			framework = describe(&e)
		}
		e.Failures = r.x.failures + 1
		e.Flags, e.Keep = entry.Final.If(r.x.firstFailure != 0), max(herdKeep, 2*backoff(e.Failures))
		return r.seal(e, framework)
	})
}

func (r *run) failureStatus(why reason.Code) int {
	switch {
	case why == reason.Timeout:
		return http.StatusServiceUnavailable
	case why == reason.HandlerError && r.failing:
		return r.status
	}
	return http.StatusInternalServerError
}

// describeFailure gives the waiters the handler's own failure, unless it is private.
func (r *run) describeFailure(e *entry.Entry) error {
	if r.status == 0 {
		r.head = r.header
		r.assess(http.StatusInternalServerError, r.head)
	}
	// Only a head that has gone through outer middleware shows whether the body is private.
	if r.private() != reason.None || len(r.body) > 0 && (r.hasStandIn || r.expose(label(Miss, r.why, false)) != reason.None) {
		return nil
	}
	r.describe(e)
	e.Tags = slices.Concat(r.tags, r.header[tagsField])
	return r.x.err
}

// describe copies the recorded response into e, without what belongs to one
// connection, to one moment or to corral.
func (r *run) describe(e *entry.Entry) {
	e.Status, e.Route, e.Bodies[rules.Identity] = r.status, r.x.pattern, r.body
	e.Vary = rules.Union(r.x.vary, r.verdict.Vary)
	e.Fields = slices.DeleteFunc(entry.Changes(r.outer, r.head), func(f entry.Field) bool {
		return f.Name == "Age" || f.Name == ownControlHeader || f.Name == tagsField ||
			f.Name == "Content-Length" && len(r.body) > 0 || rules.HopByHop(r.head, f.Name)
	})
}

// keep settles the run with a response to share, and reports whether it has
// answered the request. It has not if a timer settled the run first.
func (r *run) keep() (answered bool) {
	x := r.x
	var body []byte
	r.settle(settlement{}, func() *sealed {
		made := r.seal(r.response(), x.err)
		answered = true
		r.reportKept(made.Item)
		if r.exposed.Load() {
			return made
		}
		if x.err == nil { // or the item is not encoded, and has no copy
			defer r.recycle()
		}
		if closes := r.head["Connection"]; closes != nil {
			x.w.Header()["Connection"] = closes
		}
		// The head goes first, because that is when some middleware adds to it.
		body = x.writeHead(made.Item)
		if why := r.judgeSentHead(len(r.body) > 0); why != reason.None {
			x.why, x.stored = why, false
			return r.passNote(why)
		}
		if len(rules.Union(made.Vary, r.verdict.Vary)) > len(made.Vary) {
			return r.seal(r.response(), x.err)
		}
		return made
	})
	// The body comes after the herd's release, so a slow client holds up nobody.
	if answered {
		if r.exposed.Load() {
			r.finish()
			x.status = r.out.status
		}
		x.writeBody(body)
	}
	return answered
}

func (r *run) reportKept(it *memory.Item) {
	x := r.x
	switch {
	case x.err != nil:
		x.why = reason.HandlerError
	case it.IsNote():
		x.why = r.verdict.Unstored
	case !it.Valid(&x.cache.log.Index):
		x.why = reason.Superseded
	default:
		if x.stored = true; r.revalidated {
			x.why = reason.Revalidated
		}
	}
}

// response makes the entry of a response that may be shared.
func (r *run) response() entry.Entry {
	v, x := &r.verdict, r.x
	e := entry.Entry{
		Age: v.Age, Lifetime: v.Lifetime, StaleWhileRevalidate: v.StaleWhileRevalidate, StaleIfError: v.StaleIfError,
		Keep: v.Keep, Tags: r.tags,
		Flags: entry.Public.If(v.Public) | entry.NoReuse.If(v.NoReuse) | entry.NoStale.If(v.NoStale),
	}
	if v.Keep == 0 || x.err != nil {
		e.Flags, e.Keep = e.Flags|entry.Transient, herdKeep
	}
	r.describe(&e)
	plain := !rules.Encoded(r.head)
	// net/http would guess the type from the bytes sent, which may be a range or compressed.
	if _, typed := r.head["Content-Type"]; !typed && plain && len(r.body) > 0 {
		e.Fields = append(e.Fields, entry.Field{Name: "Content-Type", Values: []string{http.DetectContentType(r.body)}})
	}
	if e.IsNote() || len(r.body) == 0 {
		return e
	}
	if r.status == http.StatusOK && len(r.head["Etag"]) == 0 {
		e.MakeETag()
	}
	if x.route.policy.Compress && plain && !v.NoTransform {
		if e.Compress(); e.Bodies[rules.Gzip] != nil && !slices.Contains(v.Vary, "Accept-Encoding") {
			e.Fields = append(e.Fields, entry.Field{Op: entry.Add, Name: "Vary", Values: []string{"Accept-Encoding"}})
		}
	}
	return e
}
