// Package locks provides a Redis lock, built on redsync, that renews itself
// while it is held and tells its holder when it is lost.
//
// The lock is a lease: it ends by itself if its holder dies or stalls, and a
// Redis failover can drop it. Use it to avoid duplicate work. Where two holders
// would do harm, make the protected write check [Lease.Token].
package locks

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/go-redsync/redsync/v4"
	redsyncredis "github.com/go-redsync/redsync/v4/redis"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"
)

var (
	// ErrHeld means that Redis answered, and another holder has the lock.
	ErrHeld = errors.New("locks: held by another")
	// ErrUnavailable means that Redis failed or did not answer in time.
	ErrUnavailable = errors.New("locks: Redis is unavailable")
	// ErrLost means that the lease had already ended.
	ErrLost = errors.New("locks: lease lost")
)

// Options configures a [Locker]. The zero value is ready to use.
type Options struct {
	// TTL is how long a lock outlives a holder that died. A lease is renewed
	// three times in this period. The default is 2 s, and the least is 10 ms.
	TTL time.Duration
	// Timeout bounds each attempt, renewal and release, whatever the client's
	// own timeouts are. The default is 250 ms.
	Timeout time.Duration
}

// Locker takes locks on one Redis. It is safe for concurrent use.
type Locker struct {
	sync         *redsync.Redsync
	settings     []redsync.Option
	ttl, timeout time.Duration
}

// New returns a Locker on a standalone, Sentinel or Cluster client.
func New(rdb redis.UniversalClient, o Options) (*Locker, error) {
	if rdb == nil {
		return nil, errors.New("locks: the Redis client is nil")
	}
	return NewFromPool(boundedPool{goredis.NewPool(rdb)}, o)
}

// NewFromPool returns a Locker on any redsync pool. The pool's connections
// must return when their context ends, and must not panic: renewals call them
// in the background.
func NewFromPool(pool redsyncredis.Pool, o Options) (*Locker, error) {
	if o.TTL == 0 {
		o.TTL = 2 * time.Second
	}
	if o.Timeout == 0 {
		o.Timeout = 250 * time.Millisecond
	}
	if o.TTL < 10*time.Millisecond {
		return nil, fmt.Errorf("locks: Options.TTL is %v; use at least 10ms, or 0 for the default", o.TTL)
	}
	if o.Timeout < 0 {
		return nil, fmt.Errorf("locks: Options.Timeout is %v; use a positive duration, or 0 for the default", o.Timeout)
	}
	return &Locker{sync: redsync.New(pool), ttl: o.TTL, timeout: o.Timeout, settings: []redsync.Option{
		redsync.WithExpiry(o.TTL),
		redsync.WithTimeoutFactor(1), // Timeout is the bound, not a share of the TTL
		redsync.WithGenValueFunc(func() (string, error) { return rand.Text(), nil }),
	}}, nil
}

// TryLock makes one attempt to take the lock stored under the Redis key name.
// Its error matches [ErrHeld], [ErrUnavailable] or the error of ctx. The lease
// outlives ctx: it lasts until it is released, stopped or lost.
func (l *Locker) TryLock(ctx context.Context, name string) (*Lease, error) {
	mutex := l.sync.NewMutex(name, l.settings...)
	bounded, cancel := context.WithTimeout(ctx, l.timeout)
	defer cancel()
	err := mutex.TryLockContext(bounded)
	switch {
	case err == nil:
		return newLease(l, mutex), nil
	case taken(err):
		return nil, ErrHeld
	case ctx.Err() != nil:
		return nil, ctx.Err()
	}
	return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
}

func taken(err error) bool {
	_, isTaken := errors.AsType[*redsync.ErrTaken](err)
	return isTaken || errors.Is(err, redsync.ErrLockAlreadyExpired)
}
