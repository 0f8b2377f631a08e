package purge

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
)

// backlog holds the purges that have not reached the log.
type backlog struct {
	mu       sync.Mutex
	subjects map[Subject]struct{}
}

// add keeps subjects. If that makes more than limit, it keeps one purge of
// everything in their place, and reports so.
func (b *backlog) add(subjects []Subject, limit uint64) (overflowed bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, s := range subjects {
		if _, all := b.subjects[Everything]; all {
			break
		}
		if b.subjects == nil || s == Everything {
			b.subjects = map[Subject]struct{}{}
		}
		b.subjects[s] = struct{}{}
		if uint64(len(b.subjects)) > limit {
			b.subjects = map[Subject]struct{}{Everything: {}}
			return true
		}
	}
	return false
}

// take removes as many subjects as fit in a record.
func (b *backlog) take() (subjects []Subject) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for s := range b.subjects {
		if len(subjects) == maxRecord {
			return subjects
		}
		subjects = append(subjects, s)
		delete(b.subjects, s)
	}
	b.subjects = nil // a map keeps its room
	return subjects
}

// Backlog returns the number of subjects that wait for Redis.
func (l *Log) Backlog() int {
	l.backlog.mu.Lock()
	defer l.backlog.mu.Unlock()
	return len(l.backlog.subjects)
}

// postpone keeps subjects until Redis is back.
func (l *Log) postpone(subjects []Subject) {
	if l.backlog.add(subjects, l.size) {
		l.link.Log(slog.LevelWarn, "the cache has been emptied", "cause", "more than PurgeLogSize purges wait for Redis")
	}
}

func (l *Log) deliverBacklog(ctx context.Context) error {
	for subjects := l.backlog.take(); len(subjects) > 0; subjects = l.backlog.take() {
		if err := l.append(ctx, &ticket{name: "-"}, subjects); err != nil {
			l.postpone(subjects)
			return fmt.Errorf("%d purges did not reach Redis: %w", l.Backlog(), err)
		}
	}
	return nil
}
