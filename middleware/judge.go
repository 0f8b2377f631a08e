package middleware

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/corral/corral/internal/clock"
	"github.com/corral/corral/internal/entry"
	"github.com/corral/corral/internal/reason"
	"github.com/corral/corral/internal/rules"
)

// The limits on one response's tags. Past them it is served and not stored.
const (
	maxTags     = 10_000
	maxTagBytes = 1024
)

// onHead judges the response as soon as its head is known, so that one which
// cannot be shared releases its herd and passes straight through.
func (r *run) onHead() {
	var oldBody []byte
	if r.validating != nil && r.status == http.StatusNotModified {
		oldBody = r.renew()
	}
	r.assess(r.status, r.head)
	// A rate limit or an ended context says no more about the resource than an error does.
	r.failing = r.status >= http.StatusInternalServerError && (r.hasStandIn || r.verdict.Keep == 0) ||
		r.status == http.StatusTooManyRequests && r.x.renewing != nil ||
		r.status >= http.StatusBadRequest && r.request.Context().Err() != nil
	if why := r.refusalAtHead(); why != reason.None && !r.failing {
		r.passThrough(why)
	}
	if r.revalidated {
		_, _ = r.Write(oldBody)
		r.sealedBody = true
	}
}

// renew turns the handler's 304 into the old response with the 304's fields
// (RFC 9111, section 3.2), and returns the old body.
func (r *run) renew() []byte {
	old := r.validating
	merged := http.Header{}
	maps.Copy(merged, r.outer)
	entry.Apply(merged, old.Fields)
	delete(merged, "Date")
	for _, f := range entry.Changes(r.outer, r.head) {
		if f.Op != entry.Delete && !slices.Contains([]string{"Content-Length", "Content-Encoding", "Content-Type"}, f.Name) {
			merged[f.Name] = r.head[f.Name]
		}
	}
	r.status, r.head, r.revalidated = old.Status, merged, true
	r.tags = append(r.tags, old.Tags...)
	return old.Bodies[rules.Identity]
}

func (r *run) assess(status int, head http.Header) {
	r.verdict = rules.Assess(rules.Response{
		Status: status, Header: head, Received: clock.Wall(), Delay: r.x.cache.clock.Now() - r.began, Luck: rand.Float64(),
	}, &r.x.route.defaults)
}

func (r *run) refusalAtHead() reason.Code {
	length, _ := rules.ContentLength(r.head)
	switch {
	case r.status == http.StatusRequestedRangeNotSatisfiable:
		return reason.Partial
	case r.private() != reason.None:
		return r.private()
	case r.status == http.StatusSwitchingProtocols:
		return reason.Upgrade
	case r.status == http.StatusPartialContent || r.status == http.StatusNotModified:
		return reason.Partial
	case rules.IsEventStream(rules.First(r.head, "Content-Type")):
		return reason.Stream
	case length > r.limit && r.x.r.Method != http.MethodHead:
		return reason.TooLarge
	case len(r.head["Trailer"]) > 0:
		return reason.Trailers
	case r.verdict.NoReuse && r.verdict.Keep == 0:
		return reason.NoCache
	}
	return reason.None
}

// private applies the privacy rule: it returns why the response is for its own
// client only, if it is.
func (r *run) private() reason.Code {
	switch {
	case r.x.traits.has(hasCredentials) && !r.verdict.Public:
		return reason.Credentials
	// The handler may also reach the client's header by way of outer middleware's writer.
	case len(r.header["Set-Cookie"]) > 0, !r.exposed.Load() && len(r.out.Header()["Set-Cookie"]) > r.outerCookies:
		return reason.SetCookie
	}
	return cmp.Or(r.verdict.Private, r.cookieOutOfSight())
}

// judgeSentHead takes in what outer middleware has added as the head went by. It
// returns why that makes the response private, if it does.
func (r *run) judgeSentHead(hasBody bool) reason.Code {
	if hasBody { // without one, outer middleware may still want to write its own
		r.x.chain.Commit(r.x.w)
	}
	names, all := rules.VaryOf(r.out.Header())
	switch {
	case r.x.cookieSent():
		return reason.SetCookie
	case all:
		return reason.VaryAll
	}
	// An outer encoder varies its own output, not the handler's.
	r.verdict.Vary = rules.Union(r.verdict.Vary, slices.DeleteFunc(names, func(name string) bool { return name == "Accept-Encoding" }))
	return reason.None
}

// expose sends the handler's own head, if that is still to do, and returns why
// the response is private, if it is.
func (r *run) expose(label []string) reason.Code {
	if r.exposed.Load() {
		return reason.None
	}
	why := r.private()
	r.relabel(label)
	r.sendHead()
	return cmp.Or(why, r.judgeSentHead(true))
}

// refusalAtEnd finds what only the finished response shows, and gathers its tags.
func (r *run) refusalAtEnd() reason.Code {
	if why := r.private(); why != reason.None {
		return why
	}
	for name := range r.header {
		if strings.HasPrefix(name, http.TrailerPrefix) {
			return reason.Trailers
		}
	}
	groups, ok := rules.Groups(r.head["Cache-Groups"])
	if !ok {
		return reason.BadGroups // no purge could reach it
	}
	r.tags = slices.Concat(r.tags, r.header[tagsField], groups)
	slices.Sort(r.tags)
	r.tags = slices.Compact(r.tags)
	if len(r.tags) > maxTags || slices.ContainsFunc(r.tags, func(tag string) bool { return len(tag) > maxTagBytes }) {
		return reason.TagLimit
	}
	return reason.None
}

// onFlush sends the client what has been written, and goes on recording.
func (r *run) onFlush() {
	if r.failing && r.hasStandIn {
		return
	}
	if _, known := rules.ContentLength(r.head); !known && r.streamTimer == nil && (!r.passing || r.slot) {
		r.streamTimer = time.AfterFunc(streamAfter, r.streams)
	}
	if r.passing {
		return
	}
	if why := r.expose(r.x.label()); why != reason.None {
		r.passThrough(why)
	} else {
		r.tee()
	}
}

// passThrough settles the run without a response to share, and lets the rest of
// the response go straight to the client.
func (r *run) passThrough(why reason.Code) {
	if r.failing {
		r.fail(reason.HandlerError, nil)
		r.followClient()
	} else {
		r.decline(why)
	}
	if why == reason.Stream || why == reason.Upgrade {
		r.releaseSlot()
	}
	outcome, why := r.unshared()
	r.relabel(label(outcome, why, false))
	r.release()
}
