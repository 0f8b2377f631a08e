package serve

import (
	"net/http"

	"github.com/corral/corral/internal/clock"
	"github.com/corral/corral/internal/engine"
	"github.com/corral/corral/internal/purge"
	"github.com/corral/corral/internal/reason"
	"github.com/corral/corral/internal/rules"
)

// lookup is the search of a request that memory could not answer at once.
type lookup struct {
	x      *exchange
	search *engine.Search
}

func newLookup(x *exchange) lookup {
	rt, q := x.route, &x.request
	sent, rewritten := rules.Paths(q.Request)
	query := engine.Query{
		Policy: &rt.Engine, Key: x.key(make([]byte, 0, 128)), Fit: x.fit,
		Paths: [2]purge.Subject{purge.Path(sent), purge.Path(rewritten)}, Within: [2]string{sent, rewritten},
	}
	// Requests with credentials never wait for each other until the route has given a public response.
	query.Unlimited = x.credentials != reason.None
	query.Alone = query.Unlimited && x.endpoint.answers.Load() != answersPublic || !x.mayRun()
	if x.parent != nil {
		query.Parent = x.parent.Fill
	}
	if w := q.Wishes; w != nil {
		query.StaleIfError = w.StaleIfError.Value
		query.Amend = func(r engine.Result, now clock.Instant) engine.Result { return heed(w, r, now) }
	}
	return lookup{x, rt.cache.Engine.Search(q.Context(), query)}
}

// mayRun reports whether the request could give a response to store.
func (x *exchange) mayRun() bool {
	return !x.request.Traits.Has(rules.OuterCookie) && !x.onlyIfCached()
}

func (x *exchange) onlyIfCached() bool {
	return x.request.Wishes != nil && x.request.Wishes.OnlyIfCached
}

// find is the life of a request that memory could not answer at once.
func find(x *exchange) {
	l := newLookup(x)
	if x.request.Method == http.MethodHead && l.answerFromGet() {
		return
	}
	if x.mayRun() {
		l.acquire()
		return
	}
	switch r := l.look(); {
	case r.Kind != engine.None && l.answer(r):
	case x.onlyIfCached():
		x.refuse(reason.OnlyIfCached, http.StatusGatewayTimeout)
	default:
		x.adviseOnCookie(x.header)
		x.bypass(reason.SetCookie)
	}
}

// acquire answers from a copy, from another request's run, or from a run of its own.
func (l lookup) acquire() {
	x := l.x
	for answered := false; !answered; {
		r, fill := l.search.Acquire()
		answered = true
		x.Wait, x.Waited = l.search.Waited()
		x.forward = l.forward()
		switch {
		case fill != nil:
			runHandler(x, fill, nil)
		case r.Kind == engine.Moved:
			l.move(r.Item)
			answered = false
		case r.Kind == engine.Live:
			answered = x.follow(r)
		case r.Kind == engine.Refused: // after a deadline somebody may still read it, and it must not be an empty 200
			x.refuse(r.Why, http.StatusServiceUnavailable)
		case r.Kind == engine.Failed && x.credentials != reason.None && r.Item.Err == nil: // the page was made for a guest
			r.Item = x.route.plainFailure(r.Item.Status)
			l.answer(r)
		case r.Kind == engine.Hit, r.Kind == engine.Stale && r.Why != reason.StaleIfError:
			answered = l.answerAndRefresh(r)
		default:
			answered = l.answer(r)
		}
	}
}

// look returns a stored copy, or nothing.
func (l lookup) look() engine.Result {
	r := l.search.Look()
	for ; r.Kind == engine.Moved; r = l.search.Look() {
		l.move(r.Item)
	}
	return r
}

func (l lookup) move(signpost *engine.Item) {
	l.x.selectVariant(signpost)
	l.search.Move(l.x.key(nil))
}

func (l lookup) answer(r engine.Result) bool { return l.x.answer(r, l.x.route.cache.Engine.Now()) }

func (l lookup) forward() rules.Forward {
	switch {
	case l.search.HadCopy():
		return rules.Stale
	case l.x.request.Varied():
		return rules.VaryMiss
	}
	return rules.URIMiss
}

// answerFromGet answers a HEAD from the GET's entry. A HEAD's own run may write
// no body, so what it stores or refreshes is an entry of its own.
func (l lookup) answerFromGet() bool {
	r := l.look()
	if r.Kind == engine.Hit {
		return l.answer(r)
	}
	l.x.request.OwnHead, l.x.request.Vary = true, nil
	l.search.Move(l.x.key(nil))
	return r.Kind == engine.Stale && l.look().Kind == engine.None && l.answerAndRefresh(r)
}
