package purge

import (
	"context"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/corral/corral/internal/clock"
)

const (
	retryDelay   = 100 * time.Millisecond
	tidyInterval = time.Minute
	pageSize     = 2000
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
	tidied := clock.LongAgo
	// A purge announced before the subscription stands would be confirmed late.
	select {
	case <-l.link.Subscribed():
	case <-time.After(l.link.Timeout / 2):
	case <-ctx.Done():
	}
	for {
		select {
		case <-ctx.Done():
			return
		case <-l.nudges:
		case <-timer.C:
		}
		// The backlog goes first, or this instance would trust entries that it has purged.
		err := l.deliverBacklog(ctx)
		if l.following.Load() {
			now := l.clock.Now()
			tidy := now >= tidied+tidyInterval
			if err == nil {
				err = l.beat(ctx, tidy)
			}
			if tidy {
				tidied = now
			}
			l.endRound(err != nil)
		}
		delay := min(l.offlineTTL/3, time.Second)
		if err != nil {
			delay = min(delay, retryDelay)
		}
		timer.Reset(delay)
	}
}

// beat renews the membership, reads any records that were not heard, and only
// then extends the trust, which thus ends before the membership does.
func (l *Log) beat(ctx context.Context, tidy bool) error {
	sent := l.clock.Now()
	// Not cancelled at Close, lest it renew the membership after leave.lua.
	reply, err := l.eval(context.WithoutCancel(ctx), heartbeatScript, l.link.ID, l.offlineTTL.Microseconds(), tidy)
	if err != nil {
		return err
	}
	numbers, ok := parseNumbers(reply)
	if !ok || len(numbers) != 3 {
		return errReply
	}
	epoch, head := numbers[0], numbers[1]
	l.clock.Align(microseconds(numbers[2]), sent, l.clock.Now())
	if epoch != l.Stamp().Epoch {
		l.trustedUntil.Store(0)
	}
	l.skipTo(epoch, head-min(head, l.size), l.Contact())
	if err := l.catchUp(ctx, epoch, head); err != nil {
		return err
	}
	l.contact.Store(int64(sent))
	l.trustedUntil.Store(int64(sent + l.offlineTTL))
	return nil
}

// catchUp applies the records up to head. Those that are gone void what they might have named.
func (l *Log) catchUp(ctx context.Context, epoch, head uint64) error {
	for from := l.Stamp().Seq; from < head; from = l.Stamp().Seq {
		cmd := redis.NewXMessageSliceCmd(ctx, "xrange", l.keys[1], strconv.FormatUint(from+1, 10), "+", "count", pageSize)
		var page []redis.XMessage
		if err := l.link.Do(ctx, l.keys[1], cmd); err == nil {
			page = cmd.Val()
		} else if !redis.HasErrorPrefix(err, "WRONGTYPE") {
			return err
		}
		for _, message := range page {
			text, _ := message.Values["r"].(string)
			if r, ok := parseRecord(text); ok && r.epoch == epoch {
				l.skipTo(epoch, r.follows(), l.Contact())
				l.take(r)
			}
		}
		if l.Stamp().Seq == from {
			l.skipTo(epoch, head, l.Contact())
		}
	}
	return nil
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
		l.link.Tell(r.origin, confirmTopic, r.ticket+" "+l.link.ID)
	}
	return true
}
