package middleware

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"strings"

	"github.com/corral/corral/internal/purge"
	"github.com/corral/corral/internal/reason"
	"github.com/corral/corral/internal/rules"
)

// maxHeldWrite is how much of a write's response is held back for its purge.
const maxHeldWrite = 64 << 10

// writeRun is a request that may change what is cached. If it succeeds, its
// purge comes after its handler, which may commit last, and before its response.
// A response that cannot be held that long has a purge before it and one after.
type writeRun struct {
	x *exchange
	recorder
	paths [2]purge.Subject
	sent  url.URL
}

func (x *exchange) write() {
	x.outcome, x.why = Bypass, reason.Write
	w := &writeRun{x: x, paths: pathSubjects(x.r), sent: *x.r.URL} // before inner middleware rewrites them
	if sent, err := url.ParseRequestURI(x.r.RequestURI); err == nil {
		w.sent = *sent
	}
	x.screenOuter()
	w.start(x.clientWriter(x.r), maxHeldWrite, w)
	defer func() {
		if !x.ran {
			w.abort(x.label())
		}
	}()
	x.err = x.chain.Next(&w.recorder, x.r)
	x.ran = true
	// Writing nothing is success too, unless the chain failed or no route matched.
	if w.status != 0 || x.err == nil || errors.Is(x.err, ErrUnanswered) && x.chain.Pattern(x.r) != "" {
		w.purge()
	}
	w.finish()
	x.status = w.out.finish()
}

func (w *writeRun) onHead() {}

func (w *writeRun) onFlush() { w.passThrough(reason.Stream) }

func (w *writeRun) passThrough(reason.Code) {
	if !w.passing {
		w.purge()
		w.release()
	}
}

// purge invalidates as RFC 9111, section 4.4 and RFC 9875 say. It waits at most
// RedisTimeout and never fails the write: what is not delivered joins the backlog.
func (w *writeRun) purge() {
	if w.status >= http.StatusBadRequest {
		return
	}
	h, r, c := w.head, w.x.r, w.x.cache
	if h == nil {
		h = w.header
	}
	subjects := append([]purge.Subject(nil), w.paths[:]...)
	for _, name := range [...]string{"Location", "Content-Location"} {
		for _, value := range h[name] {
			if target, err := w.sent.Parse(strings.TrimSpace(value)); err == nil && sameHost(target.Host, r) {
				subjects = append(subjects, pathOf(target))
			}
		}
	}
	groups, ok := rules.Groups(h["Cache-Group-Invalidation"])
	if !ok { // purge what its author most likely meant, which can do no harm
		for member := range rules.Members(h["Cache-Group-Invalidation"]) {
			groups = append(groups, strings.Trim(member, `"`))
		}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), c.options.RedisTimeout)
	defer cancel()
	subjects = appendTags(subjects, groups)
	if c.purge(ctx, subjects) != nil && c.closed.Load() && c.link != nil {
		c.purgeAfterClose(ctx, subjects)
	}
}

// purgeAfterClose tells the other instances of a write that outlasted Close. It
// opens a cache for that purge alone, so that nothing keeps running.
func (c *Cache) purgeAfterClose(ctx context.Context, subjects []purge.Subject) {
	o := c.options
	o.MemoryBytes, o.Logger = -1, slog.New(slog.DiscardHandler)
	brief, err := New(c.rdb, o)
	if err == nil {
		_ = brief.purge(ctx, subjects) // Close tries again what was not delivered
		err = brief.Close()
	}
	if err != nil {
		c.lateWrite.Do(func() {
			c.options.Logger.Error("corral: a write after Close purged nothing; close Redis's client after the server", "error", err)
		})
	}
}

// sameHost reports whether a URL's host is the one that the client asked for.
func sameHost(host string, r *http.Request) bool {
	bare := func(host string) string {
		return strings.ToLower(strings.TrimSuffix(strings.TrimSuffix(host, ":80"), ":443"))
	}
	return host == "" || bare(host) == bare(r.Host) || bare(host) == bare(rules.First(r.Header, "X-Forwarded-Host"))
}
