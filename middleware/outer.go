package middleware

import (
	"context"
	"net/http"
	"slices"

	"github.com/corral/corral/internal/detach"
	"github.com/corral/corral/internal/outer"
	"github.com/corral/corral/internal/reason"
	"github.com/corral/corral/internal/rules"
)

// screenOuter notes what outer middleware has put in the response so far.
func (x *exchange) screenOuter() {
	if x.header = x.w.Header(); len(x.header) > 0 {
		x.noteOuter(x.header)
	}
	if x.route.hidesOuter.Load() {
		x.noteHidden(x.lookAtHeaders())
	}
}

// lookAtHeaders spares the walk the request's values.
func (x *exchange) lookAtHeaders() outer.View { return outer.Look(context.Background(), nil, x.w) }

func (x *exchange) noteOuter(h http.Header) {
	var vary []string
	for name, lines := range h {
		if rules.Misspelt(name) {
			rules.Canonicalize(h)
			x.noteOuter(h)
			return
		}
		switch name {
		case "Set-Cookie":
			if len(lines) > 0 && !x.route.policy.Public {
				x.traits |= outerCookie | apart
			}
		case "Cache-Status":
			x.traits |= outerStatus
		case "Vary":
			vary = lines
		case "Content-Encoding":
			x.traits |= outerEncoding
		case "Access-Control-Allow-Origin":
			x.traits |= outerCORS
		case ownControlHeader, tagsField:
			x.traits |= outerDirections
		}
	}
	if len(x.outerVary) == 0 {
		x.outerVary = vary
	} else if !slices.Equal(x.outerVary, vary) {
		x.outerVary = slices.Concat(x.outerVary, vary)
	}
}

func (x *exchange) noteHidden(view outer.View) {
	x.traits |= outerHidden
	x.noteOuter(view.Hidden)
	x.hiddenCookies = len(view.Hidden["Set-Cookie"])
	if view.GaveUp {
		x.traits |= outerGaveUp
	}
}

// lookOutside examines the writers beneath a request that memory could not
// answer. That costs too much for every hit, unless one of them hides the rest.
func (x *exchange) lookOutside() {
	keeper, _ := x.chain.(outer.Keeper)
	view := outer.Look(x.r.Context(), keeper, x.w)
	x.tied, x.late = view.Tied, view.Late
	if (view.Hidden != nil || view.GaveUp) && !x.traits.has(outerHidden) {
		x.route.hidesOuter.Store(true)
		x.noteHidden(view)
		x.setKey(x.appendKey(nil))
	}
}

// cookieSent reports whether outer middleware has set a cookie that counts, as
// the head went by.
func (x *exchange) cookieSent() bool {
	return !x.route.policy.Public && len(x.w.Header()["Set-Cookie"]) > 0
}

// cookieOutOfSight returns why a cookie counts that the header does not show, if one does.
func (r *run) cookieOutOfSight() reason.Code {
	x := r.x
	if x.background {
		return reason.None
	}
	if x.traits.has(outerHidden) && !r.exposed.Load() {
		view := x.lookAtHeaders()
		if len(view.Hidden["Set-Cookie"]) > x.hiddenCookies {
			return reason.SetCookie
		}
		// What was seen on arrival still holds, unless the handler has a way to that header.
		if view.GaveUp {
			if _, unbound := detach.Context(x.r.Context()); !unbound {
				return reason.ClientGone
			}
		}
	}
	if !x.route.policy.Public && x.late.Possible() {
		return reason.UnseenCookie
	}
	return reason.None
}
