package purge

import (
	"time"

	"github.com/corral/corral/internal/clock"
)

// round is the wait for the next heartbeat to end.
type round struct {
	ended chan struct{}
	// failing is set if the heartbeat before it failed.
	failing bool
}

// endRound wakes those who wait for a heartbeat.
func (l *Log) endRound(failed bool) {
	close(l.round.Swap(&round{ended: make(chan struct{}), failing: failed}).ended)
}

// Trusted reports whether the index holds every purge that has returned by now.
func (l *Log) Trusted(now clock.Instant) bool { return now < clock.Instant(l.trustedUntil.Load()) }

// Contact returns when the last good heartbeat was sent, or 0 before the first.
func (l *Log) Contact() clock.Instant { return clock.Instant(l.contact.Load()) }

// AwaitTrust reports whether the log is trusted. If it is not, and Redis is not
// known to be failing, as at start-up or after this process was paused, it asks
// for a heartbeat and waits for that, at most for the link's timeout.
func (l *Log) AwaitTrust() bool {
	var timeout <-chan time.Time
	for {
		r := l.round.Load() // first, so that no heartbeat ends unnoticed
		if l.Trusted(l.clock.Now()) {
			return true
		}
		if r.failing {
			return false
		}
		if timeout == nil {
			timeout = time.After(l.link.Timeout)
		}
		l.Follow()
		l.nudge()
		select {
		case <-r.ended:
		case <-timeout:
			return l.Trusted(l.clock.Now())
		}
	}
}
