package memory

import (
	"slices"
	"strings"
	"sync/atomic"
	"unsafe"

	"github.com/corral/corral/internal/clock"
	"github.com/corral/corral/internal/entry"
	"github.com/corral/corral/internal/purge"
)

// Item is an entry as this process holds it: timed by the local clock, tracked
// against purges, and decoded. Once it is shared only its atomic fields change.
type Item struct {
	checked  atomic.Uint64 // the purge generation up to which it has been judged
	staleAt  atomic.Int64
	hotUntil atomic.Int64
	// contact is the last contact with a log that was then lost, or clock.Never.
	contact          atomic.Int64
	dropped, expired atomic.Bool

	// Key is the request that the item answers, in full.
	Key string
	// At is when the run ended. Began is when it began, if it ran in this process.
	At, Began clock.Instant
	// Since is the purge generation from which the item is known to be untouched.
	Since   uint64
	Payload Payload
	entry.Entry

	// NextRefresh is the instant before which no request should start a refresh.
	NextRefresh atomic.Int64
	// Err is the run's error, which lives in this process only.
	Err error

	subjects []purge.Subject
}

// Payload is an entry in the form that its users read, made once for each item.
type Payload interface {
	// Size estimates the bytes that it keeps alive beside the entry's.
	Size() int
}

// Prepare derives the item's state from its Entry, Key and At, and from its URL's
// paths, which no entry stores. Call it before the item is shared.
func (it *Item) Prepare(within [2]string) {
	it.staleAt.Store(int64(it.At + it.Lifetime - it.Age))
	it.contact.Store(int64(clock.Never))
	room := 4 + strings.Count(within[0], "/") + len(it.Tags)
	it.subjects = append(make([]purge.Subject, 0, room), purge.Everything, purge.Key(it.Key), it.Paths[0])
	it.subjects = purge.AppendPrefixes(it.subjects, within[0])
	if it.Paths[1] != it.Paths[0] {
		it.subjects = purge.AppendPrefixes(append(it.subjects, it.Paths[1]), within[1])
	}
	for _, tag := range it.Tags {
		it.subjects = append(it.subjects, purge.Tag(tag))
	}
}

// Subjects returns all that a purge may name it by.
func (it *Item) Subjects() []purge.Subject { return it.subjects }

// EndFreshness marks the item as Unsettled, and fresh until then at most. Call it before the item is shared.
func (it *Item) EndFreshness(then clock.Instant) {
	then, it.Terms.Unsettled = max(then, it.At), true
	if then < it.StaleAt() {
		it.Lifetime -= it.StaleAt() - then
		it.staleAt.Store(int64(then))
	}
}

// Admit checks an item that came from Redis against the purge log.
func (it *Item) Admit(index *purge.Index) purge.Finding {
	f := index.Admit(it.Epoch, it.Seq, it.subjects)
	it.note(f)
	if !it.Expired() {
		it.Since = f.Generation
	}
	return f
}

// Survives reports whether no purge has voided the item. It first takes in the
// soft purges and the losses of the log that have come since the last call.
func (it *Item) Survives(index *purge.Index) bool {
	checked := it.checked.Load()
	if checked == index.Generation() {
		return true
	}
	f := index.Since(max(checked, it.Since), it.subjects)
	if f.Purged || f.Unvouched {
		return false
	}
	it.note(f)
	return true
}

func (it *Item) note(f purge.Finding) {
	if f.Lost {
		lower(&it.contact, f.Contact)
	}
	if f.StaleAt != clock.Never {
		lower(&it.staleAt, f.StaleAt)
		it.expired.Store(true)
	}
	it.checked.Store(f.Generation)
}

func lower(instant *atomic.Int64, to clock.Instant) {
	for old := instant.Load(); int64(to) < old; old = instant.Load() {
		instant.CompareAndSwap(old, int64(to))
	}
}

func (it *Item) isHot(now clock.Instant) bool { return int64(now) < it.hotUntil.Load() }

// StaleAt returns when the item stops being fresh, as of the last call to Survives.
func (it *Item) StaleAt() clock.Instant { return clock.Instant(it.staleAt.Load()) }

// Expired reports whether a soft purge has named the item.
func (it *Item) Expired() bool { return it.expired.Load() }

// Lost reports whether a purge of the item may have been lost with the log.
func (it *Item) Lost() bool { return it.Contact() != clock.Never }

// Contact returns the last contact with the log before it was Lost.
func (it *Item) Contact() clock.Instant { return clock.Instant(it.contact.Load()) }

// Gone reports whether the item has outlived its use.
func (it *Item) Gone(now clock.Instant) bool { return now >= it.At+it.Keep }

// Supersedes reports whether the item should stay in place of another for its key.
func (it *Item) Supersedes(other *Item) bool {
	if it.Kind == entry.Variants && other.Kind == entry.Variants && slices.Equal(it.Vary, other.Vary) {
		return it.At+it.Keep >= other.At+other.Keep // it must outlive all its variants
	}
	// What has just run here is the newest. What comes from Redis may not be.
	return other.Began == clock.LongAgo && it.Ended >= other.Ended
}

// weight estimates the bytes that the item keeps alive.
func (it *Item) weight() int64 {
	const (
		tierOverhead = 96 // otter's node, table slot and sketch
		stringSize   = int(unsafe.Sizeof(""))
	)
	text := func(list ...string) (n int) {
		for _, s := range list {
			n += len(s) + stringSize
		}
		return n
	}
	size := int(unsafe.Sizeof(*it)) + tierOverhead + len(it.Key) + 8*cap(it.subjects) + it.BodyBytes() +
		text(it.Reason, it.Route, it.Variant, it.ETag) + text(it.Tags...) + text(it.Vary...) +
		text(it.Terms.Asked...) + text(it.Terms.Control...) + text(it.Terms.Client...)
	for _, f := range it.Fields {
		size += int(unsafe.Sizeof(f)) + text(f.Name) + text(f.Values...)
	}
	if it.Payload != nil {
		size += it.Payload.Size()
	}
	return int64(size + size/16) // the allocator rounds sizes up
}
