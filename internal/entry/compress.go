package entry

import (
	"bytes"
	"runtime"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/zeebo/xxh3"
)

// The places in Entry.Bodies.
const (
	plainBody = iota
	gzipBody
	zstdBody
)

const (
	// minEncoded is the size below which the saving does not pay for HTTP's headers.
	minEncoded = 256
	// MaxBody is the size of the largest body that a packed value may unpack to.
	MaxBody = 128 << 20
)

// MinPacked is the size below which the saving does not pay for unpacking at each read. Only tests change it.
var MinPacked = 2 << 10

// The zstd coders are made at start-up, because channels made within one
// testing/synctest bubble would end a test that used them in another.
var (
	zstdEncoder = newEncoder()
	// unpacking is taken before a body is allocated, so that waiting costs no memory.
	unpacking      = make(chan struct{}, runtime.GOMAXPROCS(0))
	zstdDecoder, _ = zstd.NewReader(nil, zstd.WithDecoderConcurrency(cap(unpacking)), zstd.WithDecodeAllCapLimit(true),
		zstd.WithDecoderMaxMemory(MaxBody), zstd.IgnoreChecksum(true)) // the value has its own
	gzipWriters = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}
)

func newEncoder() *zstd.Encoder {
	// The options are constant and valid. Browsers refuse windows over 8 MiB, and each encoder keeps up to 3 MiB.
	encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(1<<20), zstd.WithLowerEncoderMem(true),
		zstd.WithEncoderConcurrency(min(runtime.GOMAXPROCS(0), 4)))
	encoder.EncodeAll(nil, nil) // its first call makes its channel
	return encoder
}

// pack returns a body's zstd frame, or nil if that would save under a tenth.
func pack(body []byte) []byte {
	frame := zstdEncoder.EncodeAll(body, make([]byte, 0, len(body)/3))
	if len(frame) > len(body)-len(body)/10 {
		return nil
	}
	return frame
}

// unpack returns the body in a frame, if it is of the given size. It stops once it has more.
func unpack(frame []byte, size uint64) (body []byte, ok bool) {
	unpacking <- struct{}{}
	defer func() { <-unpacking }()
	body, err := zstdDecoder.DecodeAll(frame, make([]byte, 0, size))
	return body, err == nil && uint64(len(body)) == size
}

func zip(body []byte, room int) []byte {
	zipped := bytes.NewBuffer(make([]byte, 0, room))
	w := gzipWriters.Get().(*gzip.Writer)
	defer gzipWriters.Put(w)
	w.Reset(zipped)
	_, _ = w.Write(body) // a bytes.Buffer takes everything
	_ = w.Close()
	return zipped.Bytes()
}

// Compress adds the gzip and zstd forms, unless they would save too little.
func (e *Entry) Compress() {
	body := e.Bodies[plainBody]
	if len(body) < minEncoded {
		return
	}
	if frame := pack(body); frame != nil {
		e.Bodies[gzipBody], e.Bodies[zstdBody] = zip(body, len(frame)+len(frame)/8), frame
	}
}

// Compressed reports whether the entry has gzip and zstd forms.
func (e *Entry) Compressed() bool { return len(e.Bodies[zstdBody]) > 0 }

// outline stands for a gzip form that was not stored.
type outline struct{ size, sum uint64 }

func (e *Entry) gzipOutline() outline {
	if e.unstored != nil {
		return *e.unstored
	}
	return outline{uint64(len(e.Bodies[gzipBody])), xxh3.Hash(e.Bodies[gzipBody])}
}

// Gzip returns the gzip form of a Compressed entry, which it makes anew if that was
// not stored. Another build may make other bytes than the entry's run did: exact is then false.
func (e *Entry) Gzip() (body []byte, exact bool) {
	if e.unstored == nil {
		return e.Bodies[gzipBody], true
	}
	body = zip(e.Bodies[plainBody], int(e.unstored.size))
	return body, xxh3.Hash(body) == e.unstored.sum
}
