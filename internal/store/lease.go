package store

import (
	"context"
	_ "embed"
	"time"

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
func (s *Store) TryLock(key Key) (*Lease, error) {
	lock, err := s.locker.TryLock(context.Background(), key.lock())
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
	l.Abandon()
	keys := append(make([]string, 0, 2+len(writes)), l.key.lock(), l.key.waiters())
	args := append(make([]any, 0, 2+2*len(writes)), l.lock.Token(), string(wakeTopic)+string(l.key))
	for _, w := range writes {
		milliseconds := w.Keep.Milliseconds() + 1
		if w.AtLeast {
			milliseconds = -milliseconds
		}
		keys, args = append(keys, string(w.Key)), append(args, w.Value, milliseconds)
	}
	reply, err := l.store.link.Eval(context.Background(), commitScript, keys, args...)
	if err == nil && reply.Val() == int64(0) {
		return locks.ErrLost
	}
	return err
}

// Release frees the lock and writes nothing. If that fails, the lock lapses.
func (l *Lease) Release() { _ = l.Commit() }

// Abandon lets the lock lapse, and costs no call to a Redis that has just failed.
func (l *Lease) Abandon() {
	l.lock.Stop()
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	delete(l.store.leases, l)
}
