package middleware

import (
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/corral/corral/internal/rules"
)

// Chain is the rest of a framework's handler chain, for one request. It is what
// an adapter implements; apps use [Cache.Handler] or an adapter instead.
//
// If the framework keeps a request's values outside its context, add the method
// Values() iter.Seq[any], so that corral can tell which of them an outer response
// writer shares.
type Chain interface {
	// Pattern returns the pattern of the route that r matched, or "".
	Pattern(r *http.Request) string

	// Next runs the chain. It returns [ErrUnanswered] if the chain left the
	// answer to outer middleware, and any other error if it failed and left that
	// for outer middleware to render.
	Next(w http.ResponseWriter, r *http.Request) error

	// Commit takes the head that has been written to w through outer middleware,
	// if the framework would hold it back until the body. It must not block.
	Commit(w http.ResponseWriter)

	// Detach returns a copy of the chain that may run after its request has
	// ended, or nil if that could touch another request's state.
	Detach() Chain
}

// ErrUnanswered is how a [Chain] says that it wrote no response.
var ErrUnanswered = errors.New("corral: the handler left the answer to outer middleware")

// Hooks replace the [Policy] functions of the same names, for an adapter whose
// users want the framework's own context.
type Hooks struct {
	Partition func(Chain) string
	Key       func(Chain) string
	Skip      func(Chain) bool
}

// Route is a policy bound to a cache. It is safe for concurrent use.
type Route struct {
	cache    *Cache
	policy   Policy
	hooks    Hooks
	defaults rules.Defaults
	// shape begins each key, so that policies that share differently never meet.
	shape []byte
	slots *semaphore.Weighted // nil without MaxFills

	partitioned, keyed bool
	// hidesOuter is set once a request has come through a writer with a header of its own.
	hidesOuter atomic.Bool
	// seesCredentials is set once a request has had credentials that the policy does not cover.
	seesCredentials atomic.Bool
	// firstTally spares a policy of one route the look-up by name.
	firstTally atomic.Pointer[tally]
}

// Route binds a policy for an adapter. Its error names the bad field and the mend.
func (c *Cache) Route(p Policy, h Hooks) (*Route, error) {
	p, err := p.normalized()
	if err != nil {
		return nil, err
	}
	rt := &Route{
		cache: c, policy: p, hooks: h,
		partitioned: p.Partition != nil || h.Partition != nil,
		keyed:       p.Key != nil || h.Key != nil,
		defaults: rules.Defaults{
			TTL: p.TTL, NotFoundTTL: p.NotFoundTTL, Jitter: p.Jitter, ControlHeaders: c.options.ControlHeaders,
			StaleWhileRevalidate: p.StaleWhileRevalidate, StaleIfError: p.StaleIfError,
		},
	}
	sharing := bit(p.Public) | bit(rt.partitioned)<<1 | bit(rt.keyed)<<2 | bit(p.IgnoreHost)<<3 | bit(p.Compress)<<4
	rt.shape = rules.AppendText([]byte{sharing}, c.options.Version)
	if p.MaxFills > 0 {
		rt.slots = semaphore.NewWeighted(int64(p.MaxFills))
	}
	c.shapes.LoadOrStore(fmt.Sprintf("%q", [][]string{{string(rt.shape)}, p.Vary, p.IgnoreQuery}), rt)
	c.log.Follow()
	return rt, nil
}

func bit(set bool) byte {
	if set {
		return 1
	}
	return 0
}
