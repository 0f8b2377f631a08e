package store

import (
	"context"
	_ "embed"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/corral/corral/internal/entry"
	"github.com/corral/corral/internal/link"
	"github.com/corral/corral/locks"
)

var (
	//go:embed commit.lua
	commitSource string
	commitScript = link.NewScript(commitSource)
)

// Lease is the right to write one key's entry.
type Lease struct {
	store *Store
	key   Key
	lock  *locks.Lease
}

// Write is one change that a lease's holder makes.
type Write struct {
	Key Key
	// Value replaces the key's value. An empty one deletes it.
	Value []byte
	Keep  time.Duration
	// AtLeast keeps the key's present lifetime if that is longer.
	AtLeast bool
}

// TryLock takes the lock on key. The error is locks.ErrHeld if another has it.
func (s *Store) TryLock(key Key) (*Lease, error) { return s.tryLock(key, nil) }

// TryLockAndGet is TryLock and then GetWithNote, as a rule in one round trip.
// If only the read fails, it returns the lease beside the error. If the value
// is still the one that the caller has, it returns no more than shows that.
func (s *Store) TryLockAndGet(key Key, has *entry.Entry) (lease *Lease, value, note []byte, err error) {
	var reads []redis.Cmder
	switch {
	case !s.mayReadRanges():
	case has != nil:
		reads = []redis.Cmder{prefix(key, entry.Signature), beginning(key.Note())}
	default:
		reads = []redis.Cmder{beginning(key), beginning(key.Note())}
	}
	if lease, err = s.tryLock(key, reads); err != nil {
		return nil, nil, nil, err
	}
	if reads != nil && answered(reads[0].Err()) {
		value, note = reads[0].(valueCmd).value(), reads[1].(valueCmd).value()
		if max(len(value), len(note)) < link.Large && (has == nil || value == nil || has.StoredAs(value)) {
			return lease, value, note, nil
		}
	}
	value, note, err = s.GetWithNote(key)
	return lease, value, note, err
}

func (s *Store) tryLock(key Key, reads []redis.Cmder) (*Lease, error) {
	lock, err := s.locker.TryLock(context.WithValue(context.Background(), attemptKey{}, &attempt{reads: reads}), key.lock())
	if err != nil {
		return nil, err
	}
	lease := &Lease{store: s, key: key, lock: lock}
	s.mu.Lock()
	open := s.leases != nil
	if open {
		s.leases[lease] = struct{}{}
	}
	s.mu.Unlock()
	if !open {
		lease.Release()
		return nil, link.ErrUnavailable
	}
	return lease, nil
}

// Commit makes the writes, frees the lock and wakes its waiters, in one step.
// If the lease has been lost it does nothing, and returns locks.ErrLost.
func (l *Lease) Commit(writes ...Write) error {
	l.forget()
	defer l.lock.Stop() // a large value may take longer than the lease lasts
	keys := append(make([]string, 0, 2+len(writes)), l.key.lock(), l.key.waiters())
	args := append(make([]any, 0, 2+2*len(writes)), l.lock.Token(), string(wakeTopic)+string(l.key))
	var size int
	for _, w := range writes {
		milliseconds := w.Keep.Milliseconds() + 1
		if w.AtLeast {
			milliseconds = -milliseconds
		}
		keys, args, size = append(keys, string(w.Key)), append(args, opaque{w.Value}, milliseconds), size+len(w.Value)
	}
	reply, err := l.store.commit(keys, args, size)
	if err != nil {
		return err
	}
	unwoken, held := reply.Val().([]any)
	if !held {
		return locks.ErrLost
	}
	for _, channel := range unwoken {
		l.store.link.Tell(fmt.Sprint(channel), wakeTopic, string(l.key))
	}
	return nil
}

func (s *Store) commit(keys []string, args []any, size int) (*redis.Cmd, error) {
	if size < link.Large {
		return s.link.Eval(context.Background(), commitScript, keys, args...)
	}
	cmd := commitScript.BySource(keys, args...) // an unknown hash would have the value sent twice
	return cmd, s.link.Transfer(keys[0], size, cmd)
}

// opaque is an argument that the client's hooks print as its size, so that no body reaches a trace.
type opaque struct{ value []byte }

func (o opaque) MarshalBinary() ([]byte, error) { return o.value, nil }

func (o opaque) String() string { return fmt.Sprintf("(%d bytes)", len(o.value)) }

// Release frees the lock and writes nothing. If that fails, the lock lapses.
func (l *Lease) Release() { _ = l.Commit() }

// Abandon lets the lock lapse, and costs no call to a Redis that has just failed.
func (l *Lease) Abandon() {
	l.lock.Stop()
	l.forget()
}

// forget keeps Close from releasing the lease.
func (l *Lease) forget() {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	delete(l.store.leases, l)
}
