package values

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"regexp"

	"github.com/corral/corral/internal/codec"
	"github.com/corral/corral/internal/entry"
)

// A key's first byte. That of a response's key is below 0x80.
const cautiousKey, publicKey = 0xf0, 0xf1

var goodName = regexp.MustCompile(`^[^\pC]{1,200}$`)

// names gives a group's values their keys in the engine, and their tags.
type names[K comparable] struct {
	keys  codec.Keys[K]
	group string
	// prefix keeps apart the groups, the versions and the types.
	prefix []byte
}

func newNames[K comparable, V any](group, version string, p Policy) (n names[K], err error) {
	if !goodName.MatchString(group) {
		return n, errors.New("the name must have 1 to 200 printable characters")
	}
	if n.keys, err = codec.NewKeys[K](); err != nil {
		return n, fmt.Errorf("the key %w, which means nothing to another instance; use numbers, strings, times, and structs and arrays of them", err)
	}
	n.group, n.prefix = group, []byte{cautiousKey}
	if p.Public {
		n.prefix[0] = publicKey
	}
	n.prefix = entry.AppendText(entry.AppendText(n.prefix, version), group)
	n.prefix = binary.LittleEndian.AppendUint64(n.prefix, codec.Fingerprint(reflect.TypeFor[K](), reflect.TypeFor[V](), reflect.TypeOf(p.Codec)))
	return n, nil
}

func (n *names[K]) appendKey(to []byte, key K) []byte {
	return n.keys.Append(append(to, n.prefix...), key)
}

// tag returns the identity of the value under an engine's key, which is the same
// in every version and for every type. A collision can only purge too much.
func (n *names[K]) tag(key []byte) string {
	sum := sha256.Sum256(key[len(n.prefix):])
	return n.group + "#" + base64.RawURLEncoding.EncodeToString(sum[:9])
}
