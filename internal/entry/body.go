package entry

import (
	"bytes"
	"encoding/base64"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/zeebo/xxh3"

	"github.com/corral/corral/internal/rules"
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

// MakeETag derives a validator from the body, so that all instances agree on it.
func (e *Entry) MakeETag() {
	sum := xxh3.Hash128(e.Bodies[rules.Identity]).Bytes()
	e.ETag = `"` + base64.RawURLEncoding.EncodeToString(sum[:]) + `"`
}

// Compress adds the gzip and zstd forms, unless they would save under a tenth.
func (e *Entry) Compress() {
	body := e.Bodies[rules.Identity]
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
	e.Bodies[rules.Gzip], e.Bodies[rules.Zstd] = zipped.Bytes(), packed
}
