package engine

import (
	"sync"
	"sync/atomic"

	"github.com/corral/corral/internal/clock"
	"github.com/corral/corral/internal/reason"
)

// maxRefreshes bounds an instance's refreshes. Past it, a later caller starts one.
const maxRefreshes = 256

// flight is the one attempt of this instance to fill or to refresh a key. Its
// leader works on its own goroutine, where its panics belong, and others wait.
type flight struct {
	key     string
	refresh bool
	// began is when its run began, or clock.Never.
	began atomic.Int64
	// run is set once its leader has the permit.
	run atomic.Pointer[lineage]
	// standing is the leader's in the queue.
	standing standing

	// preview may be read once shown is closed, and outcome once done is.
	shown, done chan struct{}
	preview     *Item
	outcome
}

// outcome is what a flight leaves its waiters, who each judge it for themselves.
type outcome struct {
	item, old *Item
	source    reason.Code
}

// outcomeOf passes on what a leader has found without a run of its own.
func outcomeOf(r Result, old *Item) outcome {
	if r.Kind == Shared || r.Kind == Failed {
		return outcome{r.Item, old, reason.Collapsed}
	}
	return outcome{r.Item, old, reason.Redis}
}

// flights holds the flights that are under way. It is safe for concurrent use.
type flights struct {
	mu    sync.Mutex
	byKey map[string]*flight
	// refreshes counts those whose handlers still run, also after they have finished.
	refreshes int
	ended     sync.WaitGroup
	closed    bool
}

func (t *flights) open(key []byte, refresh bool) *flight {
	f := &flight{key: string(key), refresh: refresh, shown: make(chan struct{}), done: make(chan struct{})}
	f.began.Store(int64(clock.Never))
	if t.byKey == nil {
		t.byKey = map[string]*flight{}
	}
	t.byKey[f.key] = f
	return f
}

// filling reports whether the key has a flight that found no copy to use, and
// will learn of one. In the queue it does not.
func (t *flights) filling(key []byte) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	f := t.byKey[string(key)]
	return f != nil && !f.refresh && f.standing.ticket.Load().granted()
}

// join returns the key's flight. It opens one, which the caller must finish, if
// there is none or its run began too long ago for the caller to share.
func (t *flights) join(key []byte, oldestRun clock.Instant) (f *flight, leads bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if f := t.byKey[string(key)]; f != nil && clock.Instant(f.began.Load()) > oldestRun {
		return f, false
	}
	return t.open(key, false), true
}

// beginRefresh returns nil if the key has a flight already, or there is no room.
func (t *flights) beginRefresh(key []byte) *flight { return t.beginWithin(key, maxRefreshes) }

func (t *flights) beginWithin(key []byte, room int) *flight {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed || t.refreshes >= room || t.byKey[string(key)] != nil {
		return nil
	}
	t.refreshes++
	t.ended.Add(1)
	return t.open(key, true)
}

// widenRefresh is beginRefresh for a further key of a refresh, which needs no room and no end of its own.
func (t *flights) widenRefresh(key []byte) *flight {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byKey[string(key)] != nil {
		return nil
	}
	return t.open(key, true)
}

func (t *flights) endRefresh() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.refreshes--
	t.ended.Done()
}

// finish releases a flight's waiters. Only the first call counts.
func (t *flights) finish(f *flight, l outcome) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if f == nil || isClosed(f.done) {
		return
	}
	if t.byKey[f.key] == f {
		delete(t.byKey, f.key)
	}
	f.outcome = l
	close(f.done)
}

// close waits for the refreshes, and allows no more.
func (t *flights) close() {
	t.mu.Lock()
	t.closed = true
	t.mu.Unlock()
	t.ended.Wait()
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
