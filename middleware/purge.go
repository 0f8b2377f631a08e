package middleware

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/corral/corral/internal/purge"
)

// ErrBadPath is what [Cache.PurgePath] wraps for text that is no path.
var ErrBadPath = errors.New("a path must begin with /")

// Purged says what a purge named.
type Purged struct {
	Tags, Paths, Prefixes []string
	// All is set for PurgeAll, and Expire if the purge only made stale.
	All, Expire bool
}

// Purge removes the responses that have any of the tags, from all instances,
// variants, partitions and versions. Once it has returned nil, no connected
// instance answers a new request from a handler run that began before the call.
//
// It waits for every live instance to confirm, and for a dead one at most
// OfflineTTL. If Redis cannot be reached it purges this instance, returns an
// error, and tells the others when Redis is back.
func (c *Cache) Purge(ctx context.Context, tags ...string) error {
	return c.purge(ctx, appendTags(nil, tags))
}

// Expire is [Cache.Purge], but makes the responses stale instead of removing
// them, so that StaleWhileRevalidate and StaleIfError can still use them.
func (c *Cache) Expire(ctx context.Context, tags ...string) error {
	subjects := appendTags(nil, tags)
	for i, s := range subjects {
		subjects[i] = purge.Soft(s)
	}
	return c.purge(ctx, subjects)
}

// PurgePath is [Cache.Purge] for the responses at the paths, under every host
// and query. A path may be escaped or not. Of a whole URL, only the path counts.
func (c *Cache) PurgePath(ctx context.Context, paths ...string) error {
	var subjects []purge.Subject
	for _, path := range paths {
		before := len(subjects)
		if strings.HasPrefix(path, "/") {
			subjects = append(subjects, purge.Path(path))
		}
		if u, err := url.Parse(strings.TrimSpace(path)); err == nil && (strings.HasPrefix(u.Path, "/") || u.Host != "") {
			subjects = append(subjects, pathOf(u))
		}
		if len(subjects) == before {
			return fmt.Errorf("corral: cannot purge %q: %w", path, ErrBadPath)
		}
	}
	return c.purge(ctx, subjects)
}

// PurgeAll is [Cache.Purge] for every response in the namespace.
func (c *Cache) PurgeAll(ctx context.Context) error {
	return c.purge(ctx, []purge.Subject{purge.Everything})
}

func pathOf(u *url.URL) purge.Subject {
	if u.Path == "" {
		return purge.Path("/")
	}
	return purge.Path(u.Path)
}

func appendTags(subjects []purge.Subject, tags []string) []purge.Subject {
	for _, tag := range tags {
		subjects = append(subjects, purge.Tag(tag))
	}
	return subjects
}

func (c *Cache) purge(ctx context.Context, subjects []purge.Subject) error {
	if c.core.Engine.Closed() {
		return ErrClosed
	}
	return c.core.Purge(ctx, subjects)
}
