package serve

import (
	"net/http"
	"time"

	"github.com/corral/corral/internal/engine"
	"github.com/corral/corral/internal/rules"
	"github.com/corral/corral/internal/stats"
	"github.com/corral/corral/internal/watch"
)

// answerAndRefresh answers from a stored copy, and starts its refresh if that is due.
func (l lookup) answerAndRefresh(r engine.Result) {
	if refresh := l.search.TryRefresh(r.Item); refresh != nil {
		var answered bool
		if r, answered = startRefresh(l.x, refresh, r); answered {
			return
		}
	}
	l.answer(r)
}

// startRefresh hands a refresh to the background, or else runs it. Unless that
// has answered the request, it returns the copy that is to.
func startRefresh(x *exchange, refresh *engine.Refresh, old engine.Result) (answer engine.Result, answered bool) {
	var twin *exchange
	var values *watch.Detached
	defer func() {
		if twin == nil {
			refresh.Close()
		}
	}()
	if twin, values = detach(x, old.Item); twin != nil {
		refresh.Detach(twin.fit)
		go refreshInBackground(twin, refresh, values)
		return old, false
	}
	newer, fill := refresh.Acquire()
	switch {
	case fill != nil:
		runRefresh(x, fill, nil)
		return old, true
	case newer.Kind == engine.Hit:
		return newer, false
	}
	return old, false
}

func refreshInBackground(twin *exchange, refresh *engine.Refresh, values *watch.Detached) {
	defer refresh.Close()
	defer twin.route.cache.Engine.Recover()
	if _, fill := refresh.Acquire(); fill != nil {
		runRefresh(twin, fill, values)
	}
}

func runRefresh(x *exchange, fill *engine.Fill, values *watch.Detached) {
	start, background := time.Now(), values != nil
	defer func() {
		tally := x.tally()
		tally.CountRefresh(&x.Report, background)
		x.route.cache.Tell(x.request.Context(),
			stats.Event{Kind: stats.RefreshEvent, Route: tally.Name, Report: x.Report, Start: start, Background: background})
	}()
	x.forward = rules.Stale
	runHandler(x, fill, values)
}

// detach returns a copy of the exchange that outlives the request, or nil if the
// copy's refresh must run in the foreground.
func detach(x *exchange, old *engine.Item) (*exchange, *watch.Detached) {
	rt, q := x.route, &x.request
	// To copy a run's values would count as its reading them.
	if rt.ForegroundRefresh || x.parent != nil && !q.Nested || pageOf(old).bound.Load() {
		return nil, nil
	}
	tally, bound := rt.endpoint(old.Route).tally, false
	advise := func(cause stats.Cause, name string) {
		bound = true
		tally.Advise(rt.cache.Logger, cause, name)
	}
	values := x.endpoint.keys.Detach(q.Context(), rt.BackgroundRefresh)
	if name := values.Withholds(old.Terms.Asked); name != "" {
		advise(stats.BoundValue, name)
	}
	if loose, ok := x.chain.(keeper); ok && !rt.BackgroundRefresh {
		x.endpoint.keys.Personal(looseValues(loose), func(name string, portable bool) {
			if !portable {
				advise(stats.BoundValue, name)
			}
		})
	}
	if bound {
		return nil, nil
	}
	twin := *x
	if twin.chain = rt.Detach(x.chain); twin.chain == nil {
		advise(stats.Rewrapped, "handler")
		return nil, nil
	}
	twin.request.Request, twin.header = q.Clone(values), x.header.Clone()
	twin.request.Body, twin.w, twin.parent, twin.report = http.NoBody, nobody(twin.header), nil, report{}
	twin.request.Refreshing()
	return &twin, values
}
