package watch

import (
	"context"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/corral/corral/internal/engine"
	"github.com/corral/corral/internal/reason"
)

// The limits on one result's tags. Past them it is served and not stored.
const (
	maxTags     = 10_000
	maxTagBytes = 1024
)

// Run is the context of one run. It gathers what the run reads from it, and
// what the run says about its result. It is safe for concurrent use.
type Run struct {
	// Fill is the run's permit.
	Fill *engine.Fill
	// Target is the request line that the run answers, if any.
	Target string
	// Cookies is what middleware outside the run had set, which its own writer hides.
	Cookies []string
	// OnNoStore, if set, is called when the run is refused for that reason.
	OnNoStore func()

	ctx  context.Context
	keys *Keys
	// heeded is set once the run has had a way to notice that its context has ended.
	heeded atomic.Bool

	mu       sync.Mutex
	asked    []*key
	personal []string
	tags     map[string]struct{}
	headers  []unsafe.Pointer
	ended    bool
	refusal  reason.Code
}

type runKey struct{}

// Watch returns the context of a run under ctx.
func (k *Keys) Watch(ctx context.Context, fill *engine.Fill, target string) *Run {
	return &Run{Fill: fill, Target: target, ctx: ctx, keys: k}
}

// Of returns the run that ctx derives from, or nil.
func Of(ctx context.Context) *Run {
	run, _ := ctx.Value(runKey{}).(*Run)
	return run
}

// Within is Of for a context of the user's, which may be a *gin.Context.
func Within(ctx context.Context) *Run {
	if run := Of(ctx); run != nil {
		return run
	}
	return Of(RequestContext(ctx))
}

// Deadline is part of context.Context.
func (r *Run) Deadline() (time.Time, bool) { return r.heed().Deadline() }

// Done is part of context.Context.
func (r *Run) Done() <-chan struct{} { return r.heed().Done() }

// Err is part of context.Context.
func (r *Run) Err() error { return r.heed().Err() }

func (r *Run) heed() context.Context {
	r.heeded.Store(true)
	return r.ctx
}

// Beneath returns the context without the watch.
func (r *Run) Beneath() context.Context { return r.ctx }

// Interrupted returns why the context has ended, if the run could have noticed
// that and stopped midway.
func (r *Run) Interrupted() error {
	if !r.heeded.Load() {
		return nil
	}
	return r.ctx.Err()
}

// Value is part of context.Context, and notes the read.
func (r *Run) Value(of any) any {
	if of == (runKey{}) {
		return r
	}
	value := r.ctx.Value(of)
	if _, unnamed := of.(*int); unnamed {
		// This is how the context package finds the canceller to attach a child to.
		if own, ok := value.(context.Context); ok && own.Done() == r.ctx.Done() {
			return value
		}
	}
	r.note(of, value)
	// A span may keep the context that it began in, and reads through that cannot be seen.
	if holder, ok := value.(interface{ Context() context.Context }); ok && r.keys.learn(of).shared && !reflect.ValueOf(value).IsZero() {
		hidden := holder.Context()
		walk(hidden, func(of any) { r.note(of, hidden.Value(of)) })
	}
	return value
}

func (r *Run) note(of, value any) {
	key := r.keys.learn(of)
	if !key.wanted.Load() {
		key.wanted.Store(true)
	}
	if key.shared || value != nil && !key.personal(value) {
		return
	}
	if w, ok := value.(http.ResponseWriter); ok { // the run may give it to Tag
		r.Adopt(w.Header())
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if key.learnt && !slices.Contains(r.asked, key) {
		r.asked = append(r.asked, key)
	}
	if (value != nil || !key.learnt) && !slices.Contains(r.personal, key.name) {
		r.personal = append(r.personal, key.name)
	}
}

// Asked returns the sorted names of the unshared keys that the run has asked
// for, and those of an earlier run whose result it has confirmed.
func (r *Run) Asked(earlier []string) (names []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, key := range r.asked {
		names = append(names, key.name)
	}
	own := len(names)
	for _, name := range earlier {
		if !slices.Contains(names[:own], name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// Personal returns the names of the values that the run has read and that are not shared.
func (r *Run) Personal() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clip(r.personal)
}

// Refuse keeps the run's result for its own caller. The first reason counts, but
// NoStore always does, because it keeps even an error private.
func (r *Run) Refuse(why reason.Code) {
	r.mu.Lock()
	if r.refusal == reason.None || why == reason.NoStore {
		r.refusal = why
	}
	r.mu.Unlock()
	if why == reason.NoStore && r.OnNoStore != nil {
		r.OnNoStore()
	}
}

// Refusal returns the reason that Refuse was given, if any.
func (r *Run) Refusal() reason.Code {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.refusal
}

// Use says that the run's result is made from an item, and must go when that does.
func (r *Run) Use(it *engine.Item) {
	r.Tag(it.Tags...)
	r.Fill.Inherit(it)
}

// Tag adds tags to the run's result.
func (r *Run) Tag(tags ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.tags == nil && len(tags) > 0 {
		r.tags = map[string]struct{}{}
	}
	for _, tag := range tags {
		if len(r.tags) <= maxTags { // one more shows that they are too many
			r.tags[tag] = struct{}{}
		}
	}
}

// Tags returns the result's tags, sorted, and whether they are within the limits.
func (r *Run) Tags() (tags []string, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	tags = slices.Sorted(maps.Keys(r.tags))
	return tags, len(tags) <= maxTags && !slices.ContainsFunc(tags, func(tag string) bool { return len(tag) > maxTagBytes })
}

// Unwatched returns a context whose reads count for no run: ctx, or else what is beneath its runs.
func Unwatched(ctx context.Context) context.Context {
	if run := Of(ctx); run != nil {
		return Unwatched(run.ctx)
	}
	return ctx
}
