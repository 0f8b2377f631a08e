package entry

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

var write = flag.Bool("write", false, "write the golden files that are missing")

const key = "corral:{golden}"

// golden holds what the files in testdata say. A file never changes once it has
// been released: every later release must read it.
var golden = map[string]Entry{
	"v1-response": {
		Flags: Public | NoStale, Epoch: 1 << 52, Seq: 300, Ended: 1798891200 * time.Second,
		Age: time.Second, Lifetime: time.Minute, StaleWhileRevalidate: 2 * time.Minute, StaleIfError: time.Hour, Keep: 3659 * time.Second,
		Status: 200, Route: "GET /items/{id}", Paths: [2]uint64{2, 1 << 63}, Tags: []string{"", "é\n"},
		Vary: []string{"Accept-Language"}, Variant: "digest", ETag: `"made"`,
		Fields: []Field{{Set, "Content-Type", []string{"text/plain"}}, {Add, "Link", []string{"</a>", "</b>"}}, {Op: Delete, Name: "Server"}},
		Bodies: [...][]byte{[]byte("plain"), []byte("gzip"), []byte("zstd")},
	},
	"v1-variants": {Kind: Variants, Vary: []string{"A", "B"}, Keep: time.Minute},
	"v1-pass":     {Kind: Pass, Flags: Personal, Reason: "credentials"},
	"v1-failure":  {Kind: Failure, Flags: Final, Status: 503, Streak: 2, Reason: "timeout", Bodies: [...][]byte{[]byte("sorry"), nil, nil}},
	"v1-fits":     {Kind: Fits},
	"v1-local":    {Kind: LocalFailure, Flags: Transient | NoReuse},
}

func text(e Entry) string { return fmt.Sprintf("%+v", e) }

func TestGoldenFiles(t *testing.T) {
	for name, want := range golden {
		file := filepath.Join("testdata", name+".bin")
		encoded := want.Encode(key)
		raw, err := os.ReadFile(file)
		if err != nil && *write {
			raw, err = encoded, os.WriteFile(file, encoded, 0o600)
		}
		var got Entry
		if err != nil || got.Decode(key, raw) != nil || text(got) != text(want) || !slices.Equal(raw, encoded) {
			t.Errorf("%s (%v):\n got %s\nwant %s", name, err, text(got), text(want))
		}
	}
}

func TestAnyDamageIsUnreadable(t *testing.T) {
	for _, e := range []Entry{golden["v1-response"], packedGolden["v2-compressed"]} {
		wantDamageRefused(t, e.Encode(key))
	}
}

func wantDamageRefused(t *testing.T, raw []byte) {
	damaged := [][]byte{append(slices.Clone(raw), 0)}
	for i := range raw {
		flipped := slices.Clone(raw)
		flipped[i] ^= 1 << (i % 8)
		damaged = append(damaged, flipped, raw[:i])
	}
	for _, value := range damaged {
		if new(Entry).Decode(key, value) == nil {
			t.Errorf("%q was read", value)
		}
	}
	if new(Entry).Decode("another key", raw) == nil {
		t.Error("it was read under another key")
	}
}

func TestEntryKnowsItsOwnValue(t *testing.T) {
	e := golden["v1-response"]
	later := e
	later.Ended++
	raw, other := e.Encode(key), later.Encode(key)
	var read Entry
	if err := read.Decode(key, raw); err != nil {
		t.Fatal(err)
	}
	for _, known := range []*Entry{&e, &read} {
		if !known.StoredAs(raw) || known.StoredAs(other) || known.StoredAs([]byte("?")) {
			t.Errorf("its own: %v, a later run's: %v", known.StoredAs(raw), known.StoredAs(other))
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, e := range golden {
		f.Add(e.Encode(key))
	}
	for _, e := range packedGolden {
		f.Add(e.Encode(key))
	}
	for _, raw := range falseClaims() {
		f.Add(raw)
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		raw = reseal(slices.Clone(raw)) // or the checksum would stop every mutation
		var first, second Entry
		if first.Decode(key, raw) != nil {
			return
		}
		// Only Compress and Decode make the forms that Encode relies on.
		first.Bodies[gzipBody], first.Bodies[zstdBody], first.unstored = nil, nil, nil
		if err := second.Decode(key, first.Encode(key)); err != nil || text(first) != text(second) {
			t.Errorf("%v:\n%s\n%s", err, text(first), text(second))
		}
	})
}
