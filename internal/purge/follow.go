package purge

import (
	"context"
	"time"

	"github.com/corral/corral/internal/clock"
)

const (
	retryDelay    = 100 * time.Millisecond
	readBackDelay = 10 * time.Millisecond
	tidyInterval  = time.Minute
)

// Follow makes this instance a member, whose confirmation purges wait for. A
// process that only purges never calls it, and so can delay nobody.
func (l *Log) Follow() {
	if !l.following.Swap(true) {
		l.nudge()
	}
}

// Following reports whether Follow has been called.
func (l *Log) Following() bool { return l.following.Load() }

// nudge asks for a heartbeat now.
func (l *Log) nudge() {
	select {
	case l.nudges <- struct{}{}:
	default:
	}
}

// run beats until ctx ends.
func (l *Log) run(ctx context.Context) {
	timer := time.NewTimer(clock.Never)
	defer timer.Stop()
	// A purge announced before the subscription stands would be confirmed late.
	select {
	case <-l.link.Ready():
	case <-time.After(l.link.Timeout / 2):
	case <-ctx.Done():
	}
	interval := min(l.offlineTTL/3, time.Second)
	for retry := retryDelay; ; {
		select {
		case <-ctx.Done():
			return
		case <-l.nudges:
		case <-timer.C:
		}
		following := l.following.Load()
		err := l.link.Guard(func() error {
			// The backlog goes first, or this instance would trust entries that it has purged.
			if err := l.deliverBacklog(ctx); err != nil || !following {
				return err
			}
			return l.beat(ctx)
		})
		if following {
			l.endRound(err != nil)
		}
		switch {
		case err != nil:
			timer.Reset(min(retry, interval))
			retry = min(2*retry, interval)
		case l.history == historyUnread:
			timer.Reset(readBackDelay)
		default:
			timer.Reset(interval)
			retry = retryDelay
		}
	}
}

// beat renews the membership, reads any records that were not heard, and only
// then extends the trust, which thus ends before the membership does.
func (l *Log) beat(ctx context.Context) error {
	sent := l.clock.Now()
	tidy := sent >= l.tidied+tidyInterval || l.publishRefused.Load()
	// Not cancelled at Close, lest it renew the membership after leave.lua.
	o, err := l.eval(context.WithoutCancel(ctx), heartbeatScript, l.link.ID, l.offlineTTL.Microseconds(), ranField(heartbeatScript), tidy, l.size)
	if err != nil {
		return err
	}
	numbers, ok := parseNumbers(o.rest)
	if !ok || len(numbers) != 2 {
		return errReply
	}
	if tidy {
		l.tidied = sent
	}
	l.clock.Align(microseconds(numbers[1]), sent, l.clock.Now())
	l.enter(o, numbers[0])
	if err := l.catchUp(ctx, o.epoch, numbers[0]); err != nil {
		return err
	}
	if l.history != historyRead {
		// Requests wait for the first heartbeat, so it reads only what it has time for.
		l.history = l.readBack(ctx, sent+min(l.link.Timeout/2, l.offlineTTL/4))
	}
	l.contact.Store(int64(sent))
	l.trustedUntil.Store(int64(sent + l.offlineTTL))
	return nil
}

// enter moves the index to the place from which it is to read up to head.
func (l *Log) enter(o opened, head uint64) {
	from := head - min(head, l.size)
	switch l.Stamp().Epoch {
	case 0: // the older records can wait
		l.history = historyUnread
		l.skipTo(o.epoch, max(from, head-min(head, pageSize)), 0)
	case o.epoch:
		if l.skipTo(o.epoch, from, l.Contact()) {
			l.logLoss(missingRecords)
		}
	default:
		l.trustedUntil.Store(0)
		l.logLoss(o.cause)
		l.history = historyRead
		l.skipTo(o.epoch, from, l.Contact())
	}
}

// hear handles the announcement of a purge.
func (l *Log) hear(message string) {
	if r, ok := parseRecord(message); ok {
		l.take(r)
	}
}

// take applies a record and confirms it to its origin. A record of another
// epoch is left to the heartbeat, which reads it again. It reports whether the
// record is now in force.
func (l *Log) take(r record) bool {
	now, at := l.clock.Now(), l.clock.Local(r.time)
	if l.following.Load() {
		applied, gap := l.apply(r, min(at, now))
		if !applied || gap {
			l.nudge()
		}
		if !applied {
			return false
		}
		if now-at > l.offlineTTL { // nobody waits for history
			return true
		}
	}
	if r.origin == l.link.ID {
		l.pending.confirm(r.ticket, l.link.ID)
	} else {
		l.link.Tell(l.link.Channel(r.origin), confirmTopic, r.ticket+" "+l.link.ID)
	}
	return true
}
