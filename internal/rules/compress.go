package rules

import (
	"bytes"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/corral/corral/internal/entry"
)

// minCompressed is the size below which the saving does not pay for the headers.
const minCompressed = 256

var (
	gzipWriters = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}
	zstdEncoder = sync.OnceValue(func() *zstd.Encoder {
		// The options are constant and valid. Browsers refuse windows over 8 MiB.
		encoder, _ := zstd.NewWriter(nil, zstd.WithWindowSize(1<<20), zstd.WithLowerEncoderMem(true))
		return encoder
	})
)

// compress adds the gzip and zstd forms, unless they would save under a tenth.
func compress(e *entry.Entry) {
	body := e.Bodies[Identity]
	if len(body) < minCompressed {
		return
	}
	packed := zstdEncoder().EncodeAll(body, nil)
	if len(packed) > len(body)-len(body)/10 {
		return
	}
	var zipped bytes.Buffer
	w := gzipWriters.Get().(*gzip.Writer)
	defer gzipWriters.Put(w)
	w.Reset(&zipped)
	_, _ = w.Write(body) // a bytes.Buffer takes everything
	_ = w.Close()
	e.Bodies[Gzip], e.Bodies[Zstd] = zipped.Bytes(), packed
}
