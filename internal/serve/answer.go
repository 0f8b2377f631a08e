package serve

import (
	"net/http"
	"strconv"
	"time"

	"github.com/corral/corral/internal/clock"
	"github.com/corral/corral/internal/engine"
	"github.com/corral/corral/internal/entry"
	"github.com/corral/corral/internal/reason"
	"github.com/corral/corral/internal/rules"
	"github.com/corral/corral/internal/stats"
	"github.com/corral/corral/internal/watch"
)

var outcomeOf = [...]stats.Outcome{
	engine.Hit: stats.Hit, engine.Stale: stats.Stale, engine.Shared: stats.Shared, engine.Live: stats.Shared,
	engine.Failed: stats.Shared, engine.Refused: stats.Refused,
}

// accept notes that a result will be the request's answer.
func (x *exchange) accept(r engine.Result) {
	x.Outcome, x.Why, x.Stored, x.err = outcomeOf[r.Kind], r.Why, false, r.Item.Err
	x.collapsed = x.Outcome == stats.Shared || r.Cause != nil
	switch {
	case r.Why == reason.StaleIfError:
		x.forward = rules.Stale
	case x.Outcome == stats.Refused:
		x.forward = rules.Refused
	case x.Outcome != stats.Shared:
		x.forward = rules.Hit
	}
	if r.Cause != nil && r.Cause.Reason == reason.HandlerError.String() {
		x.handlerStatus = r.Cause.Status
	}
	if r.Item.Flags.Has(entry.Public) {
		x.endpoint.sawPublic()
	}
	if x.parent != nil {
		x.parent.Use(r.Item)
	}
}

// answer sends a response that the request did not run the handler for, unless
// the budget has no room for it. The request is then over budget.
func (x *exchange) answer(r engine.Result, now clock.Instant) bool {
	// A run on this instance has had its room, and a run must not follow a failure.
	madeHere := r.Kind == engine.Shared && r.Item.Began != clock.LongAgo
	needed := madeHere || r.Kind == engine.Failed || r.Why == reason.StaleIfError || x.request.Method == http.MethodHead
	budget := &x.route.cache.Engine.Budget
	if !budget.Hold(r.Item, needed) {
		x.overBudget = true
		return false
	}
	defer budget.Release(r.Item)
	x.accept(r)
	x.writeBody(x.writeHead(r.Item, now))
	return true
}

// refuse sends corral's own answer.
func (x *exchange) refuse(why reason.Code, status int) {
	x.answer(engine.Result{Kind: engine.Refused, Why: why, Item: x.route.plainFailure(status)}, 0)
}

// plainFailure returns an item that says nothing but its status.
func (rt *Route) plainFailure(status int) *engine.Item {
	it := &engine.Item{Entry: rules.Failure(status)}
	it.Payload = rt.Engine.Decode(it)
	return it
}

// writeHead sends the head that answers the request from an item, and returns
// the body to follow. For a plain hit it allocates nothing.
func (x *exchange) writeHead(it *engine.Item, now clock.Instant) (body []byte) {
	age := rules.NoAge
	if x.Outcome != stats.Miss && it.Kind == entry.Response || it.Age >= time.Second {
		age = max(now-it.At, 0) + it.Age
	}
	if len(x.header) > 0 {
		delete(x.header, watch.TagsField)
	}
	x.Status, body = x.request.Answer(&pageOf(it).Page, x.header, x.label(), age)
	x.setPattern(it.Route)
	if x.Status != 0 { // or else outer middleware renders it.Err
		x.w.WriteHeader(x.Status)
	}
	return body
}

func (x *exchange) writeBody(body []byte) {
	// A HEAD still gives its body to an outer encoder, as the handler would have.
	if len(body) > 0 && (x.request.Method != http.MethodHead || x.request.OuterEncodes()) {
		_, _ = x.w.Write(body) // nothing can be done for a client that has left
	}
}

// follow answers with another request's response as that is written, and reports
// whether it came in time to do so.
func (x *exchange) follow(r engine.Result) bool {
	body := pageOf(r.Item).live
	if !body.join() {
		return false
	}
	defer body.leave()
	x.accept(r)
	if !x.request.OuterEncodes() {
		x.header["Content-Length"] = []string{strconv.Itoa(body.declared)}
	}
	x.writeHead(r.Item, r.Item.At)
	if !body.copyTo(x.request.Context(), x.w, true) && !breakOff(x.w) {
		panic(http.ErrAbortHandler) // the only way that is left, behind a writer that hides the connection
	}
	return true
}
