package entry

import (
	"encoding/binary"
	"errors"
	"time"

	"github.com/zeebo/xxh3"
)

const (
	// prefix is three letters and the format's version.
	prefix = "crl\x01"
	// headStart is past the prefix, the checksum and the head's length.
	headStart = len(prefix) + 8 + 4
	// Signature is how much of a value StoredAs needs.
	Signature = headStart
)

// ErrUnreadable reports a value that is not a whole entry of this format for this key.
var ErrUnreadable = errors.New("unreadable cache entry")

// checksum covers the key too, so that a value copied to another key is refused.
func checksum(key string, raw []byte) uint64 {
	return xxh3.Hash(raw[len(prefix)+8:]) ^ xxh3.HashString(key)
}

// Encode returns the bytes to store under key, and points e's bodies into them,
// so that the entry holds on to one buffer of the exact size.
func (e *Entry) Encode(key string) []byte {
	head := e.appendHead(make([]byte, 0, 512))
	size := headStart + len(head)
	for _, body := range e.Bodies {
		size += len(body)
	}
	raw := make([]byte, headStart, size)
	copy(raw, prefix)
	binary.LittleEndian.PutUint32(raw[headStart-4:], uint32(len(head)))
	raw = append(raw, head...)
	for i, body := range e.Bodies {
		raw = append(raw, body...)
		e.Bodies[i] = raw[len(raw)-len(body) : len(raw) : len(raw)]
	}
	e.sum = checksum(key, raw)
	binary.LittleEndian.PutUint64(raw[len(prefix):], e.sum)
	return raw
}

// StoredAs reports whether raw is the value that e was encoded to or decoded from.
func (e *Entry) StoredAs(raw []byte) bool {
	return len(raw) >= headStart && binary.LittleEndian.Uint64(raw[len(prefix):]) == e.sum
}

func (e *Entry) durations() [6]*time.Duration {
	return [...]*time.Duration{&e.Ended, &e.Age, &e.Lifetime, &e.StaleWhileRevalidate, &e.StaleIfError, &e.Keep}
}

func (e *Entry) appendHead(b []byte) []byte {
	for _, n := range [...]uint64{
		uint64(e.Kind), uint64(e.Flags), e.Epoch, e.Seq, uint64(e.Status), uint64(e.Streak), e.Paths[0], e.Paths[1],
	} {
		b = binary.AppendUvarint(b, n)
	}
	for _, d := range e.durations() {
		b = binary.AppendUvarint(b, uint64(*d))
	}
	for _, s := range [...]string{e.Reason, e.Route, e.Variant, e.ETag} {
		b = AppendText(b, s)
	}
	b = appendList(appendList(b, e.Tags), e.Vary)
	fields := e.Terms.appendField(e.Fields)
	b = binary.AppendUvarint(b, uint64(len(fields)))
	for _, f := range fields {
		b = appendList(AppendText(append(b, byte(f.Op)), f.Name), f.Values)
	}
	for _, body := range e.Bodies {
		b = binary.AppendUvarint(b, uint64(len(body)))
	}
	return b
}

// AppendText appends s behind its length, so that no text can pose as a boundary.
func AppendText(b []byte, s string) []byte {
	return append(binary.AppendUvarint(b, uint64(len(s))), s...)
}

func appendList(b []byte, list []string) []byte {
	b = binary.AppendUvarint(b, uint64(len(list)))
	for _, s := range list {
		b = AppendText(b, s)
	}
	return b
}

// Decode reads the value stored under key into e, whose bodies then point into raw.
func (e *Entry) Decode(key string, raw []byte) error {
	if len(raw) < headStart || string(raw[:len(prefix)]) != prefix ||
		binary.LittleEndian.Uint64(raw[len(prefix):]) != checksum(key, raw) {
		return ErrUnreadable
	}
	e.sum = binary.LittleEndian.Uint64(raw[len(prefix):])
	headSize, rest := uint64(binary.LittleEndian.Uint32(raw[headStart-4:])), raw[headStart:]
	if headSize > uint64(len(rest)) {
		return ErrUnreadable
	}
	r := reader{bytes: rest[:headSize]}
	e.readHead(&r)
	rest = rest[headSize:]
	for i := range e.Bodies {
		size := r.upTo(uint64(len(rest)))
		e.Bodies[i], rest = rest[:size:size], rest[size:]
	}
	answers := e.Kind == Response || e.Kind == Failure
	if r.bad || r.at != len(r.bytes) || len(rest) > 0 || answers && e.Status < 200 {
		return ErrUnreadable
	}
	return nil
}

func (e *Entry) readHead(r *reader) {
	e.Kind, e.Flags = Kind(r.upTo(uint64(kinds-1))), Flags(r.upTo(0xff))
	e.Epoch, e.Seq = r.number(), r.number()
	e.Status, e.Streak = int(r.upTo(999)), int(r.upTo(1<<30))
	e.Paths = [2]uint64{r.number(), r.number()}
	for _, d := range e.durations() {
		*d = time.Duration(r.number())
	}
	r.beginText()
	e.Reason, e.Route, e.Variant, e.ETag = r.string(), r.string(), r.string(), r.string()
	e.Tags, e.Vary = r.list(3), r.list(3)
	e.Fields = make([]Field, r.count())
	for i := range e.Fields {
		e.Fields[i] = Field{Op: Op(r.upTo(uint64(ops - 1))), Name: r.string(), Values: r.list(len(e.Fields) - i - 1)}
	}
	e.Fields = e.Terms.cutField(e.Fields)
}

// reader walks a head. After a fault it returns zeros, and bad is set.
type reader struct {
	bytes []byte
	text  string // a copy of bytes, which all strings share
	at    int
	bad   bool
	spare []string // room for short lists, which then share one allocation
}

func (r *reader) number() uint64 {
	if r.at < len(r.bytes) && r.bytes[r.at] < 0x80 && !r.bad { // most are one byte
		r.at++
		return uint64(r.bytes[r.at-1])
	}
	n, size := binary.Uvarint(r.bytes[r.at:])
	if r.bad = r.bad || size <= 0; r.bad {
		return 0
	}
	r.at += size
	return n
}

func (r *reader) upTo(limit uint64) uint64 {
	n := r.number()
	if r.bad = r.bad || n > limit; r.bad {
		return 0
	}
	return n
}

// count reads a number of things that each take at least one of the bytes left.
func (r *reader) count() int {
	n := r.number()
	if r.bad = r.bad || n > uint64(len(r.bytes)-r.at); r.bad {
		return 0
	}
	return int(n)
}

// beginText copies the rest of the head, so that no string keeps the bodies alive.
func (r *reader) beginText() {
	r.bytes, r.at = r.bytes[r.at:], 0
	r.text = string(r.bytes)
}

func (r *reader) string() string {
	size := r.count()
	r.at += size
	return r.text[r.at-size : r.at]
}

// list reads some strings. If it must allocate, it leaves room for more.
func (r *reader) list(more int) []string {
	n := r.count()
	if n == 0 {
		return nil
	}
	if n > len(r.spare) {
		r.spare = make([]string, n+more)
	}
	list := r.spare[:n:n]
	r.spare = r.spare[n:]
	for i := range list {
		list[i] = r.string()
	}
	return list
}
