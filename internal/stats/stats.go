// Package stats counts what happens on each route. Nothing here decides anything.
package stats

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/corral/corral/internal/reason"
)

const (
	// OtherRoute labels requests without a pattern, and routes past MaxRoutes.
	OtherRoute = "other"
	// ValuesPrefix begins the name under which a group of values counts.
	ValuesPrefix = "values/"
	// MaxRoutes bounds the routes that are told apart.
	MaxRoutes = 1000
)

// Outcome says how a request was answered. The values are those of middleware.Outcome.
type Outcome uint8

// The outcomes, and their number.
const (
	Miss Outcome = iota
	Hit
	Stale
	Shared
	Bypass
	Refused
	Outcomes
)

// Report is what a request or a refresh counts as.
type Report struct {
	Outcome        Outcome
	Why            reason.Code
	Status         int
	Stored, Failed bool
	// Ran is set if a run was recorded for it, and Waited if it waited for another's or for a slot.
	Ran, Waited bool
	Fill, Wait  time.Duration
}

// Routes holds each route's tally. It is safe for concurrent use.
type Routes struct {
	mu     sync.RWMutex
	byName map[string]*Tally
}

// Tally returns the tally of the named route.
func (r *Routes) Tally(name string) *Tally {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byName[name] == nil && len(r.byName) >= MaxRoutes || !utf8.ValidString(name) {
		name = OtherRoute
	}
	if r.byName == nil {
		r.byName = map[string]*Tally{}
	}
	if r.byName[name] == nil {
		r.byName[name] = &Tally{Name: name}
	}
	return r.byName[name]
}

// All returns the tallies, sorted by name.
func (r *Routes) All() (all []*Tally) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, name := range slices.Sorted(maps.Keys(r.byName)) {
		all = append(all, r.byName[name])
	}
	return all
}

// Tally holds one route's counters. It is safe for concurrent use.
type Tally struct {
	Name string
	advisor
	checks

	// requests' last index is 1 for a miss that was stored, and for a stale
	// answer that stood in for the request's own run.
	requests                                [Outcomes][reason.Count][2]atomic.Uint64
	Runs, Waits, Refreshes, RefreshFailures atomic.Uint64
	FillTime, WaitTime                      atomic.Int64
}

// CountRequest counts a request that has ended.
func (t *Tally) CountRequest(r *Report) {
	marked := 0
	if r.Stored || r.Outcome == Stale && r.Ran {
		marked = 1
	}
	t.requests[r.Outcome][r.Why][marked].Add(1)
	if r.Ran {
		t.CountRun(r.Fill)
	}
	if r.Waited {
		t.Waits.Add(1)
		t.WaitTime.Add(int64(r.Wait))
	}
}

// CountRefresh counts a refresh that ran. One in the foreground also counts as its request's run.
func (t *Tally) CountRefresh(r *Report, background bool) {
	t.Refreshes.Add(1)
	if r.Failed {
		t.RefreshFailures.Add(1)
	}
	if background {
		t.CountRun(r.Fill)
	}
}

// CountRun counts a run. CountRequest and CountRefresh count their own.
func (t *Tally) CountRun(d time.Duration) {
	t.Runs.Add(1)
	t.FillTime.Add(int64(d))
}

// Requests calls visit for each way in which requests have been answered, and
// returns how many of them got a response without a run.
func (t *Tally) Requests(visit func(o Outcome, why reason.Code, stored bool, n uint64)) (saved uint64) {
	for o := range Outcomes {
		for why := range reason.Count {
			plain, marked := t.requests[o][why][0].Load(), t.requests[o][why][1].Load()
			if o == Hit || o == Stale || o == Shared {
				saved += plain
				plain, marked = plain+marked, 0
			}
			if plain > 0 {
				visit(o, why, false, plain)
			}
			if marked > 0 {
				visit(o, why, true, marked)
			}
		}
	}
	return saved
}

// EventKind says what an Event reports. The values are those of middleware.EventKind.
type EventKind uint8

// The kinds of event.
const (
	RequestEvent EventKind = iota
	RefreshEvent
	PurgeEvent
	RedisErrorEvent
	MismatchEvent
)

// Event is what an observer is told. Its fields mean what middleware.Event's do.
type Event struct {
	Kind  EventKind
	Route string
	Report
	Start      time.Time
	Background bool
	Err        error
	Purged     *Purged
	Mismatch   *Mismatch
}
