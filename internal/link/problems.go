package link

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// Problem is a kind of thing that Redis, or its client, can lack.
type Problem int

// The problems.
const (
	NoInfo Problem = iota
	NoChannels
	full
	refusing
	distant
	panicking
	problemKinds
)

const (
	// problemLifetime is how long a problem stands after it was last seen.
	// Whatever finds one looks again sooner than that.
	problemLifetime = 5 * time.Second
	// A problem that comes back within relapse is not logged again.
	relapse = time.Minute
)

// problems holds the last report of each kind.
type problems struct {
	mu      sync.Mutex
	reports [problemKinds]struct {
		sentence string
		seen     time.Time
	}
}

// Report notes a problem, in a sentence that says how to mend it, and logs it
// with the attributes if it is new.
func (l *Link) Report(p Problem, sentence string, attributes ...any) {
	l.problems.mu.Lock()
	r := &l.problems.reports[p]
	isNew := time.Since(r.seen) > relapse
	r.sentence, r.seen = sentence, time.Now()
	l.problems.mu.Unlock()
	if isNew {
		l.Log(slog.LevelWarn, sentence, attributes...)
	}
}

// Has reports whether a problem stands.
func (l *Link) Has(p Problem) bool {
	l.problems.mu.Lock()
	defer l.problems.mu.Unlock()
	return time.Since(l.problems.reports[p].seen) < problemLifetime
}

// Problems returns what this Redis lacks for corral to keep its promises now.
// Each is one sentence, which says how to grant it.
func (l *Link) Problems() (sentences []string) {
	l.problems.mu.Lock()
	defer l.problems.mu.Unlock()
	for _, r := range l.problems.reports {
		if time.Since(r.seen) < problemLifetime {
			sentences = append(sentences, r.sentence)
		}
	}
	return sentences
}

// ReportChannels reports that notifications cannot be sent or received.
func (l *Link) ReportChannels(command string) {
	l.Report(NoChannels, "Redis refuses "+command+", so waiters poll and each purge takes OfflineTTL; grant corral's user "+
		"+publish +subscribe +unsubscribe &"+l.Namespace+":*, and use no proxy that lacks them")
}

func (l *Link) reportRefusal(err error) {
	switch {
	case strings.Contains(err.Error(), "OOM command"):
		l.Report(full, "Redis is full, so each instance runs the handler for itself; raise maxmemory, "+
			"or set maxmemory-policy to allkeys-lru")
	case strings.Contains(err.Error(), "READONLY"):
		l.Report(refusing, "Redis is a read-only replica, so corral serves without it; connect to the primary")
	case redis.HasErrorPrefix(err, "TRYAGAIN"): // a slot is moving
	default:
		l.Report(refusing, fmt.Sprintf("Redis refuses a command that corral needs (%v); "+
			"see that the server is ready, and that corral's user has the rights in docs/failures.md", err))
	}
}

// Guard runs f, which may call the user's code, and returns its panic as an error.
func (l *Link) Guard(f func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v", p)
			l.Report(panicking, fmt.Sprintf("a call to Redis ended in a panic (%v); mend the hook or callback that the log names", p),
				"stack", string(debug.Stack()))
		}
	}()
	return f()
}

// Log writes a line to the user's logger, and outlives a logger that panics.
func (l *Link) Log(level slog.Level, message string, attributes ...any) {
	defer func() { _ = recover() }() // there is nowhere left to tell
	l.Logger.Log(context.Background(), level, "corral: "+message, attributes...)
}
