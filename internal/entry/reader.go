package entry

import "encoding/binary"

// reader walks a head. After a fault it returns zeros, and bad is set.
type reader struct {
	bytes []byte
	text  string // a copy of bytes, which all strings share
	at    int
	bad   bool
	spare []string // room for short lists, which then share one allocation
}

// ended reports whether all of the head has been read, without a fault.
func (r *reader) ended() bool { return !r.bad && r.at == len(r.bytes) }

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
