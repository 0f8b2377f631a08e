package purge

import (
	"context"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/corral/corral/internal/clock"
	"github.com/corral/corral/internal/link"
)

// pageSize is how many sequence numbers one read of the records covers.
const pageSize = 2000

// page returns those records of an epoch that end after from, and no later than to.
func (l *Log) page(ctx context.Context, epoch, from, to uint64) (records []record, err error) {
	cmd := redis.NewXMessageSliceCmd(ctx, "xrange", l.keys[1], from+1, to)
	if err := l.link.Do(ctx, l.keys[1], cmd); link.WrongType(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	for _, message := range cmd.Val() {
		text, _ := message.Values["r"].(string)
		if r, ok := parseRecord(text); ok && r.epoch == epoch {
			records = append(records, r)
		}
	}
	return records, nil
}

// catchUp applies the records up to head. Those that are gone are a loss.
func (l *Log) catchUp(ctx context.Context, epoch, head uint64) error {
	var lost bool
	defer func() {
		if lost {
			l.logLoss(missingRecords)
		}
	}()
	for from := l.Stamp().Seq; from < head; from = l.Stamp().Seq {
		to := min(head, from+pageSize)
		records, err := l.page(ctx, epoch, from, to)
		if err != nil {
			return err
		}
		for _, r := range records {
			lost = l.skipTo(epoch, r.follows(), l.Contact()) || lost
			l.take(r)
		}
		if len(records) == 0 {
			lost = l.skipTo(epoch, to, l.Contact()) || lost
		}
	}
	return nil
}

// history says how far the records from before this instance joined have been read.
type history int

const (
	historyRead history = iota
	historyUnread
	historyStalled // by a call that failed
)

// readBack reads the history, newest first, so that this instance can vouch for
// ever older entries. It reads a page, and then more until the given instant.
func (l *Log) readBack(ctx context.Context, until clock.Instant) history {
	for {
		epoch, floor := l.unread()
		if floor == 0 {
			return historyRead
		}
		records, err := l.page(ctx, epoch, floor-min(floor, pageSize), floor)
		if err != nil {
			return historyStalled
		}
		for _, r := range slices.Backward(records) {
			l.applyOld(r, l.clock.Local(r.time))
		}
		if _, left := l.unread(); left == floor {
			// Purges made meanwhile trim the log's end, which is no loss.
			if l.Stamp().Seq+pageSize < floor+l.size {
				l.logLoss(missingRecords)
			}
			return historyRead
		}
		if l.clock.Now() >= until {
			return historyUnread
		}
	}
}
