package codec

import (
	"database/sql"
	"encoding/hex"
	"encoding/json"
	"errors"
	"math"
	"math/big"
	"net/netip"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"pgregory.net/rapid"
)

type base struct{ ID, Hidden int }

// presented leaves a field out of its JSON.
type presented struct{ Name, Password string }

func (p presented) MarshalJSON() ([]byte, error)  { return json.Marshal(p.Name) }
func (p *presented) UnmarshalJSON(b []byte) error { return json.Unmarshal(b, &p.Name) }

// sealed shares its bytes with whoever marshals it.
type sealed struct{ data []byte }

func (s sealed) MarshalText() ([]byte, error)  { return s.data, nil }
func (s *sealed) UnmarshalText(b []byte) error { s.data = b; return nil }

type stamped struct {
	time.Time
	By string
}

type record struct {
	base
	Hidden      string `json:"-"`
	Zero        *int   `json:",omitempty"`
	ToNil       **int
	Nil, Empty  []string
	Bytes, None []byte
	Text        string
	Numbers     [2]complex64
	Extremes    []uint64
	Times       []time.Time
	ByPair      map[base][]*base
	NoMap       map[string]int
	Big         *big.Int
	URL         url.URL
	Addr        netip.Prefix
	Null        sql.NullString
	Presented   presented
	Sealed      sealed
	Stamped     stamped
	Next        *record
}

func sample() record {
	paris := location("Europe/Paris")
	at := time.Date(2027, 7, 1, 2, 3, 4, 5, time.UTC)
	return record{
		base: base{1, 2}, Hidden: "kept", Zero: new(0), ToNil: new(*int), Empty: []string{}, Bytes: []byte{0, 255}, None: []byte{},
		Text: "\xff\x00", Numbers: [2]complex64{1i, complex(float32(math.Inf(-1)), 0)}, Extremes: []uint64{math.MaxUint64},
		Times:  []time.Time{{}, at, at.In(paris), at.Local(), at.In(time.FixedZone("odd", 61)), at.AddDate(20000, 0, 0)},
		ByPair: map[base][]*base{{1, 2}: {nil, {3, math.MinInt}}, {}: nil}, Big: big.NewInt(-7),
		URL: url.URL{Scheme: "https", User: url.User("ann"), Host: "shop.example"}, Addr: netip.MustParsePrefix("192.0.2.0/24"),
		Null: sql.NullString{Valid: true}, Presented: presented{"ann", "secret"}, Sealed: sealed{[]byte("abc")}, Stamped: stamped{at, "ann"},
		Next: &record{Text: "inner", Sealed: sealed{[]byte("d")}},
	}
}

func roundTrip[V any](v V) (c *Codec[V], decoded *V, data []byte) {
	c, decoded = must(New[V](nil)), new(V)
	data = must(c.Encode(v, 1<<20))
	must(c.Decode(data, decoded))
	return c, decoded, data
}

func TestValuesComeBackWhole(t *testing.T) {
	c, decoded, data := roundTrip(sample())
	for what, got := range map[string]record{"decoded": *decoded, "copied": must(c.Copy(decoded, data))} {
		if !reflect.DeepEqual(got, sample()) {
			t.Errorf("%s:\n got %+v\nwant %+v", what, got, sample())
		}
	}
}

func TestACopySharesNothing(t *testing.T) {
	c, decoded, data := roundTrip(sample())
	r := must(c.Copy(decoded, data))
	*r.Zero, *r.ToNil, r.Bytes[0], r.Extremes[0], r.Next.Text, r.Sealed.data[0] = 1, new(1), 1, 1, "", 1
	r.ByPair[base{1, 2}][1].ID, r.ByPair[base{9, 9}] = 0, nil
	r.Big.SetInt64(1)
	if !reflect.DeepEqual(*decoded, sample()) {
		t.Errorf("a change to the copy reached the original: %+v", *decoded)
	}
}

func TestAnyValueComesBackWhole(t *testing.T) {
	type value struct {
		A map[int8][]*string
		B [][]byte
		C *[2]struct {
			D float32
			E uint16
			F bool
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.Make[value]().Draw(t, "value")
		if _, got, _ := roundTrip(want); !reflect.DeepEqual(*got, want) {
			t.Fatalf("got %+v", *got)
		}
	})
}

func refusal[V any]() error { _, err := New[V](nil); return err }

func keyRefusal[K comparable]() error { _, err := NewKeys[K](); return err }

type (
	// ring marshals itself, and link, which it contains, does not.
	ring struct{ Link *link }
	link struct {
		Back *back
		Do   func()
	}
	back struct{ Link *link }
)

func (ring) MarshalText() ([]byte, error) { return nil, nil }
func (*ring) UnmarshalText([]byte) error  { return nil }

