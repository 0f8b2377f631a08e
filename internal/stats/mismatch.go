package stats

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// MismatchKind is what the evidence makes of a copy that differs from its run.
type MismatchKind uint8

// The kinds, the gravest first.
const (
	DependsOnClient MismatchKind = iota
	Outdated
	Unexplained
	ChangesEveryRun
	mismatchKinds
)

var mismatches = [mismatchKinds]struct {
	name          string
	level         slog.Level
	message, mend string
}{
	DependsOnClient: {"depends-on-client", slog.LevelError, "a shared copy differs from what this client would get",
		"remove Policy.Public, or set Policy.Partition, or name the header in Policy.Vary"},
	Outdated: {"outdated", slog.LevelWarn, "a copy is outdated, and no purge has named it",
		"purge it after each write that changes it, or shorten its TTL"},
	Unexplained: {"unexplained", slog.LevelWarn, "a copy differs from a new run, for a reason that is not known yet",
		"more traffic will tell the cause; meanwhile look at what stands at that place"},
	ChangesEveryRun: {"changes-every-run", slog.LevelInfo, "the answer changes on every run, so its copies cannot be verified",
		"take the time, ID or random order at that place out of the answer"},
}

// Mismatch describes copies that differed from their runs. Its fields are those of middleware.Mismatch.
type Mismatch struct {
	Kind, Where, Path string
	Headers           []string
	Count             uint64
	Last              time.Time
	Mend              string
}

// checks holds what Shadow and Verify have found on a route.
type checks struct {
	Shadow   atomic.Bool
	Verified atomic.Uint64

	finding sync.Mutex
	latest  [mismatchKinds]Mismatch
}

// CountMismatch counts and completes a mismatch, and logs the route's first of its kind.
func (t *Tally) CountMismatch(log *slog.Logger, kind MismatchKind, m *Mismatch) {
	c, about := &t.checks, mismatches[kind]
	m.Kind, m.Mend, m.Last = about.name, about.mend, time.Now()
	c.finding.Lock()
	m.Count = c.latest[kind].Count + 1
	c.latest[kind] = *m
	c.finding.Unlock()
	if m.Count == 1 {
		log.Log(context.Background(), about.level, "corral: "+about.message,
			"route", t.Name, "kind", m.Kind, "where", m.Where, "headers", m.Headers, "mend", m.Mend)
	}
}

// Mismatches returns the latest of each kind that the route has had.
func (c *checks) Mismatches() []Mismatch {
	c.finding.Lock()
	defer c.finding.Unlock()
	return slices.DeleteFunc(slices.Clone(c.latest[:]), func(m Mismatch) bool { return m.Count == 0 })
}
