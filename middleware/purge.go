package middleware

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"regexp"
	"runtime"
	"strings"
	"sync"

	"github.com/corral/corral/internal/rules"
	"github.com/corral/corral/internal/serve"
	"github.com/corral/corral/internal/stats"
)

// ErrBadPath is what [Cache.PurgePath] and [Cache.PurgePrefix] wrap for text
// that is no path. They then purge nothing.
var ErrBadPath = errors.New("a path must begin with / and not be a pattern")

// Purged says what a purge named. Its lists are sorted, and the observer may keep them.
type Purged struct {
	// Tags includes the identities of values. Paths and Prefixes are decoded, as a
	// URL's Path is, and Paths has each with and without its final slash.
	Tags, Paths, Prefixes []string
	// All is set for PurgeAll, and Expire if the purge only made stale.
	All, Expire bool
}

// HeaderTags returns what to purge at a CDN that reads [Options.TagHeaders]: the
// Tags as those headers spell them, and the tag of responses that could not list all theirs.
func (p *Purged) HeaderTags() []string {
	if len(p.Tags) == 0 {
		return nil
	}
	words := make([]string, len(p.Tags), len(p.Tags)+1)
	for i, tag := range p.Tags {
		words[i] = rules.TagWord(tag)
	}
	return append(words, rules.Unlisted)
}

// Purge removes the responses that have any of the tags, from all instances,
// variants, partitions and versions. Once it has returned nil, no connected
// instance answers a new request from a handler run that began before the call.
//
// It waits for every live instance to confirm, and for a dead one at most
// OfflineTTL. If Redis cannot be reached it purges this instance, returns an
// error, and tells the others when Redis is back.
func (c *Cache) Purge(ctx context.Context, tags ...string) error {
	return c.purge(ctx, Purged{Tags: tags})
}

// Expire is [Cache.Purge], but makes the responses stale instead of removing
// them, so that StaleWhileRevalidate and StaleIfError can still use them.
func (c *Cache) Expire(ctx context.Context, tags ...string) error {
	return c.purge(ctx, Purged{Tags: tags, Expire: true})
}

// PurgePath is [Cache.Purge] for the responses at the paths, with and without a
// final slash, under every host and query. A path may be escaped or not. Of a
// whole URL, only the path counts.
//
// It refuses what looks like a wildcard or a route pattern: *, {id} or /:id. For
// a real path with such characters, escape them as %2A, %7B and %3A.
func (c *Cache) PurgePath(ctx context.Context, paths ...string) error {
	decoded, err := readPaths(paths)
	if err != nil {
		return err
	}
	return c.purge(ctx, Purged{Paths: decoded})
}

// PurgePrefix is [Cache.PurgePath] for the paths and all beneath them: "/docs"
// names /docs and /docs/a/b, and not /docsearch. It costs what any purge does.
// Only a prefix's first 16 segments count.
func (c *Cache) PurgePrefix(ctx context.Context, paths ...string) error {
	decoded, err := readPaths(paths)
	if err != nil {
		return err
	}
	return c.purge(ctx, Purged{Prefixes: decoded})
}

// PurgeAll is [Cache.Purge] for every response in the namespace.
func (c *Cache) PurgeAll(ctx context.Context) error {
	return c.purge(ctx, Purged{All: true})
}

// PurgeOnSuccess adds tags to the purge that follows a write whose status is below
// 400. ctx is the handler's or a *gin.Context, and any goroutine may call it. If
// the write has already succeeded it purges at once, and waits at most RedisTimeout.
//
// The request must have come through the middleware, and be no GET or HEAD. With
// any other context it purges nothing, and logs so to [slog.Default], once for each caller.
func PurgeOnSuccess(ctx context.Context, tags ...string) {
	if serve.PurgeOnSuccess(ctx, tags) || len(tags) == 0 {
		return
	}
	_, file, line, _ := runtime.Caller(1)
	caller := fmt.Sprintf("%s:%d", file, line)
	if _, told := strayCallers.LoadOrStore(caller, true); !told {
		slog.Error("corral: PurgeOnSuccess purged nothing, because its context is not that of a write through the cache", "caller", caller,
			"mend", "wrap the write's route and pass its request's context, or call Cache.Purge after the commit")
	}
}

var strayCallers sync.Map

// patternLike finds a wildcard or a route's parameter before any query.
var patternLike = regexp.MustCompile(`^[^?#]*(\*|\{.*\}|/:[\pL_])`)

// readPaths returns each decoded path that the texts may mean.
func readPaths(texts []string) (paths []string, err error) {
	for _, text := range texts {
		if patternLike.MatchString(text) {
			return nil, fmt.Errorf("corral: cannot purge %q: %w; for all beneath a path use PurgePrefix, "+
				"and escape a real path's *, { and : as %%2A, %%7B and %%3A", text, ErrBadPath)
		}
		before := len(paths)
		if strings.HasPrefix(text, "/") {
			paths = append(paths, text)
		}
		if u, err := url.Parse(strings.TrimSpace(text)); err == nil && (strings.HasPrefix(u.Path, "/") || u.Host != "") {
			paths = append(paths, cmp.Or(u.Path, "/"))
		}
		if len(paths) == before {
			return nil, fmt.Errorf("corral: cannot purge %q: %w", text, ErrBadPath)
		}
	}
	return paths, nil
}

func (c *Cache) purge(ctx context.Context, p Purged) error {
	if c.core.Engine.Closed() {
		return ErrClosed
	}
	return c.core.Purge(ctx, stats.Purged(p))
}
