package serve

import (
	"cmp"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"github.com/corral/corral/internal/clock"
	"github.com/corral/corral/internal/engine"
	"github.com/corral/corral/internal/reason"
	"github.com/corral/corral/internal/rules"
)

// judgement is what a run's response has shown so far. The recorder's lock guards it.
type judgement struct {
	// validating is the copy whose validators the handler was given.
	validating *engine.Item
	// unranged is set if the handler was asked for the whole body, whatever the client asked.
	unranged bool

	verdict  rules.Verdict
	received time.Time
	// failing is set by a status that makes the run a failure.
	failing bool
	// cutOff is set if the handler has stopped before the end of its response.
	cutOff bool
	// nonced is the head as it was sent, if its security policy has a nonce.
	nonced http.Header
	// route is the pattern that the handler matched.
	route string
}

// onHead judges the response as soon as its head is known, so that one which
// cannot be shared releases its herd and passes straight through.
func (r *run) onHead() {
	rec, old := &r.rec, r.validating
	renews := old != nil && rec.status == http.StatusNotModified
	if renews {
		rec.status, rec.head = old.Status, rules.Renew(&old.Entry, rec.outer, rec.head)
		r.ctx.Tag(old.Tags...)
	}
	r.assess(rec.status, rec.head)
	// A rate limit or an ended context says no more about the resource than an error does.
	r.failing = rec.status >= http.StatusInternalServerError && (r.hasStandIn || r.verdict.Keep == 0) ||
		rec.status == http.StatusTooManyRequests && r.fill.Refreshes() ||
		rec.status >= http.StatusBadRequest && r.ctx.Interrupted() != nil
	if why := cmp.Or(r.private(), r.verdict.Refusal); why != reason.None && !r.failing {
		r.passThrough(why)
	}
	if renews {
		_, _ = rec.write(old.Bodies[rules.Identity])
		rec.sealed = true
	}
}

func (r *run) onTags(tags []string) { r.ctx.Tag(tags...) }

func (r *run) assess(status int, head http.Header) {
	x := r.x
	r.received = clock.Wall()
	r.verdict = x.request.Judge(rules.Response{
		Status: status, Header: head, Received: r.received, Delay: x.route.cache.Engine.Now() - r.fill.Began(), Luck: rand.Float64(),
	})
	if r.verdict.Public {
		x.endpoint.sawPublic()
	} else if x.personal != reason.None {
		x.endpoint.answers.CompareAndSwap(answersUnknown, answersPrivate)
	}
}

// personal returns why the response may depend on who is asking, unless it says that it is public.
func (r *run) personal() reason.Code {
	if r.verdict.Public {
		return reason.None
	}
	return r.identified()
}

// identified returns how the handler could tell who is asking. Any goroutine may call it.
func (r *run) identified() reason.Code {
	if r.x.personal == reason.None && r.x.route.Rules.Cautious() && len(r.ctx.Personal()) > 0 {
		return reason.ContextValue
	}
	return r.x.personal
}

// private returns why the response is for its own client only, whatever its head says.
func (r *run) private() reason.Code {
	// The handler may reach the client's header by way of outer middleware's writer.
	if r.personal() == reason.None && !r.rec.exposed.Load() && len(r.x.header["Set-Cookie"]) > r.rec.outerCookies {
		return reason.SetCookie
	}
	return cmp.Or(r.personal(), r.ctx.Refusal())
}

// expose sends the handler's own head, if that is still to do, and returns why
// the response is private, if it is.
func (r *run) expose(label []string) reason.Code {
	if r.rec.exposed.Load() {
		return reason.None
	}
	why := r.private()
	r.rec.relabel(label)
	r.rec.sendHead()
	return cmp.Or(why, r.judgeSentHead(true))
}

// judgeSentHead takes in what outer middleware has added as the head went by. It
// returns why that makes the response private, if it does.
func (r *run) judgeSentHead(hasBody bool) reason.Code {
	x := r.x
	if hasBody { // without one, outer middleware may still want to write its own
		x.chain.Commit(x.w)
	}
	h := x.w.Header()
	if rules.HasNonce(h) {
		r.nonced = h.Clone()
	}
	names, all := rules.OuterVary(h)
	switch {
	case x.route.Rules.CookieCounts(h["Set-Cookie"]):
		return reason.SetCookie
	case all:
		return reason.VaryAll
	}
	r.verdict.Vary = rules.Union(r.verdict.Vary, x.request.Unkeyed(names))
	return reason.None
}

// holdsNonce reports whether the body is good with this response's security policy only.
func (r *run) holdsNonce(body []byte) bool {
	encoded := rules.Encoded(r.rec.head) && !r.x.request.OuterEncodes()
	return rules.HoldsNonce(r.rec.head, body, encoded) || rules.HoldsNonce(r.nonced, body, encoded)
}

// refusalAtEnd finds what only the finished response shows, and gathers its tags.
func (r *run) refusalAtEnd() ([]string, reason.Code) {
	rec := &r.rec
	groups, parsed := rules.Groups(rec.head["Cache-Groups"])
	r.ctx.Tag(groups...)
	tags, within := r.ctx.Tags()
	for name := range rec.header {
		if strings.HasPrefix(name, http.TrailerPrefix) {
			return nil, reason.Trailers
		}
	}
	switch why := r.private(); {
	case why != reason.None:
		return nil, why
	case len(rec.header["Set-Cookie"]) > 0:
		return nil, reason.SetCookie
	case r.holdsNonce(rec.body.contents()):
		return nil, reason.Nonce
	case !parsed:
		return nil, reason.BadGroups // no purge could reach it
	case !within:
		return nil, reason.TagLimit
	}
	return tags, reason.None
}

// incomplete reports whether a response that has begun says that it is not whole.
func (r *run) incomplete() bool {
	rec, size := &r.rec, len(r.rec.body.contents())
	declared, known := rules.ContentLength(rec.head)
	short := known && rec.phase < passing && declared != int64(size) && r.x.request.Method != http.MethodHead && rules.BodyAllowed(rec.status)
	return short || rec.failedLate || r.x.err != nil && size > 0 || rec.status != 0 && !rec.sealed && rules.ErrorFollows(rec.head, rec.header)
}
