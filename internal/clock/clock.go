// Package clock relates this process's monotonic time to Redis's clock, so that
// instances agree on ages though their wall clocks may not.
package clock

import (
	"math"
	"sync/atomic"
	"time"
)

// Instant is a point in this process's monotonic time.
type Instant = time.Duration

// Instants before and after all others, with room to add any lifetime.
const (
	LongAgo Instant = math.MinInt64 / 2
	Never   Instant = math.MaxInt64
)

// Wall is corral's only reading of the wall clock. Tests set it wrong.
var Wall = time.Now

// Clock is safe for concurrent use.
type Clock struct {
	start  time.Time
	offset atomic.Int64 // Redis's time at instant zero
}

// New returns a clock that takes the wall clock for Redis's until Align is called.
func New() *Clock {
	c := &Clock{start: time.Now()}
	c.offset.Store(Wall().UnixNano())
	return c
}

// Now returns the current instant.
func (c *Clock) Now() Instant { return time.Since(c.start) }

// Shared converts an instant to Redis's time since 1970.
func (c *Clock) Shared(t Instant) time.Duration { return t + time.Duration(c.offset.Load()) }

// Local converts Redis's time since 1970 to an instant.
func (c *Clock) Local(shared time.Duration) Instant { return shared - time.Duration(c.offset.Load()) }

// Align takes a reading that Redis made between sent and received. It moves the
// estimate only if the reading proves it wrong, so a slow reply does no harm.
func (c *Clock) Align(shared time.Duration, sent, received Instant) {
	if local := c.Local(shared); local < sent || local > received {
		c.offset.Store(int64(shared - received)) // the way back is the shorter: it has no dialling
	}
}
