package serve

import (
	"net/http"
	"time"

	"github.com/corral/corral/internal/engine"
	"github.com/corral/corral/internal/rules"
	"github.com/corral/corral/internal/stats"
	"github.com/corral/corral/internal/watch"
)

// answerAndRefresh answers from a stored copy, and starts its refresh or its trial if that is due.
// It reports whether the request has had its answer.
func (l lookup) answerAndRefresh(r engine.Result) bool {
	if refresh := l.search.TryRefresh(r.Item); refresh != nil {
		var answered bool
		if r, answered = startRefresh(l.x, refresh, r); answered {
			return true
		}
	} else if l.x.sampled && r.Kind == engine.Hit {
		if trial := l.search.TryTrial(r.Item); trial != nil && startTrial(l.x, trial, r.Item) {
			return true
		}
	}
	return l.answer(r)
}

// startRefresh hands a refresh to the background, or else runs it. Unless that
// has answered the request, it returns the copy that is to.
func startRefresh(x *exchange, refresh *engine.Refresh, old engine.Result) (answer engine.Result, answered bool) {
	var detached *exchange
	var values *watch.Detached
	defer func() {
		if detached == nil {
			refresh.Close()
		}
	}()
	if detached, values = detach(x, old.Item); detached != nil {
		refresh.Detach(detached.fit)
		go refreshInBackground(detached, refresh, values)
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

func refreshInBackground(detached *exchange, refresh *engine.Refresh, values *watch.Detached) {
	defer refresh.Close()
	defer detached.route.cache.Engine.Recover()
	if _, fill := refresh.Acquire(); fill != nil {
		runRefresh(detached, fill, values)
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
	if rt.ForegroundRefresh || x.parent != nil && !q.Nested || x.endpoint.misled.Swap(false) {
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
	detached := x.forNobody(values)
	if detached.chain == nil {
		advise(stats.Rewrapped, "handler")
		return nil, nil
	}
	return detached, values
}

// forNobody returns a copy of the exchange that has no client. Its chain is nil if that cannot be copied.
func (x *exchange) forNobody(values *watch.Detached) *exchange {
	copied := *x
	copied.chain, copied.request.Request, copied.header = x.route.Detach(x.chain), x.request.Clone(values), x.header.Clone()
	copied.request.Body, copied.w, copied.parent, copied.report = http.NoBody, nobody(copied.header), nil, report{}
	copied.request.Refreshing()
	return &copied
}
