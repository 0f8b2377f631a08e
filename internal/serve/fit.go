package serve

import (
	"github.com/corral/corral/internal/clock"
	"github.com/corral/corral/internal/engine"
	"github.com/corral/corral/internal/entry"
	"github.com/corral/corral/internal/reason"
	"github.com/corral/corral/internal/rules"
	"github.com/corral/corral/internal/watch"
)

// fit says what an item is to the request.
func (x *exchange) fit(it *engine.Item) engine.Fit {
	q := &x.request
	switch {
	case x.variesFurther(it):
		return engine.Elsewhere
	case it.Kind == entry.Response:
		return x.fitOfResponse(it)
	case it.Kind == entry.Variants, it.Kind == entry.Pass && it.Reason == reason.Partial.String() && !q.Ranged():
		return engine.Irrelevant
	case it.Kind == entry.Failure && q.Policy.Cautious() && x.endpoint.keys.Find(q.Context(), it.Terms.Asked) == watch.Present:
		return engine.Personal // the run may have failed for want of that value
	case it.Flags.Has(entry.Personal):
		return [...]engine.Fit{watch.Absent: engine.Irrelevant, watch.Present: engine.Suits, watch.Unknown: engine.Unsure}[x.presence(it)]
	}
	return engine.Suits
}

func (x *exchange) fitOfResponse(it *engine.Item) engine.Fit {
	q, p := &x.request, pageOf(it)
	if q.PrefersOther(&p.Page) {
		return engine.Elsewhere
	}
	if !it.Flags.Has(entry.Public) && q.Policy.Cautious() {
		switch x.presence(it) {
		case watch.Present:
			return engine.Personal
		case watch.Unknown:
			return engine.Unsure
		case watch.Absent:
		}
	}
	switch {
	case q.Excluded(&p.Page), x.overBudget && it.BodyBytes() > engine.Unbudgeted:
		return engine.Unsuited
	case p.live != nil && (!q.WantsWhole() || q.Conditional() || x.parent != nil && !q.Nested): // a parent needs its tags
		return engine.Irrelevant
	}
	return engine.Suits
}

// presence reports whether the request has credentials, or a value that the item's run asked for.
func (x *exchange) presence(it *engine.Item) watch.Presence {
	if x.credentials != reason.None {
		return watch.Present
	}
	return x.endpoint.keys.Find(x.request.Context(), it.Terms.Asked)
}

// variesFurther reports whether the item names headers that are not in the key
// yet, and that would not lead the request to it.
func (x *exchange) variesFurther(it *engine.Item) bool {
	q := &x.request
	return len(it.Vary) > 0 && len(rules.Union(q.Vary, it.Vary)) > len(q.Vary) &&
		(it.Kind == entry.Variants || it.Variant != engine.VariantName(q.AppendVariant(nil, it.Vary)))
}

// selectVariant changes the key as an item says whose fit was Elsewhere.
func (x *exchange) selectVariant(it *engine.Item) {
	if x.variesFurther(it) {
		x.request.Vary = rules.Union(x.request.Vary, it.Vary)
	} else {
		x.request.SelectByAccept()
	}
}

// heed applies a request's own Cache-Control to what a copy's age makes of it.
func heed(w *rules.Control, r engine.Result, now clock.Instant) engine.Result {
	it := r.Item
	left := it.StaleAt() - now
	switch {
	case w.NoCache || w.MaxAge.Set && now-it.At+it.Age >= w.MaxAge.Value || w.MinFresh.Set && left < w.MinFresh.Value:
		return engine.Result{Why: reason.Reload}
	case left > 0, r.Kind == engine.Stale && !w.MaxAge.Set:
		return r
	case -left < w.MaxStale.Value && !it.Flags.Has(entry.NoStale):
		return engine.Result{Kind: engine.Stale, Why: reason.MaxStale, Item: it}
	}
	return engine.Result{Why: reason.Expired}
}
