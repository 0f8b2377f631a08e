package memory

import (
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"unsafe"

	"github.com/corral/corral/internal/clock"
	"github.com/corral/corral/internal/entry"
	"github.com/corral/corral/internal/purge"
	"github.com/corral/corral/internal/rules"
)

// Item is an entry as this process holds it: timed by the local clock, tracked
// against purges, and with its header values ready to send.
type Item struct {
	// What every hit reads comes first, to share cache lines.
	checked  atomic.Uint64
	staleAt  atomic.Int64
	hotUntil atomic.Int64
	// These two share a word, which keeps an item within the allocator's 512 bytes.
	dropped, softPurged atomic.Bool
	// Key is the request that the item answers, in full.
	Key string
	// At is when the run ended. Began is when it began, if it ran in this process.
	At, Began clock.Instant
	// Since is the purge generation from which the item is known to be untouched.
	Since uint64

	plain        Form
	packed       *[rules.Codings - 1]Form // nil unless there are compressed forms
	lastModified string
	// HasCacheStatus is set if a cache behind the handler has given that field.
	HasCacheStatus bool
	entry.Entry

	// NextRefresh is the instant before which no request should start a refresh.
	NextRefresh atomic.Int64
	// Errors holds a framework's errors, which live in this process only.
	Errors error

	subjects []purge.Subject
}

// Form holds the header values that differ between the codings of a response.
type Form struct {
	ETag, Length [1]string
	// OwnETag is set if ETag is not the one among the entry's fields.
	OwnETag bool
}

func (it *Item) newForm(etag string, c rules.Coding) Form {
	if c != rules.Identity && etag != "" {
		open, quoted := strings.CutSuffix(etag, `"`)
		if etag = open + "-" + c.String(); quoted {
			etag += `"`
		}
	}
	return Form{[1]string{etag}, [1]string{strconv.Itoa(len(it.Bodies[c]))}, it.ETag != "" || c != rules.Identity && etag != ""}
}

// Form returns the values for a coding in which the item has a body.
func (it *Item) Form(c rules.Coding) *Form {
	if c == rules.Identity {
		return &it.plain
	}
	return &it.packed[c-1]
}

// Prepare derives the item's state from its Entry and At. Call it once, before
// the item is shared.
func (it *Item) Prepare() {
	it.staleAt.Store(int64(it.expiry()))
	it.subjects = append(make([]purge.Subject, 0, 3+len(it.Tags)), purge.Everything, it.Paths[0])
	if it.Paths[1] != it.Paths[0] {
		it.subjects = append(it.subjects, it.Paths[1])
	}
	for _, tag := range it.Tags {
		it.subjects = append(it.subjects, purge.Tag(tag))
	}
	etag := it.ETag
	if etag == "" {
		etag = it.field("Etag")
	}
	it.lastModified, it.HasCacheStatus = it.field("Last-Modified"), it.field("Cache-Status") != ""
	it.plain = it.newForm(etag, rules.Identity)
	if len(it.Bodies[rules.Gzip]) > 0 {
		it.packed = &[...]Form{it.newForm(etag, rules.Gzip), it.newForm(etag, rules.Zstd)}
	}
}

func (it *Item) field(name string) string {
	for _, f := range it.Fields {
		if f.Name == name && len(f.Values) > 0 {
			return f.Values[0]
		}
	}
	return ""
}

// Admit checks an item that came from Redis against the purge log.
func (it *Item) Admit(index *purge.Index) purge.Finding {
	f := index.Admit(it.Epoch, it.Seq, it.subjects)
	if it.note(f); !it.Expired() {
		it.Since = f.Generation
	}
	return f
}

// Valid reports whether no purge has voided the item, and takes note of soft ones.
func (it *Item) Valid(index *purge.Index) bool {
	return it.checked.Load() == index.Generation() || it.recheck(index)
}

func (it *Item) recheck(index *purge.Index) bool {
	f := index.Since(max(it.checked.Load(), it.Since), it.subjects)
	if !f.Void() {
		it.note(f)
	}
	return !f.Void()
}

func (it *Item) note(f purge.Finding) {
	for old := it.staleAt.Load(); int64(f.StaleAt) < old; old = it.staleAt.Load() {
		it.staleAt.CompareAndSwap(old, int64(f.StaleAt))
	}
	if f.StaleAt != clock.Never {
		it.softPurged.Store(true)
	}
	it.checked.Store(f.Generation)
}

func (it *Item) isHot(now clock.Instant) bool { return int64(now) < it.hotUntil.Load() }

func (it *Item) expiry() clock.Instant { return it.At + it.Lifetime - it.Age }

// StaleAt returns when the item stops being fresh, as of the last call to Valid.
func (it *Item) StaleAt() clock.Instant { return clock.Instant(it.staleAt.Load()) }

// Expired reports whether a soft purge has named the item.
func (it *Item) Expired() bool { return it.softPurged.Load() }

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

// Validators returns the validators of one form of the response.
func (it *Item) Validators(c rules.Coding) rules.Validators {
	return rules.Validators{ETag: it.Form(c).ETag[0], LastModified: it.lastModified}
}

// weight estimates the bytes that the item keeps alive.
func (it *Item) weight() int64 {
	const (
		tierOverhead = 160 // otter's node, table slot and sketch, and the head's fixed part
		stringSize   = int(unsafe.Sizeof(""))
	)
	// Text is held twice: in the encoded entry, and as strings.
	text := func(list ...string) (n int) {
		for _, s := range list {
			n += 2*len(s) + stringSize
		}
		return n
	}
	size := int(unsafe.Sizeof(*it)) + tierOverhead + len(it.Key) + 8*cap(it.subjects) +
		text(it.Reason, it.Route, it.Variant, it.ETag) + text(it.Tags...) + text(it.Vary...)
	for _, f := range it.Fields {
		size += int(unsafe.Sizeof(f)) + text(f.Name) + text(f.Values...)
	}
	if it.packed != nil {
		size += int(unsafe.Sizeof(*it.packed))
	}
	for _, body := range it.Bodies {
		size += len(body)
	}
	return int64(size + size/16) // the allocator rounds sizes up
}
