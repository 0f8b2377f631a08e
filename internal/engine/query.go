package engine

import (
	"time"

	"github.com/corral/corral/internal/clock"
	"github.com/corral/corral/internal/purge"
	"github.com/corral/corral/internal/store"
)

// Query says what a caller wants.
type Query struct {
	Policy *Policy
	Key    Key
	// Paths are purge subjects of whatever is stored for the query.
	Paths [2]purge.Subject
	// Within holds the paths themselves, if they are a URL's, for purges of a prefix.
	Within [2]string
	// Fit says what an item is to this caller. It must change nothing.
	Fit func(*Item) Fit
	// Amend, if set, may overrule what a copy's age makes of it.
	Amend func(Result, clock.Instant) Result
	// StaleIfError may widen the window of a copy that allows it.
	StaleIfError time.Duration
	// Alone keeps the caller from waiting for a run, and others from waiting for its own.
	Alone bool
	// Unlimited exempts an Alone caller's run from the limits on fills.
	Unlimited bool
	// Parent is the fill within whose run the caller asks, if any. The caller
	// never waits for its key or its slots.
	Parent *Fill
}

// Fit is what an item is to one caller.
type Fit uint8

// The fits.
const (
	// Suits: the caller may have it.
	Suits Fit = iota
	// Elsewhere: it shows that the caller's item is under another key.
	Elsewhere
	// Irrelevant: it is a note for other callers.
	Irrelevant
	// Unsure: only a run in this process can tell.
	Unsure
	// Unsuited: the caller must run for itself.
	Unsuited
	// Personal: the same, and the run is outside the cache's limits.
	Personal
)

// Key is a base key, and then the values that select one of its variants.
// Nobody changes its bytes.
type Key struct {
	Bytes []byte
	Base  int
}

func (k Key) variant() []byte { return k.Bytes[k.Base:] }

// VariantName returns the digest by which an entry names its variant.
func VariantName(values []byte) string {
	if len(values) == 0 {
		return ""
	}
	return store.Digest(values)
}

// place is a key with its names in Redis.
type place struct {
	Key
	base, name store.Key
}

// holds reports whether an item is the key's own. A caller may refresh its key
// while it makes do with another key's copy, which it must then leave alone.
func (p place) holds(it *Item) bool { return it != nil && it.Key == string(p.Bytes) }

func (e *Engine) placeOf(k Key) place {
	base := store.NewKey(e.config.Namespace, k.Bytes[:k.Base])
	return place{k, base, base.Variant(VariantName(k.variant()))}
}
