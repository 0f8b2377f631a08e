package middleware

import (
	"net/http"
	"sync/atomic"

	"github.com/corral/corral/internal/detach"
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
		return &handler{route: route, next: next, wrappedAt: detach.Here()}
	}
}

// handler is the net/http adapter.
type handler struct {
	route     *Route
	next      http.Handler
	wrappedAt detach.Site
	requests  atomic.Int32 // counts to two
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
