// Package store keeps entries in Redis, behind a lock for each key.
package store

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"sync"
	"time"
	"unsafe"

	"github.com/redis/go-redis/v9"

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

// foreign stands for a value of another type. It is unreadable as an entry.
var foreign = []byte("?")

// Get returns the value under key, or nil if there is none.
func (s *Store) Get(key Key) ([]byte, error) {
	cmd := redis.NewStringCmd(context.Background(), "get", string(key))
	switch err := s.link.Do(context.Background(), string(key), cmd); {
	case err == nil:
		return cmd.Bytes()
	case errors.Is(err, redis.Nil):
		return nil, nil
	case redis.HasErrorPrefix(err, "WRONGTYPE"):
		return foreign, nil
	default:
		return nil, err
	}
}

// GetWithNote returns the value under key and the note beside it. Either may be empty.
func (s *Store) GetWithNote(key Key) (value, note []byte, err error) {
	cmd := redis.NewStringSliceCmd(context.Background(), "mget", string(key), string(key.Note()))
	if err := s.link.Do(context.Background(), string(key), cmd); err != nil {
		return nil, nil, err
	}
	return view(cmd.Val()[0]), view(cmd.Val()[1]), nil
}

// view returns a reply's bytes without a copy, as go-redis does for GET. Nothing writes to them.
func view(reply string) []byte { return unsafe.Slice(unsafe.StringData(reply), len(reply)) }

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
