package entry

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"time"
	"weak"

	"github.com/klauspost/compress/gzip"
)

// listing returns text of a size. The golden files of format 2 hold it.
func listing(size int) (text []byte) {
	for i := 0; len(text) < size; i++ {
		text = fmt.Appendf(text, `{"id":%d,"name":"item %x"},`, i, i*i)
	}
	return text[:size]
}

func response(body []byte, compressed bool) Entry {
	e := Entry{Status: 200, Lifetime: time.Minute, Tags: []string{"a"}, ETag: `"made"`, Terms: Terms{Accept: 1}, Bodies: [3][]byte{body}}
	if compressed {
		e.Compress()
	}
	return e
}

var packedGolden = map[string]Entry{"v2-response": response(listing(3000), false), "v2-compressed": response(listing(3000), true)}

// reseal mends the checksum of a value that has been changed.
func reseal(raw []byte) []byte {
	if len(raw) >= headStart {
		binary.LittleEndian.PutUint64(raw[sumStart:], checksum(key, raw))
	}
	return raw
}

// Another version of the compressors may make other bytes, so these files are only read.
func TestGoldenFilesOfFormat2(t *testing.T) {
	for name, want := range packedGolden {
		file := filepath.Join("testdata", name+".bin")
		raw, err := os.ReadFile(file)
		if err != nil && *write {
			raw = want.Encode(key)
			err = os.WriteFile(file, raw, 0o600)
		}
		var got Entry
		if err != nil || got.Decode(key, raw) != nil || raw[3] != 2 || got.Compressed() != want.Compressed() {
			t.Fatalf("%s (%v): %s", name, err, text(got))
		}
		if got.Compressed() {
			zipped, _ := got.Gzip()
			r, _ := gzip.NewReader(bytes.NewReader(zipped))
			unzipped, _ := io.ReadAll(r)
			unpacked, _ := unpack(got.Bodies[zstdBody], 3000)
			if !bytes.Equal(unzipped, listing(3000)) || !bytes.Equal(unpacked, unzipped) {
				t.Errorf("%s has forms of another body", name)
			}
		}
		want.Bodies, want.sum, want.unstored = [3][]byte{want.Bodies[plainBody], nil, got.Bodies[zstdBody]}, got.sum, got.unstored
		if text(got) != text(want) {
			t.Errorf("%s:\n got %s\nwant %s", name, text(got), text(want))
		}
	}
}

func TestOnlyLargeCompressibleResponsesArePacked(t *testing.T) {
	noise := make([]byte, 64<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	note := response(listing(64<<10), false)
	note.Flags = Transient
	for name, c := range map[string]struct {
		Entry
		version byte
	}{
		"small": {response(listing(MinPacked-1), false), 1}, "small, with forms": {response(listing(MinPacked-1), true), 1},
		"noise": {response(noise, true), 1}, "a note": {note, 1},
		"large": {response(listing(MinPacked), false), 2}, "many blocks, with forms": {response(listing(2<<20), true), 2},
	} {
		var got Entry
		raw := c.Encode(key)
		if err := got.Decode(key, raw); err != nil || raw[3] != c.version {
			t.Fatalf("%s: format %d, %v", name, raw[3], err)
		}
		if got.BodyBytes() != c.BodyBytes() || c.version == 2 && len(raw) > len(c.Bodies[plainBody])/2 {
			t.Errorf("%s: %d bytes of bodies took %d, and came back as %d", name, c.BodyBytes(), len(raw), got.BodyBytes())
		}
		zipped, exact := got.Gzip()
		if got.Bodies[gzipBody] = zipped; !exact || !slices.EqualFunc(got.Bodies[:], c.Bodies[:], bytes.Equal) {
			t.Errorf("%s came back with other bodies", name)
		}
	}
}

func TestEntryKeepsNeitherItsValueNorTheCallersBuffer(t *testing.T) {
	for _, size := range []int{100, 64 << 10} {
		buffer := listing(size)
		made, read := response(buffer, false), Entry{}
		raw := made.Encode(key)
		if size >= MinPacked && read.Decode(key, raw) != nil {
			t.Fatal("unreadable")
		}
		value := weak.Make(&raw[0])
		clear(buffer)
		if runtime.GC(); value.Value() != nil || !bytes.Equal(made.Bodies[plainBody], listing(size)) {
			t.Errorf("an entry of %d bytes is tied to a buffer", size)
		}
		runtime.KeepAlive(&read)
	}
}

// claiming returns a sealed value of format 2 that claims a size for a frame.
func claiming(size uint64, frame []byte) []byte {
	e := response(nil, false)
	head := append(binary.AppendUvarint(e.appendHead(nil), size), 0)
	start := binary.LittleEndian.AppendUint32(append([]byte("crl\x02"), make([]byte, 8)...), uint32(len(head)))
	return reseal(slices.Concat(start, head, frame))
}

// falseClaims returns values whose frames do not hold what their heads say.
func falseClaims() map[string][]byte {
	frame := pack(listing(3000))
	// A frame that states no size, and blocks of four bytes that each stand for 128 KiB.
	bomb := append([]byte("\x28\xb5\x2f\xfd\x00\x50"), bytes.Repeat([]byte("\x02\x00\x10x"), 1<<10)...)
	return map[string][]byte{
		"too little": claiming(2999, frame), "too much": claiming(3001, frame), "over the limit": claiming(MaxBody+1, frame),
		"a terabyte": claiming(1<<40, frame), "no frame": claiming(3000, nil), "half a frame": claiming(3000, frame[:len(frame)/2]),
		"many frames": claiming(3000, bytes.Repeat(frame, 10)), "a bomb": claiming(3000, bomb),
	}
}

func TestFalseSizesAreRefusedCheaply(t *testing.T) {
	if err := new(Entry).Decode(key, claiming(3000, pack(listing(3000)))); err != nil {
		t.Fatal("a true size:", err)
	}
	for name, raw := range falseClaims() {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err := new(Entry).Decode(key, raw)
		runtime.ReadMemStats(&after)
		if took := after.TotalAlloc - before.TotalAlloc; err == nil || took > 4<<20 {
			t.Errorf("%s: %v, after allocating %d bytes", name, err, took)
		}
	}
}
