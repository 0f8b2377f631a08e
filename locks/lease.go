package locks

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/go-redsync/redsync/v4"
)

// Lease is a held lock. Its methods are safe for concurrent use.
type Lease struct {
	locker *Locker
	mutex  *redsync.Mutex
	lost   chan struct{}

	mu      sync.Mutex
	ended   bool
	renewal *time.Timer // timers, so that a short lease costs no goroutine
	expiry  *time.Timer
}

func newLease(locker *Locker, mutex *redsync.Mutex) *Lease {
	l := &Lease{locker: locker, mutex: mutex, lost: make(chan struct{})}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.expiry = time.AfterFunc(time.Until(mutex.Until()), func() { l.end(true) })
	l.renewal = time.AfterFunc(locker.ttl/3, l.renew)
	return l
}

// Token returns the value stored under the lock's key, which no other lease has.
func (l *Lease) Token() string { return l.mutex.Value() }

// Lost is closed when the lock has gone to another holder, or could not be
// renewed before it ran out. Release and Stop do not close it.
func (l *Lease) Lost() <-chan struct{} { return l.lost }

// Stop ends the renewals and leaves the key in Redis, for a caller that deletes
// it in a script of its own. Otherwise the lock lapses within its TTL.
func (l *Lease) Stop() { l.end(false) }

// Release frees the lock, if this lease still holds it. Its error matches
// [ErrLost] or [ErrUnavailable]; after the latter the lock lapses within its TTL.
func (l *Lease) Release(ctx context.Context) error {
	l.Stop()
	ctx, cancel := context.WithTimeout(ctx, l.locker.timeout)
	defer cancel()
	released, err := l.mutex.UnlockContext(ctx)
	switch {
	case released:
		return nil
	case taken(err):
		return ErrLost
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, err)
}

func (l *Lease) renew() {
	ctx, cancel := context.WithTimeout(context.Background(), l.locker.timeout)
	defer cancel()
	renewed, err := l.mutex.ExtendContext(ctx)
	if taken(err) {
		l.end(true)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.ended:
	case renewed:
		l.expiry.Reset(time.Until(l.mutex.Until()))
		l.renewal.Reset(l.locker.ttl / 3)
	default: // Redis may be back before the lease runs out
		l.renewal.Reset(l.locker.ttl / 10)
	}
}

func (l *Lease) end(lost bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ended {
		return
	}
	l.ended = true
	l.renewal.Stop()
	l.expiry.Stop()
	if lost {
		close(l.lost)
	}
}
