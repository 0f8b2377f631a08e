package serve

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/corral/corral/internal/purge"
	"github.com/corral/corral/internal/rules"
	"github.com/corral/corral/internal/stats"
)

// Purge purges, and counts and reports that. It leaves p's lists as they are.
func (c *Cache) Purge(ctx context.Context, p stats.Purged) error {
	p.Tags, p.Paths, p.Prefixes = distinct(p.Tags), distinct(rules.WithAndWithoutSlash(p.Paths)), distinct(p.Prefixes)
	subjects := subjectsOf(&p)
	if len(subjects) == 0 {
		return nil
	}
	start := time.Now()
	err := c.Engine.Purge(ctx, subjects)
	c.Purges.Add(1)
	if err != nil {
		c.PurgeErrors.Add(1)
		err = fmt.Errorf("corral: %w", err)
	}
	c.Tell(ctx, stats.Event{Kind: stats.PurgeEvent, Start: start, Err: err, Purged: &p})
	return err
}

func distinct(texts []string) []string { return slices.Compact(slices.Sorted(slices.Values(texts))) }

func subjectsOf(p *stats.Purged) (subjects []purge.Subject) {
	if p.All {
		return []purge.Subject{purge.Everything}
	}
	for _, tag := range p.Tags {
		subject := purge.Tag(tag)
		if p.Expire {
			subject = purge.Soft(subject)
		}
		subjects = append(subjects, subject)
	}
	for _, path := range p.Paths {
		subjects = append(subjects, purge.Path(path))
	}
	for _, prefix := range p.Prefixes {
		subjects = append(subjects, purge.Prefix(prefix))
	}
	if len(p.Prefixes) > 0 {
		subjects = append(subjects, purge.Finer)
	}
	return subjects
}
