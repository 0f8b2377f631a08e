package purge

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/corral/corral/internal/link"
)

const maxRecord = 1024 // subjects

// Purge puts subjects in the log, and returns when every live instance has
// confirmed or can no longer trust its memory. If the log cannot be reached it
// purges this instance, keeps the subjects for later and returns an error.
func (l *Log) Purge(ctx context.Context, subjects []Subject) error {
	if l.link == nil {
		l.applyLocal(subjects, l.clock.Now())
		return nil
	}
	if slices.Contains(subjects, Everything) {
		l.link.Log(slog.LevelInfo, "the cache has been emptied", "cause", "PurgeAll was called")
	}
	l.link.AwaitReady(ctx)
	var tickets []*ticket
	defer func() { l.pending.forget(tickets) }()
	for from := 0; from < len(subjects); from += maxRecord {
		t := l.pending.issue()
		tickets = append(tickets, t)
		if err := l.append(ctx, t, subjects[from:min(from+maxRecord, len(subjects))]); err != nil {
			l.postpone(subjects[from:])
			l.applyLocal(subjects[from:], l.clock.Now())
			l.nudge()
			if receipt := receiptOf(ctx); receipt != nil {
				receipt.Postponed = true
			}
			return fmt.Errorf("purged this instance only, and will tell the others when Redis is back: %w", err)
		}
	}
	for _, t := range tickets {
		err := l.pending.await(ctx, t)
		l.pending.sign(receiptOf(ctx), t)
		if err != nil {
			return fmt.Errorf("the purge is in Redis, but not every instance has confirmed it: %w", err)
		}
	}
	return nil
}

// append writes one record, and notes on the ticket whose confirmation it needs.
func (l *Log) append(ctx context.Context, t *ticket, subjects []Subject) error {
	called, written := time.Now(), withFallback(subjects)
	o, err := l.eval(ctx, appendScript, recordBody(l.link.ID, t.name, written), len(written), l.size)
	if err != nil {
		return err
	}
	reply := o.rest
	if len(reply) < 4 {
		return errReply
	}
	r, ok := parseRecord(reply[0])
	numbers, numeric := parseNumbers(reply[1:4])
	if !ok || !numeric {
		return errReply
	}
	if !l.take(r) {
		l.applyLocal(subjects, l.clock.Now())
	}
	replied := time.Now()

	// A silent member trusts its memory until its membership ends, and a run of
	// its own until OfflineTTL after that began.
	t.members = map[string]time.Time{}
	for member := range slices.Chunk(reply[4:], 2) {
		left, ok := parseNumbers(member[1:])
		if !ok || len(left) != 1 {
			return errReply
		}
		t.members[member[0]] = latest(replied.Add(microseconds(left[0])), called.Add(l.offlineTTL))
	}
	// A young epoch may not list everyone yet, and without channels nobody is counted.
	t.receivers, t.lost = int(numbers[0]), numbers[2] == 1 || l.link.Has(link.NoChannels)
	t.settled = replied.Add(l.offlineTTL - microseconds(numbers[1]))
	return nil
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
