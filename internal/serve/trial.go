package serve

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/corral/corral/internal/engine"
	"github.com/corral/corral/internal/purge"
	"github.com/corral/corral/internal/reason"
	"github.com/corral/corral/internal/rules"
	"github.com/corral/corral/internal/stats"
	"github.com/corral/corral/internal/verify"
	"github.com/corral/corral/internal/watch"
)

// This file runs the handler beside a copy, for Shadow and for Verify.

// A client chooses its headers and its path, so what is kept of them has bounds.
const (
	maxTraits    = 48
	maxNameBytes = 64
	maxPathBytes = 256
)

// shadow is the life of a request under Shadow. The handler answers it, and it
// counts as what the cache would have done.
func shadow(x *exchange) {
	if x.request.Method == http.MethodHead {
		x.bypass(reason.Shadow)
		return
	}
	l := newLookup(x)
	found := l.look()
	if found.Kind == engine.None && !x.mayRun() {
		x.adviseOnCookie(x.header)
		x.bypass(reason.SetCookie)
		return
	}
	// Of the requests that would have shared a run, the first stores its result.
	leads := false
	if key := string(x.key(nil).Bytes); x.mayRun() && (found.Kind == engine.None || l.search.Due(found.Item)) {
		_, taken := x.route.shadowed.LoadOrStore(key, true)
		if leads = !taken; leads {
			defer x.route.shadowed.Delete(key)
		}
	}
	if x.forward = rules.Bypass; leads {
		x.forward = l.forward()
	}
	r := runHandler(x, l.search.Shadow(leads), nil)
	switch {
	case found.Kind != engine.None:
		if x.Outcome, x.Why, x.Stored = stats.Hit, reason.Shadow, false; leads {
			x.Outcome = stats.Stale // which saves no run
		}
		if t := r.trial(found.Item); t != nil {
			x.verifier(found.Item).Conclude(t)
		}
	case !leads && r.fill.Result() != nil:
		x.Outcome = stats.Shared
	}
}

// startTrial hands a trial of a fresh copy to the background, or else runs it. It
// reports whether that has answered the request.
func startTrial(x *exchange, trial *engine.Refresh, old *engine.Item) (answered bool) {
	var detached *exchange
	var values *watch.Detached
	defer func() {
		if detached == nil {
			trial.Close()
		}
	}()
	if detached, values = detach(x, old); detached != nil {
		trial.Detach(detached.fit)
		go tryInBackground(detached, trial, values, old)
		return false
	}
	_, fill := trial.Acquire()
	if fill == nil {
		return false
	}
	x.forward = rules.Requested
	if t := runHandler(x, fill, nil).trial(old); t != nil {
		x.verifier(old).Conclude(t)
	}
	return true
}

// tryInBackground runs once, and after a difference again, to see whether the answer holds still.
func tryInBackground(detached *exchange, trial *engine.Refresh, values *watch.Detached, old *engine.Item) {
	defer trial.Close()
	defer detached.route.cache.Engine.Recover()
	try := func() *Trial {
		_, fill := trial.Acquire()
		if fill == nil {
			return nil
		}
		defer fill.Close()
		x := detached.forNobody(values) // a run uses up its chain
		defer func() { x.tally().CountRun(x.Fill) }()
		return runHandler(x, fill, values).trial(old)
	}
	t, verifier := try(), detached.verifier(old)
	if t == nil {
		return
	}
	if verifier.WantsAgain(t) {
		if again := try(); again != nil {
			t.Again = &again.Difference
		}
	}
	verifier.Conclude(t)
}

func (x *exchange) verifier(old *engine.Item) *Verifier { return x.route.endpoint(old.Route).verifier }

// trial compares a run that has ended with a copy. It returns nil if the run
// shows nothing about that, as when it has failed.
func (r *run) trial(old *engine.Item) *Trial {
	x, status, result := r.x, r.rec.status, r.fill.Result()
	path := x.request.URL.Path
	t := &Trial{Copy: old, Client: x.client(), Path: strings.ToValidUTF8(path[:min(len(path), maxPathBytes)], "?")}
	if !x.route.Shadow {
		t.Drop = []purge.Subject{purge.Key(old.Key)}
	}
	private := cmp.Or(r.judge.personal(), r.judge.verdict.Private)
	if r.ctx.Refusal() == reason.NoStore {
		private = reason.NoStore
	}
	switch {
	case r.fill.Ending().Failed, r.misled(), x.err != nil, r.ctx.Refusal() == reason.HandlerError,
		status == 0, status == http.StatusTooManyRequests, status >= http.StatusInternalServerError,
		r.judge.verdict.Refusal == reason.Partial, status == http.StatusNotModified, status == http.StatusPartialContent:
		return nil
	case result != nil:
		t.Difference = verify.Responses(&old.Entry, &result.Entry)
	case status != old.Status:
		t.Difference = verify.Statuses(old.Status, status)
	case private != reason.None:
		t.Difference = verify.Between("sharing: now "+private.String(), old.Bodies[rules.Identity], []byte(private.String()))
	default:
		return nil
	}
	return t
}

// client returns what tells the request from others for its key, if the route compares.
func (x *exchange) client() (traits verify.Client) {
	if !x.route.Shadow && x.route.Verify == 0 {
		return nil
	}
	for _, t := range rules.Tellings(x.request.Request) {
		if len(traits) < maxTraits && len(t.Name) <= maxNameBytes {
			traits = append(traits, verify.Trait(t.Name, t.Part, t.Value))
		}
	}
	return traits
}
