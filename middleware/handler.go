package middleware

import (
	"cmp"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/corral/corral/internal/watch"
)

// Handler returns net/http middleware that caches by the policy. It panics on a
// bad policy, with a message that names the field and the mend.
//
// A hit skips everything that the middleware wraps, so put authentication
// outside it.
func (c *Cache) Handler(p Policy) func(http.Handler) http.Handler {
	route, err := c.Route(p, Hooks{})
	if err != nil {
		panic(err)
	}
	return func(next http.Handler) http.Handler {
		return &handler{route: route, next: next, wrappedAt: watch.Here()}
	}
}

// handler is the net/http adapter.
type handler struct {
	route     *Route
	next      http.Handler
	wrappedAt watch.Site
	requests  atomic.Int32 // counts to two

	findChi sync.Once
	chi     *watch.Chi
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if h.requests.Load() < 2 {
		h.requests.Add(1)
	}
	_, _ = h.route.Serve(w, r, h) // only a Chain's own errors come back
}

func (h *handler) Pattern(r *http.Request) string { return r.Pattern }

func (h *handler) Next(w http.ResponseWriter, r *http.Request) error {
	h.next.ServeHTTP(w, r)
	return nil
}

func (*handler) Commit(http.ResponseWriter) {}

// Detach refuses a handler that may have been made for this request alone.
func (h *handler) Detach() Chain {
	if h.requests.Load() < 2 && !h.wrappedAt.AtSetUp() {
		return nil
	}
	return h
}

// Matched returns the pattern that a router inside the cache has matched, or else the one outside.
func (h *handler) Matched(outer, inner *http.Request) string {
	if inner.Pattern != outer.Pattern {
		return inner.Pattern
	}
	return cmp.Or(h.chiOf(outer).Pattern(outer.Context()), inner.Pattern)
}

// SetPattern leaves a pattern where the routers would have, for outer middleware to read.
func (h *handler) SetPattern(r *http.Request, pattern string) {
	r.Pattern = pattern
	h.chiOf(r).SetPattern(r.Context(), pattern)
}

func (h *handler) chiOf(r *http.Request) *watch.Chi {
	h.findChi.Do(func() { h.chi = watch.FindChi(r.Context()) })
	return h.chi
}
