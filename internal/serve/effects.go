package serve

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"

	"github.com/corral/corral/internal/reason"
	"github.com/corral/corral/internal/rules"
	"github.com/corral/corral/internal/stats"
	"github.com/corral/corral/internal/watch"
)

// effects is what a handler brings about beside its response: a purge if it
// succeeds, and tags for a CDN. Its context leads to it. It is safe for concurrent use.
type effects struct {
	cache *Cache
	// ctx is the context beneath the handler's.
	ctx context.Context
	// outer is that of a policy or a request around this one, if any.
	outer *effects
	// changes is set unless the request is a GET or a HEAD.
	changes bool
	// own returns what a write purges of itself, given its head. It is nil for any other request.
	own func(http.Header) stats.Purged

	mu sync.Mutex
	// doomed holds the tags to purge, and tags those of a response that has no run.
	doomed, tags        []string
	returned, succeeded bool
}

type effectsKey struct{}

func effectsOf(ctx context.Context) *effects {
	e, _ := ctx.Value(effectsKey{}).(*effects)
	return e
}

// effectsWithin is effectsOf for a context of the user's, which may be a *gin.Context.
func effectsWithin(ctx context.Context) *effects {
	if e := effectsOf(ctx); e != nil {
		return e
	}
	return effectsOf(watch.RequestContext(ctx))
}

// next runs the chain, and then its purge. The handler writes to rec, or to out if that is nil.
func (x *exchange) next(out *clientWriter, rec *recorder, r *http.Request) (err error) {
	c, w := x.route.cache, http.ResponseWriter(out)
	if rec != nil {
		w = rec
	}
	if x.request.IsRead() && len(c.TagHeaders) == 0 {
		return x.chain.Next(w, r)
	}
	e := &effects{cache: c, ctx: r.Context(), changes: !x.request.IsRead()}
	// The look-up must not count as a read of the run's, or mislead one in the background.
	if _, background := x.w.(nobody); !background {
		e.outer = effectsOf(x.request.Context())
	}
	if x.Why == reason.Write {
		e.own = ownPurge(r)
	}
	out.effects = e
	inner, answered := r.WithContext(context.WithValue(e.ctx, effectsKey{}, e)), false
	defer func() {
		// Outer middleware reads a router's match, and the server removes an upload's files, by way of r.
		if inner.Pattern != r.Pattern || inner.Form != nil {
			*r = *inner.WithContext(e.ctx)
		}
		status, head, sent := out.outcome(rec)
		// Writing nothing is success too, unless the chain failed or no route matched.
		whole := answered && (status != 0 || err == nil || errors.Is(err, ErrUnanswered) && x.chain.Pattern(r) != "")
		e.end((whole || sent) && status < http.StatusBadRequest, head)
	}()
	err = x.chain.Next(w, inner)
	answered = true
	return err
}

// outcome returns the handler's status and head, and whether the client has had them.
func (w *clientWriter) outcome(rec *recorder) (status int, head http.Header, sent bool) {
	switch {
	case rec == nil:
		return w.status, nil, w.status != 0
	case rec.head == nil:
		return 0, rec.header, false
	}
	return rec.status, rec.head, rec.exposed.Load()
}

// PurgeOnSuccess adds tags to the purge of each request that ctx is within. It reports whether there is one.
func PurgeOnSuccess(ctx context.Context, tags []string) (joined bool) {
	if run := watch.Within(ctx); run != nil { // what changes something must run for each caller
		run.Refuse(reason.NoStore)
	}
	for e := effectsWithin(ctx); e != nil; e = e.outer {
		if e.changes {
			joined = true
			e.doom(tags)
		}
	}
	return joined
}

func (e *effects) doom(tags []string) {
	e.mu.Lock()
	late := e.succeeded
	if !e.returned {
		e.doomed = append(e.doomed, tags...)
	}
	e.mu.Unlock()
	if late {
		e.cache.purgeBriefly(e.ctx, stats.Purged{Tags: tags})
	}
}

func (e *effects) tag(tags []string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.returned {
		e.tags = append(e.tags, tags...)
	}
}

// beforeHead is called as a head goes to the client. If the handler is still
// running, that has a purge before it, and may yet be given more tags.
func (e *effects) beforeHead(status int, h http.Header) {
	e.mu.Lock()
	running, tags := !e.returned, slices.Clone(e.tags)
	e.mu.Unlock()
	if running && status < http.StatusBadRequest {
		e.purge(h)
	}
	names := e.cache.TagHeaders
	if len(names) == 0 || e.own != nil {
		return
	}
	if run := watch.Of(e.ctx); run != nil {
		known, _ := run.Tags()
		tags = append(tags, known...)
	}
	groups, _ := rules.Groups(h["Cache-Groups"])
	tags = distinct(slices.Concat(tags, groups, watch.TakeTags(h), rules.HeaderTags(h, names)))
	if running {
		tags = append(tags, rules.Unlisted)
	}
	rules.AddTags(h, nil, names, tags)
}

// end is called when the handler has returned. It may have committed last of all.
func (e *effects) end(succeeded bool, head http.Header) {
	e.mu.Lock()
	e.returned, e.succeeded = true, succeeded
	e.mu.Unlock()
	if succeeded {
		e.purge(head)
	}
}

func (e *effects) purge(head http.Header) {
	var p stats.Purged
	if e.own != nil {
		p = e.own(head)
	}
	e.mu.Lock()
	p.Tags = append(p.Tags, e.doomed...)
	e.mu.Unlock()
	if len(p.Tags)+len(p.Paths) > 0 {
		e.cache.purgeBriefly(e.ctx, p)
	}
}
