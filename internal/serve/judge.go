package serve

import (
	"cmp"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"github.com/corral/corral/internal/clock"
	"github.com/corral/corral/internal/reason"
	"github.com/corral/corral/internal/rules"
	"github.com/corral/corral/internal/watch"
)

// judge holds what a run's response has shown so far, and says who may have it.
type judge struct {
	x   *exchange
	rec *recorder
	ctx *watch.Run

	verdict  rules.Verdict
	received time.Time
	// failing is set by a status that makes the run a failure.
	failing bool
	// nonced is the head as it was sent, if its security policy has a nonce.
	nonced http.Header
}

func (j *judge) assess(status int, head http.Header) {
	x := j.x
	j.received = clock.Wall()
	j.verdict = x.request.Judge(rules.Response{
		Status: status, Header: head, Received: j.received, Delay: x.route.cache.Engine.Now() - j.ctx.Fill.Began(), Luck: rand.Float64(),
	})
	if j.verdict.Public {
		x.endpoint.sawPublic()
	} else if x.credentials != reason.None {
		x.endpoint.answers.CompareAndSwap(answersUnknown, answersPrivate)
	}
}

// personal returns why the response may depend on who is asking, unless it says that it is public.
func (j *judge) personal() reason.Code {
	if j.verdict.Public {
		return reason.None
	}
	return j.identity()
}

// identity returns how the handler could tell who is asking. Any goroutine may call it.
func (j *judge) identity() reason.Code {
	if j.x.credentials == reason.None && j.x.route.Rules.Cautious() && len(j.ctx.Personal()) > 0 {
		return reason.ContextValue
	}
	return j.x.credentials
}

// refusal returns why the response is for its own client only, whatever its head says.
func (j *judge) refusal() reason.Code {
	// The handler may reach the client's header by way of outer middleware's writer.
	if j.personal() == reason.None && !j.rec.exposed.Load() && len(j.x.header["Set-Cookie"]) > j.rec.outerCookies {
		return reason.SetCookie
	}
	return cmp.Or(j.personal(), j.ctx.Refusal())
}

// expose sends the handler's own head, if that is still to do, and returns why
// the response is private, if it is.
func (j *judge) expose(label []string, hasBody bool) reason.Code {
	if j.rec.exposed.Load() {
		return reason.None
	}
	why := j.refusal()
	j.rec.relabel(label)
	j.rec.sendHead()
	return cmp.Or(why, j.sentHead(hasBody))
}

// sentHead takes in what outer middleware has added as the head went by. It
// returns why that makes the response private, if it does.
func (j *judge) sentHead(hasBody bool) reason.Code {
	x := j.x
	if hasBody { // without one, outer middleware may still want to write its own
		x.chain.Commit(x.w)
	}
	h := x.w.Header()
	if rules.HasNonce(h) {
		j.nonced = h.Clone()
	}
	names, all := rules.OuterVary(h)
	_, hasCookie := x.route.Rules.CountingCookie(h["Set-Cookie"])
	switch {
	case hasCookie:
		x.adviseOnCookie(h)
		return reason.SetCookie
	case all:
		return reason.VaryAll
	}
	j.verdict.Vary = rules.Union(j.verdict.Vary, x.request.Unkeyed(names))
	return reason.None
}

// holdsNonce reports whether the body is good with this response's security policy only.
func (j *judge) holdsNonce(body []byte) bool {
	encoded := rules.Encoded(j.rec.head) && !j.x.request.OuterEncodes()
	return rules.HoldsNonce(j.rec.head, body, encoded) || rules.HoldsNonce(j.nonced, body, encoded)
}

// refusalAtEnd finds what only the finished response shows, and gathers its tags.
func (j *judge) refusalAtEnd() ([]string, reason.Code) {
	rec := j.rec
	groups, parsed := rules.Groups(rec.head["Cache-Groups"])
	names := j.x.route.cache.TagHeaders
	j.ctx.Tag(append(groups, rules.HeaderTags(rec.head, names)...)...)
	tags, within := j.ctx.Tags()
	for name := range rec.header {
		if strings.HasPrefix(name, http.TrailerPrefix) {
			return nil, reason.Trailers
		}
	}
	switch why := j.refusal(); {
	case why != reason.None:
		return nil, why
	case len(rec.header["Set-Cookie"]) > 0:
		return nil, reason.SetCookie
	case j.holdsNonce(rec.body.contents()):
		return nil, reason.Nonce
	case !parsed:
		return nil, reason.BadGroups // no purge could reach it
	case !within:
		return nil, reason.TagLimit
	}
	rules.AddTags(rec.head, rec.outer, names, tags) // stored, so that a hit has them at no cost
	return tags, reason.None
}

// incomplete reports whether a response that has begun says that it is not whole.
func (j *judge) incomplete() bool {
	rec, size := j.rec, len(j.rec.body.contents())
	declared, known := rules.ContentLength(rec.head)
	short := known && rec.phase < passing && declared != int64(size) && j.x.request.Method != http.MethodHead && rules.BodyAllowed(rec.status)
	return short || rec.failedLate || j.x.err != nil && size > 0 || rec.status != 0 && !rec.sealed && rules.ErrorFollows(rec.head, rec.header)
}
