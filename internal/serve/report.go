package serve

import (
	"net/http"

	"github.com/corral/corral/internal/rules"
	"github.com/corral/corral/internal/stats"
)

// report is what a request will count as, and what its adapter is told.
type report struct {
	stats.Report
	// forward, handlerStatus and collapsed are for Cache-Status.
	forward       rules.Forward
	handlerStatus int
	collapsed     bool
	// answered is set if the chain has answered the request, and err is the chain's.
	answered bool
	err      error
	// pattern is the route's, where a router inside the cache matched it.
	pattern string
}

// label returns the request's Cache-Status.
func (r *report) label() []string {
	return rules.CacheStatus{Forward: r.forward, Status: r.handlerStatus, Collapsed: r.collapsed, Stored: r.Stored, Why: r.Why}.Value()
}

// setPattern notes the pattern that the handler matches, and shows it to outer middleware.
func (x *exchange) setPattern(pattern string) {
	if pattern == "" || pattern == x.endpoint.pattern {
		return
	}
	x.pattern = pattern
	if inner, ok := x.chain.(router); ok {
		inner.SetPattern(x.request.Request, pattern)
	}
}

// tally is that of the arrival, unless a router inside the cache has matched since.
func (x *exchange) tally() *stats.Tally {
	if x.pattern == "" {
		return x.endpoint.tally
	}
	return x.route.endpoint(x.pattern).tally
}

// adviseOnCookie names the cookie of outer middleware that has kept a response from being shared.
func (x *exchange) adviseOnCookie(h http.Header) {
	if name, found := x.route.Rules.CountingCookie(h["Set-Cookie"]); found {
		x.tally().Advise(x.route.cache.Logger, stats.Cookie, name)
	}
}

// end reports a request that has ended.
func (x *exchange) end() {
	c, tally := x.route.cache, x.tally()
	c.Engine.Budget.Resize(x.reserved, 0)
	tally.CountRequest(&x.Report)
	if c.Observe != nil {
		c.Observe(x.request.Context(), stats.Event{Route: tally.Name, Report: x.Report})
	}
}
