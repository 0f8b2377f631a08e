package serve

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/corral/corral/internal/engine"
	"github.com/corral/corral/internal/purge"
	"github.com/corral/corral/internal/stats"
	"github.com/corral/corral/internal/verify"
)

const (
	// purgeGrace is how long a write's purge may take to follow its commit before a difference counts.
	purgeGrace = 500 * time.Millisecond
	// maxPending bounds a route's differences that wait for that. Any more go uncounted.
	maxPending = 4096
)

// Verifier concludes the comparisons of one route or group. It is safe for concurrent use.
type Verifier struct {
	cache    *Cache
	tally    *stats.Tally
	evidence verify.Evidence
	pending  atomic.Int64
}

// Verifier returns a verifier that counts in a tally.
func (c *Cache) Verifier(tally *stats.Tally) *Verifier { return &Verifier{cache: c, tally: tally} }

// Trial is a copy, and what a run has shown of it.
type Trial struct {
	Copy *engine.Item
	verify.Difference
	// Again is what a second run has shown, if there was one.
	Again  *verify.Difference
	Client verify.Client
	Path   string
	// Drop is what to purge if the copy differs, if anything.
	Drop []purge.Subject
}

// WantsAgain reports whether a second run would tell more about a trial.
func (v *Verifier) WantsAgain(t *Trial) bool {
	return t.Found() && v.cache.Engine.Untouched(t.Copy) && !v.evidence.Restless(purge.Key(t.Copy.Key))
}

// Conclude counts a trial. If the copy differs, and no purge comes to explain
// that, it is then dropped and reported.
func (v *Verifier) Conclude(t *Trial) {
	v.tally.Verified.Add(1)
	check := verify.Check{
		Difference: t.Difference, Key: purge.Key(t.Copy.Key), Made: t.Copy.Ended, Maker: t.Copy.Terms.Client, Client: t.Client, Again: t.Again,
	}
	switch {
	case !t.Found():
		v.evidence.Agree(check)
	case v.pending.Add(1) > maxPending:
		v.pending.Add(-1)
	default:
		v.cache.Engine.AfterFunc(purgeGrace, func() {
			defer v.pending.Add(-1)
			v.report(t, check)
		})
	}
}

func (v *Verifier) report(t *Trial, check verify.Check) {
	c := v.cache
	if c.Engine.Closed() || !c.Engine.Untouched(t.Copy) {
		return
	}
	kind, headers := v.evidence.Explain(check)
	futile := kind == stats.ChangesEveryRun || kind == stats.Unexplained && v.evidence.Unsettled(check.Key)
	if !futile && len(t.Drop) > 0 {
		_ = c.Engine.Purge(c.Engine.Context(), t.Drop) // if Redis is away, it joins the backlog
	}
	m := &stats.Mismatch{Where: t.Where, Path: t.Path, Headers: headers}
	v.tally.CountMismatch(c.Logger, kind, m)
	c.Tell(context.Background(), stats.Event{Kind: stats.MismatchEvent, Route: v.tally.Name, Mismatch: m})
}
