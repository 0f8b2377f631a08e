// Package entry defines what corral stores under a key, and its binary form.
// docs/format.md describes the bytes.
package entry

import "time"

// Kind says what an entry is. The values are part of the stored format.
type Kind uint8

// The kinds of entry. All but a kept Response and Variants are notes: they
// tell a herd how a run ended, and live beside the response, not in its place.
const (
	// Response is a whole response that may be shared.
	Response Kind = iota
	// Variants lists the request headers that select among a key's responses.
	Variants
	// Pass marks a key whose response could not be shared: do not wait for it.
	Pass
	// Failure is what the waiters of a failed run are given.
	Failure
	// Fits says that a range was cut from a body small enough to store.
	Fits
	// LocalFailure says that the run failed in a way that cannot cross Redis.
	LocalFailure
	kinds
)

// Flags is a set of an entry's properties. The values are part of the stored format.
type Flags uint8

// The flags.
const (
	// Public: requests with credentials may use the response.
	Public Flags = 1 << iota
	// NoReuse: the response only serves to revalidate, or to stand in for an error.
	NoReuse
	// NoStale: a client's max-stale does not apply.
	NoStale
	// Transient: the response, or the pass, is for its own herd only.
	Transient
	// Final: the run that left the note was already its herd's second.
	Final
	// Personal: the note concerns only requests with credentials, or with a value that Terms.Asked names.
	Personal
)

// Has reports whether flag is set.
func (f Flags) Has(flag Flags) bool { return f&flag != 0 }

// If returns f if condition holds, and no flags otherwise.
func (f Flags) If(condition bool) Flags {
	if condition {
		return f
	}
	return 0
}

// Op says how a stored field combines with those of outer middleware. The
// values are part of the stored format.
type Op uint8

// The operations.
const (
	Set Op = iota
	Add
	Delete
	ops
)

// Field is one change that a handler made to the response header.
type Field struct {
	Op     Op
	Name   string
	Values []string
}

// Entry is a stored response or note. It does not change once it is shared.
type Entry struct {
	Kind  Kind
	Flags Flags
	// Epoch and Seq are the purge log's position before the handler ran.
	Epoch, Seq uint64
	// Ended is when the run ended on Redis's clock, as time since 1970.
	Ended time.Duration
	// Age is the response's age at that time, and Keep how long the entry lives from then.
	Age, Lifetime, StaleWhileRevalidate, StaleIfError, Keep time.Duration

	Status int
	// Streak counts the runs in a row that ended as this note says.
	Streak int
	// Reason is why a note was left, and Route the pattern that the handler matched.
	Reason, Route string
	// Paths holds the purge subjects of the request's path, as sent and as rewritten.
	Paths [2]uint64
	Tags  []string
	// Vary names request headers, and Variant is a digest of their values.
	Vary    []string
	Variant string
	Fields  []Field
	// ETag is the validator that corral made, if the handler gave none.
	ETag string
	// Bodies holds the plain bytes, and then any gzip and zstd forms. Read the gzip form by Gzip.
	Bodies [3][]byte
	Terms  Terms

	sum      uint64   // the stored value's checksum
	unstored *outline // nil unless Gzip has to make its form
}

// IsNote reports whether the entry lives beside the key's response.
func (e *Entry) IsNote() bool {
	return e.Kind != Variants && (e.Kind != Response || e.Flags.Has(Transient))
}

// BodyBytes returns the size of all the entry's bodies, with the one that Gzip may yet make.
func (e *Entry) BodyBytes() int {
	size := len(e.Bodies[plainBody]) + len(e.Bodies[gzipBody]) + len(e.Bodies[zstdBody])
	if e.unstored != nil {
		size += int(e.unstored.size)
	}
	return size
}
