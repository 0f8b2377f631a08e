package mixed

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
)

const ms = time.Millisecond

// world is all that a seed decides before the first request. It never changes.
type world struct {
	seed      uint64
	framework rig.Framework
	options   middleware.Options
	policy    middleware.Policy
	pages     []page
	// latency is the most that a write to Redis is delayed.
	latency time.Duration
	// mishapsIn is the number of runs in which one goes wrong, or 0 if none does.
	mishapsIn int
	// deadlines is set if some requests have one.
	deadlines bool
}

// page describes how the handler answers one path.
type page struct {
	Status int
	// Control is its Cache-Control, or with Targeted its Corral-Cache-Control.
	Control  string
	Targeted bool
	Size     int
	Delay    time.Duration

	Validators, Ranges, Length, Flushes, Cancellable bool

	// The rest says what the answer depends on. Language is "", "Vary" or "Content-Language".
	Language                                 string
	User, Theme, Fragment, Negotiates, Flags bool
}

// dice are random choices from a seed, for one goroutine.
type dice struct{ *rand.Rand }

// The streams of a seed. Each client and each run has its own.
const (
	worldStream = iota << 32
	clientStreams
	runStreams
	calmStream
)

func newDice(seed uint64, stream int64) dice {
	return dice{rand.New(rand.NewPCG(seed, uint64(stream)))}
}

func (d dice) oneIn(n int) bool { return n > 0 && d.IntN(n) == 0 }

func (d dice) upTo(most time.Duration) time.Duration { return time.Duration(d.Int64N(int64(most) + 1)) }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func drawWorld(seed uint64) *world {
	d := newDice(seed, worldStream)
	w := &world{
		seed: seed, framework: rig.Frameworks[seed%uint64(len(rig.Frameworks))], options: drawOptions(d), policy: drawPolicy(d),
		latency: pick(d, 0, 0, 2*ms), mishapsIn: pick(d, 0, 10, 3), deadlines: d.oneIn(4),
	}
	for range 3 {
		w.pages = append(w.pages, w.drawPage(d))
	}
	return w
}

func drawOptions(d dice) middleware.Options {
	return middleware.Options{
		MemoryBytes:   pick[int64](d, 0, 0, 256<<10, -1),
		PurgeLogSize:  pick(d, 0, 0, 4),
		PurgeHoldOff:  pick(d, -1, 20*ms),
		MaxFills:      pick(d, 0, 0, 1, 3),
		SharedValues:  pick(d, nil, []any{flagsKey{}}),
		IgnoreHeaders: pick(d, nil, nil, []string{"X-Install-*"}, []string{"*"}),
		TagHeaders:    pick(d, nil, nil, []string{"Surrogate-Key"}),
		LockTTL:       time.Hour, // so that a lock which is not given back stays to be found
	}
}

func drawPolicy(d dice) middleware.Policy {
	p := middleware.Policy{
		TTL: pick(d, 0, 10*ms, 40*ms, time.Hour, time.Hour), Jitter: pick(d, 0, 5*ms), NotFoundTTL: pick(d, 0, 20*ms),
		StaleWhileRevalidate: pick(d, 0, 20*ms, time.Hour), StaleIfError: pick(d, 0, 20*ms, time.Hour),
		StaleIfOffline: pick(d, 0, time.Hour), RefreshAhead: pick(d, 0, 0, 5*ms),
		Vary: pick(d, nil, []string{"X-Theme"}), IgnoreQuery: pick(d, nil, []string{"utm_*"}), IgnoreCookies: pick(d, nil, []string{"_ga"}),
		IgnoreHost: d.oneIn(5), Compress: d.oneIn(2), ClientControl: d.oneIn(4), NoWritePurge: d.oneIn(8),
		MaxBodyBytes: pick[int64](d, 0, 0, 0, 50<<10), FillTimeout: pick(d, time.Hour, time.Hour, time.Hour, 15*ms), MaxFills: pick(d, 0, 0, 1, 2),
	}
	switch d.IntN(4) {
	case 0:
		p.Public = true
	case 1:
		p.Partition = func(r *http.Request) string { return "of " + visitorOf(r) }
	}
	switch d.IntN(5) {
	case 0:
		p.ForegroundRefresh = true
	case 1:
		p.BackgroundRefresh = true
	}
	p.Verify, p.Shadow = pick(d, 0, 0, 0, 0.2, 1), d.oneIn(10)
	return p
}

// drawPage returns a page that depends only on what the settings let it depend on.
func (w *world) drawPage(d dice) page {
	p := page{
		Status:   pick(d, 200, 200, 200, 200, 200, 200, 301, 302, 404),
		Control:  pick(d, "", "", "", "", "", "max-age=3600", "max-age=3600", "s-maxage=3600", "public", "max-age=0", "no-cache", "private", "no-store"),
		Targeted: d.oneIn(4), Size: pick(d, 0, 2<<10, 2<<10, 2<<10, 100<<10), Delay: pick(d, 0, 2*ms, 8*ms),
		Validators: d.oneIn(2), Ranges: d.oneIn(2), Length: d.oneIn(2), Flushes: d.oneIn(4), Cancellable: d.oneIn(2),
		Language: pick(d, "", "", "", "Vary", "Content-Language"),
		User:     d.oneIn(2), Theme: d.oneIn(3), Fragment: d.oneIn(4), Negotiates: d.oneIn(4), Flags: d.oneIn(4),
	}
	plainHTTP := slices.Contains(w.options.IgnoreHeaders, "*")
	cautious := !w.policy.Public && w.policy.Partition == nil
	if w.policy.Public || p.Control == "public" || strings.HasPrefix(p.Control, "s-maxage") {
		p.User = false
	}
	if w.policy.Vary == nil && (plainHTTP || !cautious) {
		p.Theme = false
	}
	if plainHTTP {
		p.Fragment, p.Negotiates, p.Language = false, false, strings.Replace(p.Language, "Content-Language", "Vary", 1)
	}
	if cautious && w.options.SharedValues == nil { // every request has the value, so nothing would be cached
		p.Flags = false
	}
	return p
}

// hasty reports whether a run can fail just by being slow, as any can on a busy machine.
func (w *world) hasty() bool { return w.policy.FillTimeout < time.Hour }

// slots returns how many runs a pod may have at once, or 0 if there is no limit.
func (w *world) slots() int {
	a, b := w.options.MaxFills, w.policy.MaxFills
	if w.policy.Shadow {
		return 0
	}
	if a == 0 || b == 0 {
		return a + b
	}
	return min(a, b)
}

func (w *world) String() string {
	return fmt.Sprintf("%s, latency %v, a mishap in %d runs, deadlines %v\noptions %+v\npolicy %+v\npages %+v",
		w.framework.Name, w.latency, w.mishapsIn, w.deadlines, w.options, w.policy, w.pages)
}
