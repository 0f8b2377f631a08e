package middleware

import (
	"net/http"

	"github.com/corral/corral/internal/engine"
	"github.com/corral/corral/internal/rules"
	"github.com/corral/corral/internal/serve"
)

// Chain is the rest of a framework's handler chain, for one request. It is what
// an adapter implements; apps use [Cache.Handler] or an adapter instead.
//
// If the framework keeps a request's values outside its context, add the method
// ValueMaps() (map[string]any, map[any]any), which returns them in either form.
// A request with one that is not shared then counts as having credentials.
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
var ErrUnanswered = serve.ErrUnanswered

// Hooks replace the [Policy] functions of the same names, for an adapter whose
// users want the framework's own context.
type Hooks struct {
	Partition func(Chain) string
	Key       func(Chain) string
	Skip      func(Chain) bool
}

// Route is a policy bound to a cache. It is safe for concurrent use.
type Route struct{ core *serve.Route }

// Route binds a policy for an adapter. Its error names the bad field and the mend.
func (c *Cache) Route(p Policy, h Hooks) (*Route, error) {
	p, err := p.normalized()
	if err != nil {
		return nil, err
	}
	return &Route{c.core.Route(serve.Settings{
		Name: p.Name, ForegroundRefresh: p.ForegroundRefresh, BackgroundRefresh: p.BackgroundRefresh, Shadow: p.Shadow, Verify: p.Verify,
		Partition: either(h.Partition, p.Partition), Key: either(h.Key, p.Key), Skip: skip(h.Skip, p.Skip),
		KeyNeedsChain: h.Key != nil, Detach: func(chain serve.Chain) serve.Chain { return chain.(Chain).Detach() },
		Rules: rules.Policy{
			Defaults: rules.Defaults{
				TTL: p.TTL, NotFoundTTL: p.NotFoundTTL, Jitter: p.Jitter, ControlHeaders: c.options.ControlHeaders,
				StaleWhileRevalidate: p.StaleWhileRevalidate, StaleIfError: p.StaleIfError,
			},
			Public: p.Public, IgnoreHost: p.IgnoreHost, Compress: p.Compress, ClientControl: p.ClientControl,
			NoWritePurge: p.NoWritePurge, Vary: p.Vary, Methods: p.Methods, IgnoreQuery: p.IgnoreQuery,
			IgnoreCookies: p.IgnoreCookies, MaxBodyBytes: p.MaxBodyBytes,
		},
		Engine: engine.Policy{
			FillTimeout: p.FillTimeout, RefreshAhead: p.RefreshAhead, StaleIfOffline: p.StaleIfOffline, Limit: engine.NewLimit(p.MaxFills),
		},
	})}, nil
}

// Serve answers one request, from the cache or through the chain. It reports
// whether the chain ran to its end for this request. The error is one that
// [Chain.Next] returned, for this request or for a run that it shared, and is
// for the adapter to hand to outer middleware.
func (rt *Route) Serve(w http.ResponseWriter, r *http.Request, chain Chain) (ran bool, err error) {
	return rt.core.Serve(w, r, chain)
}

// either returns the hook, or else the policy's function, or else nil.
func either[T string | bool](hook func(Chain) T, own func(*http.Request) T) func(*http.Request, serve.Chain) T {
	switch {
	case hook != nil:
		return func(_ *http.Request, chain serve.Chain) T { return hook(chain.(Chain)) }
	case own != nil:
		return func(r *http.Request, _ serve.Chain) T { return own(r) }
	}
	return nil
}

// skip is either, but asks both, because to skip is the safe choice.
func skip(hook func(Chain) bool, own func(*http.Request) bool) func(*http.Request, serve.Chain) bool {
	if hook == nil || own == nil {
		return either(hook, own)
	}
	return func(r *http.Request, chain serve.Chain) bool { return hook(chain.(Chain)) || own(r) }
}
