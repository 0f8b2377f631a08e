package serve

import (
	"net/http"

	"github.com/corral/corral/internal/engine"
	"github.com/corral/corral/internal/entry"
	"github.com/corral/corral/internal/reason"
	"github.com/corral/corral/internal/rules"
	"github.com/corral/corral/internal/stats"
	"github.com/corral/corral/internal/watch"
)

// keySpace is the size up to which a key costs no allocation.
const keySpace = 1024

// exchange is one request on its way through the cache. It belongs to the
// request's goroutine, and stays on its stack for a hit or a bypass.
type exchange struct {
	route    *Route
	endpoint *endpoint
	w        http.ResponseWriter
	header   http.Header // the response's
	chain    Chain
	request  rules.Request
	// parent is the run within which the request is made, if any.
	parent *watch.Run
	// credentials is why only a public response will do for the request, if that is so.
	credentials reason.Code
	// overBudget is set once there has been no room to send the request a large copy.
	overBudget bool
	// sampled is set if a fresh copy is to be verified.
	sampled bool
	// reserved is what the request's own body takes of the budget.
	reserved int
	report
}

// onHeap goes on with a copy of the exchange, which other goroutines may come to know.
func (x *exchange) onHeap(next func(*exchange)) {
	moved := new(*x)
	defer func() { x.report = moved.report }()
	next(moved)
}

// screen returns why the request must bypass the cache, if it must.
func (x *exchange) screen() reason.Code {
	rt, q := x.route, &x.request
	if why := q.ScreenMethod(); why != reason.None {
		return why
	}
	switch {
	case rt.cache.Engine.Closed():
		return reason.Closed
	case rt.Skip != nil && rt.Skip(q.Request, x.chain):
		return reason.Skip
	}
	if why := q.Screen(); why != reason.None {
		return why
	}
	if why := x.screenIdentity(); why != reason.None {
		return why
	}
	if why := x.screenBody(); why != reason.None {
		return why
	}
	if rt.Key != nil {
		q.OwnKey = rt.Key(q.Request, x.chain)
	}
	x.header = x.w.Header()
	if len(x.header) > 0 {
		q.ScreenOuter(x.header)
	}
	q.Nested = x.takeOverFromOuter()
	if q.Nested {
		q.NoteCookies(x.parent.Cookies)
	}
	return reason.None
}

// screenIdentity applies the request's half of the sharing rule.
func (x *exchange) screenIdentity() reason.Code {
	rt, q := x.route, &x.request
	if rt.Partition != nil {
		q.Partition = rt.Partition(q.Request, x.chain)
		if q.Partition == "" {
			return reason.NoPartition
		}
	}
	if !rt.Rules.Cautious() {
		return reason.None
	}
	if values, ok := x.chain.(keeper); ok {
		x.endpoint.keys.Personal(looseValues(values), func(name string, _ bool) {
			x.credentials = reason.ContextValue
			x.endpoint.tally.Advise(rt.cache.Logger, stats.GinKey, name)
		})
	}
	if q.Traits.Has(rules.Credentials) {
		x.credentials = reason.Credentials
	}
	if x.credentials != reason.None && x.endpoint.answers.Load() == answersPrivate {
		return x.credentials
	}
	return reason.None
}

func looseValues(k keeper) (values watch.Loose) {
	values.ByName, values.ByKey = k.ValueMaps()
	return values
}

// takeOverFromOuter reports whether the request is already inside another policy
// of corral's. That one then steps aside, because it cannot know this one's rules.
func (x *exchange) takeOverFromOuter() bool {
	if x.parent == nil || x.parent.Target != x.request.RequestURI {
		return false
	}
	x.parent.Fill.Pass(reason.Nested, entry.Entry{Kind: entry.Pass})
	return true
}

// key returns the request's present key, in buffer if that has room.
func (x *exchange) key(buffer []byte) engine.Key {
	base := x.request.AppendKey(buffer)
	return engine.Key{Bytes: x.request.AppendVariant(base, x.request.Vary), Base: len(base)}
}

// answerFromMemory answers a request that has nothing to wait for or to start.
func (x *exchange) answerFromMemory() bool {
	if x.request.Wishes != nil {
		return false
	}
	var space [keySpace]byte
	e, arrived := x.route.cache.Engine, x.request
	for now := e.Now(); ; {
		found, fit := e.Peek(x.key(space[:0]).Bytes, &x.route.Engine, now), engine.Irrelevant
		if found.Item != nil {
			fit = x.fit(found.Item)
		}
		borrows := x.request.Method == http.MethodHead && !x.request.OwnHead
		switch {
		case fit == engine.Elsewhere:
			x.selectVariant(found.Item)
		case fit == engine.Suits && (found.Kind == engine.Hit || found.Kind == engine.Stale && !borrows):
			if x.answer(found, now) {
				return true
			}
		case borrows: // a HEAD's own entry may be fresher than its GET's
			x.request.OwnHead, x.request.Vary = true, nil
		default:
			x.request = arrived
			return false
		}
	}
}

// bypass runs the chain as if the cache were not there.
func (x *exchange) bypass(why reason.Code) {
	x.Outcome, x.Why, x.forward = stats.Bypass, why, rules.Bypass
	if why == reason.Method {
		x.forward = rules.Method
	}
	x.takeOverFromOuter()
	r := rules.WithHandlersTags(x.withContent(), x.route.cache.compresses.Load())
	out := &clientWriter{ResponseWriter: x.w, ctx: r.Context(), label: x.label()}
	if why == x.credentials {
		out.policy, out.watcher = &x.route.Rules, x.endpoint
	}
	defer func() { x.Status = out.finish() }()
	x.err = x.next(out, nil, r)
	x.answered = true
	x.setPattern(x.chain.Pattern(r))
}
