// Package store keeps entries in Redis, behind a lock for each key.
package store

import (
	"crypto/sha256"
	"encoding/base64"
	"sync"
	"sync/atomic"
	"time"

	"github.com/corral/corral/internal/link"
	"github.com/corral/corral/locks"
)

// Key is the Redis key of a response. Its variants, lock, note and waiters add
// a suffix, and so share its Cluster slot.
type Key string

// NewKey names the entry of a request. The digest keeps secrets out of Redis's keys.
func NewKey(namespace string, request []byte) Key {
	key := append(append(make([]byte, 0, 64), namespace...), ":{"...)
	return Key(append(appendDigest(key, request), '}'))
}

// Digest returns the name of a variant, given the header values that select it.
func Digest(values []byte) string { return string(appendDigest(make([]byte, 0, 24), values)) }

func appendDigest(to, text []byte) []byte {
	sum := sha256.Sum256(text)
	return base64.RawURLEncoding.AppendEncode(to, sum[:18])
}

// Variant returns the key of the named variant, or k if the name is empty.
func (k Key) Variant(name string) Key {
	if name == "" {
		return k
	}
	return k + ":" + Key(name)
}

// Note returns the key of the note that a run on k leaves.
func (k Key) Note() Key { return k + ":note" }

func (k Key) lock() string    { return string(k) + ":lock" }
func (k Key) waiters() string { return string(k) + ":waiters" }

// Store is safe for concurrent use.
type Store struct {
	link   *link.Link
	locker *locks.Locker
	// rangesRefused is when Redis last refused to give a part of a value, or its size.
	rangesRefused atomic.Pointer[time.Time]

	mu      sync.Mutex
	leases  map[*Lease]struct{} // nil after Close
	waiting map[Key][]chan struct{}
}

// New returns a Store. Call it before l.Listen.
func New(l *link.Link, lockTTL time.Duration) (*Store, error) {
	// The link's deadline must strike first, or its breaker would never open.
	locker, err := locks.NewFromPool(lockPool{l}, locks.Options{TTL: lockTTL, Timeout: l.Timeout + l.Timeout/8})
	if err != nil {
		return nil, err
	}
	s := &Store{link: l, locker: locker, leases: map[*Lease]struct{}{}, waiting: map[Key][]chan struct{}{}}
	l.Handle(wakeTopic, func(key string) { s.wake(Key(key)) })
	l.OnGap(s.wakeAll)
	return s, nil
}

// Close frees every lock that this instance holds, so that others take over at once.
func (s *Store) Close() {
	s.mu.Lock()
	leases := s.leases
	s.leases = nil
	s.mu.Unlock()
	var releases sync.WaitGroup
	for lease := range leases {
		releases.Go(lease.Release)
	}
	releases.Wait()
}