func TestLossyTypesAreRefusedByName(t *testing.T) {
	type hidden struct{ secret int }
	type borrowed struct {
		time.Time
		note string
	}
	_, _ = hidden{}.secret, borrowed{}.note
	for want, err := range map[string]error{
		"hidden.secret is unexported":   refusal[hidden](),
		".List[].secret is unexported":  refusal[struct{ List []*hidden }](),
		".Extra[] is of kind interface": refusal[struct{ Extra map[string]any }](),
		".C is of kind chan":            refusal[struct{ C chan int }](),
		"[key] is of kind ptr":          refusal[map[*int]int](),
		"borrowed.note is unexported":   refusal[borrowed](),
		".base is unexported":           refusal[struct{ *base }](),
		".Second.Link.Do is of kind func": refusal[struct {
			First  ring
			Second back
		}](),
		".Owner is of kind ptr":            keyRefusal[struct{ Owner *int }](),
		"(interface {}) is of kind interf": keyRefusal[any](),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestEndlessAndLargeValuesAreErrors(t *testing.T) {
	type node struct{ Next *node }
	loop := &node{}
	loop.Next = loop
	if _, err := must(New[*node](nil)).Encode(loop, 1<<20); !errors.Is(err, errTooDeep) {
		t.Errorf("a loop: got %v", err)
	}
	if _, err := must(New[string](nil)).Encode("four", 4); !errors.Is(err, ErrTooLarge) {
		t.Errorf("a long string: got %v", err)
	}
}

func TestCutOrPaddedBytesAreErrors(t *testing.T) {
	c, _, data := roundTrip(sample())
	for n := range len(data) + 2 {
		if _, err := c.Decode(append(data, 0)[:n], new(record)); (err == nil) != (n == len(data)) {
			t.Fatalf("%d bytes of %d: got %v", n, len(data), err)
		}
	}
}

func TestKeysHaveTheSameBytesOnlyIfTheyAreEqual(t *testing.T) {
	type key struct {
		a, b string
		n    [2]int8
		u    uint16
		f    float32
		on   bool
		at   time.Time
		ip   netip.Addr
	}
	keys, seen := must(NewKeys[key]()), map[string]key{}
	for _, k := range []key{
		{}, {a: "ab"}, {a: "a", b: "b"}, {b: "ab"}, {a: "\x00"}, {n: [2]int8{-1}}, {n: [2]int8{0, -1}}, {n: [2]int8{1}}, {u: 256}, {u: 1},
		{f: 1}, {on: true}, {at: time.Unix(0, 0).UTC()}, {at: time.Unix(0, 1).UTC()}, {at: time.Unix(0, 0).In(time.FixedZone("", 0))},
		{ip: netip.MustParseAddr("192.0.2.1")}, {ip: netip.MustParseAddr("::ffff:192.0.2.1")},
	} {
		text := string(keys.Append(nil, k))
		if other, taken := seen[text]; taken {
			t.Errorf("%v and %v have the same bytes", k, other)
		}
		seen[text] = k
	}
	if _, same := seen[string(keys.Append(nil, key{f: float32(math.Copysign(0, -1))}))]; !same {
		t.Error("-0 is not the key 0")
	}
}

func TestFingerprintFollowsEveryChange(t *testing.T) {
	seen := map[uint64]any{}
	for _, v := range []any{
		struct{ A, B int }{}, struct{ B, A int }{}, struct{ A, B int32 }{}, struct{ A int }{}, struct{ A *int }{}, struct{ A []int }{},
		struct{ A [1]int }{}, struct{ A [2]int }{}, struct{ A time.Duration }{}, struct{ A int64 }{}, struct{ A map[int]int }{},
		struct{ A map[int]bool }{}, struct{ A []struct{ B int } }{}, struct{ A []struct{ C int } }{}, record{},
		struct {
			A int `json:"a"`
		}{},
	} {
		sum := Fingerprint(reflect.TypeOf(v))
		if other := seen[sum]; other != nil {
			t.Errorf("%T and %T have the same fingerprint", v, other)
		}
		seen[sum] = v
	}
}

// Instances of two releases share values and purge each other's, so these bytes must stay.
func TestStoredBytesStay(t *testing.T) {
	type value struct {
		N  int16
		S  []string
		P  *bool
		At time.Time
	}
	_, _, data := roundTrip(value{-2, []string{"a"}, new(false), time.Unix(1, 2).UTC()})
	if got := hex.EncodeToString(data); got != "94fe91a16191c294010200a3555443" {
		t.Errorf("value: got %s", got)
	}
	narrow, wide := must(NewKeys[int16]()).Append(nil, 200), must(NewKeys[uint64]()).Append(nil, 200)
	if got := hex.EncodeToString(append(narrow, wide...)); got != "ccc8ccc8" {
		t.Errorf("keys: got %s", got)
	}
}
