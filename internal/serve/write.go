package serve

import (
	"context"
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
type writeRun struct{ rec recorder }

func write(x *exchange) {
	c := x.route.cache
	r := rules.WithHandlersTags(x.request.Request, c.compresses.Load())
	x.Outcome, x.Why, x.forward = stats.Bypass, reason.Write, rules.Method
	w := &writeRun{}
	rules.Canonicalize(x.w.Header())
	w.rec.start(w, clientWriter{ResponseWriter: x.w, ctx: r.Context(), label: x.label()}, maxHeldWrite, &c.Engine.Budget)
	defer func() {
		if !x.answered {
			w.rec.abort(x.label())
		}
	}()
	x.err = x.next(&w.rec.out, &w.rec, r)
	x.answered = true
	x.setPattern(x.chain.Pattern(r))
	x.Status = w.rec.finish()
}

func (*writeRun) onHead()                   {}
func (*writeRun) onWrite(int)               {}
func (*writeRun) onTags([]string)           {}
func (*writeRun) toClient(send func())      { send() }
func (w *writeRun) onFlush()                { w.rec.release() }
func (w *writeRun) passThrough(reason.Code) { w.rec.release() }

// ownPurge returns what a write purges, given its head. Call it before inner middleware rewrites the URL.
func ownPurge(r *http.Request) func(http.Header) stats.Purged {
	sentPath, rewritten := rules.Paths(r)
	sent, err := url.ParseRequestURI(r.RequestURI)
	if err != nil {
		sent = new(*r.URL)
	}
	return func(h http.Header) stats.Purged {
		paths, groups := rules.Invalidated(r, sent, h)
		return stats.Purged{Paths: append(paths, sentPath, rewritten), Tags: groups}
	}
}

// purgeBriefly waits at most RedisTimeout, and never fails a request: what is not delivered joins the backlog.
func (c *Cache) purgeBriefly(ctx context.Context, p stats.Purged) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), c.RedisTimeout)
	defer cancel()
	if err := c.Purge(ctx, p); err != nil && c.Engine.Closed() && ctx.Err() == nil {
		c.lateWrite.Do(func() {
			c.Logger.Error("corral: a write after Close purged nothing; close Redis's client after the server", "error", err)
		})
	}
}
