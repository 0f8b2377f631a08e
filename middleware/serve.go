package middleware

import (
	"net/http"
	"sync"
	"time"

	"github.com/corral/corral/internal/clock"
	"github.com/corral/corral/internal/memory"
	"github.com/corral/corral/internal/outer"
	"github.com/corral/corral/internal/reason"
	"github.com/corral/corral/internal/rules"
	"github.com/corral/corral/internal/store"
)

// Serve answers one request, from the cache or through the chain. It reports
// whether the chain ran to its end for this request. The error is one that
// [Chain.Next] returned, for this request or for a run that it shared, and is
// for the adapter to hand to outer middleware.
func (rt *Route) Serve(w http.ResponseWriter, r *http.Request, chain Chain) (ran bool, err error) {
	var x exchange
	x.route, x.cache, x.w, x.r, x.chain = rt, rt.cache, w, r, chain
	defer x.count()
	switch why := x.screen(); why {
	case reason.None:
		x.arrive()
		if key := x.appendKey(make([]byte, 0, keySpace)); !x.answerFromMemory(key) {
			x.onHeap(key, (*exchange).find)
		}
	case reason.Write:
		x.onHeap(nil, (*exchange).write)
	default:
		x.routeTally() // before a router inside the cache changes the pattern
		x.bypass(why)
	}
	return x.ran, x.err
}

// arrive notes the time, and what is known of purges then.
func (x *exchange) arrive() {
	x.arrived = x.cache.clock.Now()
	x.now, x.heardPurges = x.arrived, x.cache.log.Trusted(x.arrived)
	x.generation = x.cache.log.Generation() // after the trust, which vouches for it
}

// answerFromMemory answers a request that has nothing to wait for or to start.
func (x *exchange) answerFromMemory(key []byte) bool {
	for baseLen := len(key); ; {
		switch found := x.weigh(x.cache.memory.Get(key, x.now), reason.Memory); {
		case found.use == useVariant:
			x.vary = rules.Union(x.vary, found.item.Vary)
			key = x.appendVariant(key[:baseLen], x.vary)
		case (found.use == useFresh || found.use == useStale) && !x.refreshDue(found.item):
			x.answer(found)
			return true
		default:
			return false
		}
	}
}

// onHeap goes on with a copy of the exchange that other goroutines may know.
// The exchange and its key can then stay on the stack for a hit or a bypass.
func (x *exchange) onHeap(key []byte, next func(*exchange)) {
	x.routeTally() // before other goroutines may read it
	moved := exchanges.Get().(*exchange)
	space := moved.key
	*moved = *x
	moved.key, moved.search = space, search{}
	moved.setKey(key)
	defer func() {
		if x.report = moved.report; x.outcome == Hit || x.outcome == Stale && !x.called { // no other goroutine has seen it
			*moved = exchange{key: moved.key}
			exchanges.Put(moved)
		}
	}()
	next(moved)
}

var exchanges = sync.Pool{New: func() any { return new(exchange) }}

// find is the life of a request that memory could not answer at once.
func (x *exchange) find() {
	if x.lookOutside(); x.traits.has(outerGaveUp) { // its key is not known, and nobody will read its answer
		x.leave()
		return
	}
	if x.r.Method == http.MethodHead && x.answerFromGet() {
		return
	}
	for {
		found := x.recall() // in memory
		hasRead := found.use == useNothing
		if hasRead {
			found = x.collapse() // in one flight for each key: Redis, the lock, the handler
		}
		switch found.use {
		case useFresh, useStale:
			x.answerAndRefresh(found, hasRead)
		case useShared:
			x.answer(found)
		case useFailure:
			x.answerFailure(found.item)
		case useHandler:
			x.runAlone(found)
		case useVariant:
			x.selectVariant(found.item.Vary)
			continue
		case useNothing: // the flight left nothing for this request: start over
			continue
		case answered:
		}
		return
	}
}

// exchange is one request on its way through the cache.
type exchange struct {
	route *Route
	cache *Cache
	w     http.ResponseWriter
	r     *http.Request
	chain Chain
	tally *tally // nil until routeTally

	// What screen found.
	header    http.Header // the response's
	traits    traits
	partition string
	body      []byte         // of a POST or QUERY
	wishes    *rules.Control // nil unless ClientControl applies

	// What outer middleware has done, or may do. See [outer.View].
	outerVary     []string
	hiddenCookies int
	late          *outer.Late
	tied          bool

	// key is the request's base key, up to baseLen, and then the values of vary.
	// Only an exchange on the heap holds it.
	key     []byte
	baseLen int
	vary    []string
	base    store.Key // the base key's name in Redis, once it has been needed

	// now is kept current across waits. generation is the purge index's on arrival.
	arrived, now clock.Instant
	generation   uint64
	// heardPurges is set if the index was trusted on arrival.
	heardPurges bool

	search
	report
}

// search is what a request learns while it looks for a response.
type search struct {
	// old is an expired copy, to revalidate or to stand in for a failure.
	old *memory.Item
	// renewing is the copy that a refresh is to replace.
	renewing   *memory.Item
	background bool
	claim      *claim
	// missed is why no copy would do.
	missed reason.Code
	// firstFailure is when the first failed run that it waited for ended.
	firstFailure time.Duration
	failures     int
	// marked is set if the key has a marker that needs no renewal yet.
	marked bool
	// fits is set if a range request may fetch the whole body.
	fits bool
	// unlocked is set if waiting for other instances would not help.
	unlocked bool
	// redisFailed keeps a request from losing a second timeout.
	redisFailed bool
}

// bypass runs the chain as if the cache were not there.
func (x *exchange) bypass(why reason.Code) {
	x.outcome, x.why = Bypass, why
	x.takeOverFromOuter()
	out := new(x.clientWriter(x.r))
	defer func() { x.status = out.finish() }()
	x.err = x.chain.Next(out, x.r)
	x.ran, x.pattern = true, x.chain.Pattern(x.r)
}

// answerFromGet answers a HEAD from the GET's entry. Failing that, the HEAD gets
// an entry of its own, because its handler may write no body.
func (x *exchange) answerFromGet() bool {
	x.setMethod(http.MethodHead)
	own := x.cache.memory.Get(x.key, x.now)
	skipRedis := own != nil && !own.Gone(x.now)
	x.setMethod(http.MethodGet)
	for {
		found := x.weigh(x.cache.memory.Get(x.key, x.now), reason.Memory)
		if found.use == useNothing && !skipRedis {
			found = x.read()
		}
		switch found.use {
		case useVariant:
			x.selectVariant(found.item.Vary)
		case useFresh, useStale:
			x.answer(found)
			return true
		default:
			x.old = nil
			x.setMethod(http.MethodHead)
			return false
		}
	}
}
