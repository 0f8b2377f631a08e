// Package serve answers HTTP requests: it asks the rules what to do and the
// engine what there is, and runs, records and streams the handler.
//
// [Route.Serve] shows a request's life from top to bottom.
package serve

import (
	"cmp"
	"errors"
	"maps"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/corral/corral/internal/engine"
	"github.com/corral/corral/internal/memory"
	"github.com/corral/corral/internal/reason"
	"github.com/corral/corral/internal/rules"
	"github.com/corral/corral/internal/stats"
	"github.com/corral/corral/internal/watch"
)

// ErrUnanswered is how a [Chain] says that it wrote no response.
var ErrUnanswered = errors.New("corral: the handler left the answer to outer middleware")

// Chain is the part of middleware.Chain that runs it. That type documents it.
type Chain interface {
	Pattern(r *http.Request) string
	Next(w http.ResponseWriter, r *http.Request) error
	Commit(w http.ResponseWriter)
}

// keeper is a Chain whose framework keeps values outside the context.
type keeper interface {
	ValueMaps() (map[string]any, map[any]any)
}

// router is a Chain that may have a router inside it, whose match outer middleware expects to see.
type router interface {
	// Matched returns the pattern that inner matched, which was given to Next in place of outer.
	Matched(outer, inner *http.Request) string
	// SetPattern makes it seem that r has matched the pattern.
	SetPattern(r *http.Request, pattern string)
}

// Settings is a route's configuration. Its fields mean what middleware.Policy's do.
type Settings struct {
	Name                                 string
	Rules                                rules.Policy
	Engine                               engine.Policy
	ForegroundRefresh, BackgroundRefresh bool
	Shadow                               bool
	Verify                               float64

	// Each of these may be nil, but for Detach.
	Partition, Key func(*http.Request, Chain) string
	Skip           func(*http.Request, Chain) bool
	Detach         func(Chain) Chain
	// KeyNeedsChain is set if Key cannot be called without a Chain.
	KeyNeedsChain bool
}

// Route is a policy bound to a cache. It is safe for concurrent use.
type Route struct {
	Settings
	cache *Cache
	// shadowed holds the keys for which a run under Shadow is to store its result.
	shadowed sync.Map

	// first spares a policy of one pattern the look-up.
	first     atomic.Pointer[endpoint]
	adding    sync.Mutex
	endpoints atomic.Pointer[map[string]*endpoint] // replaced, never changed
}

// Route binds a policy.
func (c *Cache) Route(s Settings) *Route {
	rt := &Route{Settings: s, cache: c}
	rt.Rules.Headers, rt.Rules.Partitioned, rt.Rules.Keyed = c.Headers, s.Partition != nil, s.Key != nil
	version := c.Version
	if s.Shadow { // its handler sees the request untouched, so no other policy may use its entries
		version += "\x00shadow"
	}
	rt.Rules.Prepare(version)
	rt.Engine.Decode = func(it *engine.Item) memory.Payload { return &page{Page: rt.Rules.NewPage(&it.Entry)} }
	rt.endpoints.Store(&map[string]*endpoint{})
	c.register(rt)
	return rt
}

// Serve answers one request, from the cache or through the chain. It reports
// whether the chain ran to its end for this request, and the error that
// [Chain.Next] returned for it or for a run that it shared.
func (rt *Route) Serve(w http.ResponseWriter, r *http.Request, chain Chain) (ran bool, err error) {
	x := exchange{route: rt, w: w, chain: chain, request: rules.Request{Request: r, Policy: &rt.Rules}}
	x.endpoint, x.parent = rt.endpoint(chain.Pattern(r)), watch.Of(r.Context())
	if x.parent != nil && !x.parent.Fill.Of(rt.cache.Engine) && x.parent.Target != r.RequestURI {
		x.parent.Refuse(reason.Nested) // this cache's purges may never reach its result
		x.parent = nil
	}
	defer x.end()
	switch why := x.screen(); {
	case why == reason.Write:
		x.onHeap(write)
	case why != reason.None:
		x.bypass(why)
	case rt.Shadow:
		x.onHeap(shadow)
	case rt.Verify > 0 && rand.Float64() < rt.Verify:
		x.sampled = r.Method != http.MethodHead && (x.parent == nil || x.request.Nested)
		x.onHeap(find)
	case !x.answerFromMemory():
		x.onHeap(find)
	}
	return x.answered, x.err
}

// page is the payload of a route's items.
type page struct {
	rules.Page
	// live is the body of a page that is still being written.
	live *spool
}

func pageOf(it *engine.Item) *page { return it.Payload.(*page) }

// endpoint is what a route has learnt of one pattern.
type endpoint struct {
	pattern  string
	tally    *stats.Tally
	keys     *watch.Keys
	verifier *Verifier
	// answers says what requests with credentials can expect.
	answers atomic.Uint32
	// misled sends the next refresh to the foreground, where it can show what it needs.
	misled atomic.Bool
}

// Once a request with credentials has had a response that is not public, such
// requests go straight to the handler, until the route sends one that is.
const (
	answersUnknown uint32 = iota
	answersPrivate
	answersPublic
)

func (e *endpoint) sawPublic() {
	if e.answers.Load() != answersPublic {
		e.answers.Store(answersPublic)
	}
}

func (rt *Route) endpoint(pattern string) *endpoint {
	if e := rt.first.Load(); e != nil && e.pattern == pattern {
		return e
	}
	all := *rt.endpoints.Load()
	if len(all) >= stats.MaxRoutes && all[pattern] == nil {
		pattern = ""
	}
	if e := all[pattern]; e != nil {
		return e
	}
	rt.adding.Lock()
	defer rt.adding.Unlock()
	all = maps.Clone(*rt.endpoints.Load())
	if all[pattern] == nil {
		tally := rt.cache.Routes.Tally(cmp.Or(rt.Name, pattern, stats.OtherRoute))
		all[pattern] = &endpoint{pattern: pattern, tally: tally, keys: watch.NewKeys(rt.cache.Shared), verifier: rt.cache.Verifier(tally)}
		if rt.Shadow {
			tally.Shadow.Store(true)
		}
		rt.endpoints.Store(&all)
		rt.first.CompareAndSwap(nil, all[pattern])
	}
	return all[pattern]
}
