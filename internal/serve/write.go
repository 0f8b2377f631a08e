package serve

import (
	"context"
	"errors"
	"net/http"
	"net/url"

	"github.com/corral/corral/internal/reason"
	"github.com/corral/corral/internal/rules"
	"github.com/corral/corral/internal/stats"
)

// maxHeldWrite is how much of a write's response is held back for its purge.
const maxHeldWrite = 64 << 10

// writeRun is a request that may change what is cached. If it succeeds, its
// purge comes after its handler, which may commit last, and before its response.
// A response that cannot be held that long has a purge before it and one after.
type writeRun struct {
	x     *exchange
	rec   recorder
	paths [2]string
	sent  url.URL
}

func write(x *exchange) {
	c := x.route.cache
	r := rules.WithHandlersTags(x.request.Request, c.compresses.Load())
	x.Outcome, x.Why, x.forward = stats.Bypass, reason.Write, rules.Method
	w := &writeRun{x: x, sent: *r.URL} // before inner middleware rewrites them
	w.paths[0], w.paths[1] = rules.Paths(r)
	if sent, err := url.ParseRequestURI(r.RequestURI); err == nil {
		w.sent = *sent
	}
	rules.Canonicalize(x.w.Header())
	w.rec.start(w, clientWriter{ResponseWriter: x.w, ctx: r.Context(), label: x.label()}, maxHeldWrite, &c.Engine.Budget)
	defer func() {
		if !x.answered {
			w.rec.abort(x.label())
		}
	}()
	x.err = x.chain.Next(&w.rec, r)
	x.answered = true
	x.setPattern(x.chain.Pattern(r))
	// Writing nothing is success too, unless the chain failed or no route matched.
	if w.rec.status != 0 || x.err == nil || errors.Is(x.err, ErrUnanswered) && x.chain.Pattern(r) != "" {
		w.purge()
	}
	x.Status = w.rec.finish()
}

func (*writeRun) onHead()              {}
func (*writeRun) onWrite(int)          {}
func (*writeRun) onTags([]string)      {}
func (*writeRun) toClient(send func()) { send() }
func (w *writeRun) onFlush()           { w.passThrough(reason.Stream) }

func (w *writeRun) passThrough(reason.Code) {
	if w.rec.phase == holding {
		w.purge()
		w.rec.release()
	}
}

// purge waits at most RedisTimeout, and never fails the write: what is not delivered joins the backlog.
func (w *writeRun) purge() {
	if w.rec.status >= http.StatusBadRequest {
		return
	}
	h, r, c := w.rec.head, w.x.request.Request, w.x.route.cache
	if h == nil {
		h = w.rec.header
	}
	paths, groups := rules.Invalidated(r, &w.sent, h)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), c.RedisTimeout)
	defer cancel()
	if err := c.Purge(ctx, stats.Purged{Paths: append(paths, w.paths[:]...), Tags: groups}); err != nil && c.Engine.Closed() && ctx.Err() == nil {
		c.lateWrite.Do(func() {
			c.Logger.Error("corral: a write after Close purged nothing; close Redis's client after the server", "error", err)
		})
	}
}
