// Package engine gets what is stored under a key, or else hands one caller in
// the fleet the permit to make it. It knows nothing of HTTP.
//
// [Engine.Peek] is the memory hit. Any other caller makes a [Search], which ends
// in a [Result] or in a [Fill], the permit.
package engine

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/singleflight"

	"github.com/corral/corral/internal/clock"
	"github.com/corral/corral/internal/fleet"
	"github.com/corral/corral/internal/link"
	"github.com/corral/corral/internal/memory"
	"github.com/corral/corral/internal/purge"
	"github.com/corral/corral/internal/store"
)

const (
	sweepInterval = time.Minute
	// closeTimeout bounds Close's wait for a refresh that ignores its context.
	closeTimeout = 5 * time.Second
	// Notes get this fraction of the memory tier, or noteBytes if that is off.
	noteShare = 16
	noteBytes = 1 << 20
)

// ErrOffline says that Redis was not asked, because it or the purge log cannot be reached.
var ErrOffline = errors.New("corral: Redis is unavailable")

// Item is an entry in this process.
type Item = memory.Item

// Config configures an Engine. Its fields mean what middleware.Options' do, with
// the defaults filled in.
type Config struct {
	Namespace                                       string
	MemoryBytes                                     int64
	RedisTimeout, LockTTL, OfflineTTL, PurgeHoldOff time.Duration
	PurgeLogSize, MaxFills                          int
	Logger                                          *slog.Logger
	// OnRedisError is told of each failed call.
	OnRedisError func(error)
	// Describe returns what this instance tells others of itself. It is not called before Follow or a roll call.
	Describe func() []byte
}

// Policy is what all the keys of one route have in common.
type Policy struct {
	FillTimeout, RefreshAhead, StaleIfOffline time.Duration
	// Limit bounds the route's fills. It may be nil.
	Limit *Limit
	// Decode makes an entry's payload. If it returns nil the entry is unreadable.
	Decode func(*Item) memory.Payload
}

// Engine is one instance's share of the cache. It is safe for concurrent use.
type Engine struct {
	// Budget bounds the bodies that are on their way to or from callers.
	Budget Budget
	// Roll lists the instances.
	Roll *fleet.Roll

	config Config
	clock  *clock.Clock
	memory *memory.Tier
	notes  *memory.Tier // how recent runs ended, by the key that they ran for
	log    *purge.Log
	rdb    redis.UniversalClient
	link   *link.Link   // nil without Redis
	store  *store.Store // nil without Redis

	reads   singleflight.Group
	flights flights
	waits   waits
	queue   queue
	limit   *Limit
	waiting atomic.Int64
	// nextRecovery is when the next copy that a lost log has outdated may be refreshed.
	nextRecovery atomic.Int64

	closed        atomic.Bool
	ctx           context.Context // ends at Close
	cancel        context.CancelFunc
	stopListening func()
	sweeper       sync.WaitGroup
}

// New returns an engine on rdb, or for this process alone if that is nil.
func New(rdb redis.UniversalClient, c Config) (*Engine, error) {
	e := &Engine{config: c, clock: clock.New(), rdb: rdb, limit: NewLimit(c.MaxFills), notes: memory.New(noteBytes)}
	e.Budget.limit = budgetFor(c.MemoryBytes)
	if c.MemoryBytes > 0 {
		e.memory, e.notes = memory.New(c.MemoryBytes-c.MemoryBytes/noteShare), memory.New(c.MemoryBytes/noteShare)
	}
	if rdb != nil {
		var err error
		if e.link, err = link.New(rdb, e.linkConfig()); err != nil {
			return nil, err
		}
		if e.store, err = store.New(e.link, c.LockTTL); err != nil {
			return nil, err
		}
	}
	e.log = purge.New(purge.Config{Link: e.link, Clock: e.clock, OfflineTTL: c.OfflineTTL, Size: c.PurgeLogSize, Sweep: e.sweep})
	e.Roll = fleet.New(e.link, e.log, c.Describe)
	if e.link != nil {
		e.stopListening = e.link.Listen()
	}
	e.ctx, e.cancel = context.WithCancel(context.Background())
	e.sweeper.Go(e.sweepRegularly)
	return e, nil
}

func (e *Engine) linkConfig() link.Config {
	c := &e.config
	return link.Config{Namespace: c.Namespace, Timeout: c.RedisTimeout, Logger: c.Logger, OnError: c.OnRedisError}
}

// Follow must be called before the first look-up. Purges then wait for this instance.
func (e *Engine) Follow() { e.log.Follow() }

// Now returns the engine's time.
func (e *Engine) Now() clock.Instant { return e.clock.Now() }

// Closed reports whether Close has been called.
func (e *Engine) Closed() bool { return e.closed.Load() }

// Context ends at Close. Background refreshes end with it.
func (e *Engine) Context() context.Context { return e.ctx }

// Close hands over this instance's locks, and ends its goroutines. Call it once.
func (e *Engine) Close() error {
	e.closed.Store(true)
	if e.link != nil {
		e.store.Close() // before the cancellation, which would count as a failure
		e.stopListening()
	}
	e.cancel()
	err := e.log.Close()
	done := make(chan struct{})
	go func() {
		defer close(done)
		if e.link != nil {
			e.link.Close()
		}
		e.sweeper.Wait()
		e.flights.close()
	}()
	select {
	case <-done:
		return err
	case <-time.After(closeTimeout):
		return errors.Join(err, fmt.Errorf("a refresh or a Redis call still runs %v after it was cancelled", closeTimeout))
	}
}

// Purge returns when no live instance will use what the subjects name. After
// Close it still reaches the others, over a connection of its own.
func (e *Engine) Purge(ctx context.Context, subjects []purge.Subject) error {
	if !e.Closed() {
		err := e.log.Purge(ctx, subjects)
		if err == nil || !e.Closed() {
			return err
		}
	}
	if e.link == nil {
		return nil
	}
	quiet := e.linkConfig()
	quiet.Logger = slog.New(slog.DiscardHandler)
	return purge.Send(ctx, e.rdb, quiet, e.config.OfflineTTL, e.config.PurgeLogSize, subjects)
}

// Recover logs a panic and ends it. Defer it on every goroutine of corral's own
// that runs the app's code, because nothing above it would recover.
func (e *Engine) Recover() {
	if cause := recover(); cause != nil {
		e.config.Logger.Error("corral: recovered from a panic", "panic", cause, "stack", string(debug.Stack()))
	}
}

// AfterFunc is time.AfterFunc for a function that may panic.
func (e *Engine) AfterFunc(d time.Duration, f func()) *time.Timer {
	return time.AfterFunc(d, func() {
		defer e.Recover()
		f()
	})
}

// Items yields what memory holds that is still of use.
func (e *Engine) Items() iter.Seq[*Item] {
	return func(yield func(*Item) bool) {
		now := e.Now()
		for it := range e.memory.All() {
			if !it.Gone(now) && e.vouched(it) && !yield(it) {
				return
			}
		}
	}
}

func (e *Engine) sweepRegularly() {
	ticker := time.NewTicker(sweepInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			e.sweep()
		case <-e.ctx.Done():
			return
		}
	}
}

// sweep frees what has expired or been purged, and brings the rest up to date
// with the purge index.
func (e *Engine) sweep() {
	now := e.Now()
	dead := func(it *Item) bool { return it.Gone(now) || !it.Survives(&e.log.Index) }
	e.memory.Sweep(dead)
	e.notes.Sweep(dead)
}
