package middleware

import (
	"context"
	"net/http"

	"github.com/corral/corral/internal/reason"
	"github.com/corral/corral/internal/serve"
	"github.com/corral/corral/internal/watch"
)

// Tag marks the response that a handler is writing, so that [Cache.Purge] and
// [Cache.Expire] can name it. Tags are case-sensitive text, and reach the client
// only through [Options.TagHeaders]. A response with over 10,000 tags, or one of
// over 1,024 bytes, is served and not stored. Under gin, pass c.Writer. Any
// goroutine may call it, until the handler has returned.
func Tag(w http.ResponseWriter, tags ...string) { serve.Tag(w, tags) }

// TagContext is [Tag] for code that has no writer. ctx is that of a cached
// handler or of a loader, or a *gin.Context. With any other it does nothing.
func TagContext(ctx context.Context, tags ...string) { serve.TagContext(ctx, tags) }

// NoStore keeps the result of the handler or loader that ctx belongs to for its
// own caller: it is neither stored nor given to those who wait for it. It takes
// the contexts that [TagContext] does, from any goroutine. Under Public or
// Partition, call it before a large body, which waiters may get as it is written.
func NoStore(ctx context.Context) {
	if run := watch.Within(ctx); run != nil {
		run.Refuse(reason.NoStore)
	}
}
