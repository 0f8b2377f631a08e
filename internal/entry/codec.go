package entry

import (
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/zeebo/xxh3"
)

const (
	// magic begins each value, and the format's version follows.
	magic = "crl"
	// sumStart is where the checksum is.
	sumStart = len(magic) + 1
	// headStart is past the checksum and the head's length.
	headStart = sumStart + 8 + 4
	// Signature is how much of a value StoredAs needs.
	Signature = headStart
)

// The formats. They differ only in what follows the head.
const (
	// plainFormat holds each body as it is.
	plainFormat = 1
	// packedFormat holds one zstd frame, from which all bodies are made.
	packedFormat = 2
)

// ErrUnreadable reports a value that is not a whole entry of a known format for this key.
var ErrUnreadable = errors.New("unreadable cache entry")

// checksum covers the key too, so that a value copied to another key is refused.
func checksum(key string, raw []byte) uint64 {
	return xxh3.Hash(raw[sumStart+8:]) ^ xxh3.HashString(key)
}

// Encode returns the bytes to store under key. It gives e a copy of its bodies,
// so that the entry holds on to neither those bytes nor the caller's buffer.
func (e *Entry) Encode(key string) []byte {
	head := e.appendHead(make([]byte, headStart, 512))
	version, rest := byte(plainFormat), e.Bodies[:]
	if frame := e.frame(); frame != nil {
		version, head, rest = packedFormat, e.appendOutlines(head), [][]byte{frame}
	} else {
		for _, body := range e.Bodies {
			head = binary.AppendUvarint(head, uint64(len(body)))
		}
	}
	copy(head, magic)
	head[len(magic)] = version
	binary.LittleEndian.PutUint32(head[headStart-4:], uint32(len(head)-headStart))
	raw := slices.Concat(append([][]byte{head}, rest...)...)
	e.sum = checksum(key, raw)
	binary.LittleEndian.PutUint64(raw[sumStart:], e.sum)
	for i, body := range e.Bodies {
		e.Bodies[i] = slices.Clip(append([]byte{}, body...))
	}
	return raw
}

// frame returns what to store in place of the bodies, if anything. A note is
// never packed: it is soon gone, and its waiters may know only the plain format.
func (e *Entry) frame() []byte {
	switch size := len(e.Bodies[plainBody]); {
	case size < MinPacked || size > MaxBody || e.IsNote():
		return nil
	case e.Compressed():
		return e.Bodies[zstdBody]
	}
	return pack(e.Bodies[plainBody])
}

// appendOutlines ends the head of a packed value.
func (e *Entry) appendOutlines(b []byte) []byte {
	b = binary.AppendUvarint(b, uint64(len(e.Bodies[plainBody])))
	if !e.Compressed() {
		return append(b, 0)
	}
	gzip := e.gzipOutline()
	return binary.AppendUvarint(binary.AppendUvarint(b, gzip.size), gzip.sum)
}

// StoredAs reports whether raw is the value that e was encoded to or decoded from.
func (e *Entry) StoredAs(raw []byte) bool {
	return len(raw) >= headStart && binary.LittleEndian.Uint64(raw[sumStart:]) == e.sum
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

// Decode reads the value stored under key into e, whose bodies may then point into raw.
func (e *Entry) Decode(key string, raw []byte) error {
	if len(raw) < headStart || string(raw[:len(magic)]) != magic ||
		binary.LittleEndian.Uint64(raw[sumStart:]) != checksum(key, raw) {
		return ErrUnreadable
	}
	e.sum = binary.LittleEndian.Uint64(raw[sumStart:])
	headSize, rest := uint64(binary.LittleEndian.Uint32(raw[headStart-4:])), raw[headStart:]
	if headSize > uint64(len(rest)) {
		return ErrUnreadable
	}
	r := reader{bytes: rest[:headSize]}
	e.readHead(&r)
	whole := false
	switch raw[len(magic)] {
	case plainFormat:
		whole = e.readPlain(&r, rest[headSize:])
	case packedFormat:
		whole = e.readPacked(&r, rest[headSize:])
	}
	if answers := e.Kind == Response || e.Kind == Failure; !whole || answers && e.Status < 200 {
		return ErrUnreadable
	}
	return nil
}

func (e *Entry) readPlain(r *reader, rest []byte) (whole bool) {
	if len(rest) < 16*len(r.bytes) { // a small body must not keep its head alive
		rest = append([]byte{}, rest...)
	}
	for i := range e.Bodies {
		size := r.upTo(uint64(len(rest)))
		e.Bodies[i], rest = rest[:size:size], rest[size:]
	}
	return r.ended() && len(rest) == 0
}

func (e *Entry) readPacked(r *reader, frame []byte) (whole bool) {
	size := r.upTo(MaxBody)
	if gzipSize := r.upTo(2 * size); gzipSize > 0 {
		e.unstored, e.Bodies[zstdBody] = &outline{gzipSize, r.number()}, slices.Clip(frame)
	}
	if r.ended() {
		e.Bodies[plainBody], whole = unpack(frame, size)
	}
	return whole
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
