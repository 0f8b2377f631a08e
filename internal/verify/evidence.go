package verify

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/corral/corral/internal/stats"
)

// Clients choose keys and header names, so the evidence has bounds.
const (
	maxKeys      = 128
	maxSightings = 8
	maxTraits    = 256
)

// Check is one comparison of a copy with a run.
type Check struct {
	Difference
	// Key and Made identify the copy.
	Key  uint64
	Made time.Duration
	// Maker is the client that the copy was made for, and Client the run's.
	Maker, Client Client
	// Again is the Difference of a second run for the same client, if there was one.
	Again *Difference
}

// Evidence is what a route's checks have shown. It is safe for concurrent use.
type Evidence struct {
	mu sync.Mutex
	// steady is set if the route's answers were last seen to repeat, and restless if they were seen not to.
	steady, restless bool
	// cleared holds the traits that have differed without effect, and blamed those that a returning answer has followed.
	cleared, blamed map[string]bool
	keys            map[uint64]*history
}

// history holds the latest answers for a key that has had a mismatch, oldest first.
type history struct {
	made      time.Duration
	was       uint64
	sightings []sighting
	restless  bool
}

type sighting struct {
	answer   uint64
	client   Client
	repeated bool
}

// find returns the last sighting of an answer, and whether another has come since.
func (h *history) find(answer uint64) (last *sighting, since bool) {
	for i, s := range slices.Backward(h.sightings) {
		if s.answer == answer {
			return &s, i < len(h.sightings)-1
		}
	}
	return nil, false
}

func (h *history) add(answer uint64, client Client, repeated bool) {
	last, _ := h.find(answer)
	h.sightings = append(h.sightings[max(0, len(h.sightings)+1-maxSightings):], sighting{answer, client, repeated || last != nil})
}

// keptChanging reports whether the last two answers were each new, and one of them was this client's.
func (h *history) keptChanging(client Client) bool {
	last := h.sightings[max(0, len(h.sightings)-2):]
	return len(last) == 2 && !last[0].repeated && !last[1].repeated &&
		(slices.Equal(last[0].client, client) || slices.Equal(last[1].client, client))
}

// Agree takes in a check that found no difference.
func (e *Evidence) Agree(c Check) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.steady, e.restless = true, false
	e.cleared = mark(e.cleared, differing(c.Maker, c.Client))
	if h := e.keys[c.Key]; h != nil {
		if h.restless = false; h.made == c.Made {
			h.add(h.was, c.Client, true)
		} else if n := len(h.sightings); n > 0 {
			h.sightings[n-1].repeated = true // the change that it saw has settled
		}
	}
}

// Restless reports whether a key's answer is known to change on every run.
func (e *Evidence) Restless(key uint64) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.keys[key] != nil && e.keys[key].restless
}

// Unsettled reports whether a key's last few answers were all new, so that a new copy would differ too.
func (e *Evidence) Unsettled(key uint64) bool {
	const few = 4 // two copies, and a run against each
	e.mu.Lock()
	defer e.mu.Unlock()
	h := e.keys[key]
	return h != nil && len(h.sightings) >= few &&
		!slices.ContainsFunc(h.sightings[len(h.sightings)-few:], func(s sighting) bool { return s.repeated })
}

// Explain takes in a check that found a difference. It returns its kind, and the headers that may have caused it.
func (e *Evidence) Explain(c Check) (stats.MismatchKind, []string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	h := e.historyOf(c)
	earlier, returned := h.find(c.Now)
	repeated := earlier != nil || c.Again != nil && c.Again.Now == c.Now
	h.restless = !repeated && (c.Again != nil || h.restless || h.keptChanging(c.Client))
	h.add(c.Now, c.Client, repeated)
	if repeated || h.restless {
		e.steady, e.restless = repeated, h.restless
	}
	switch {
	case e.restless:
		return stats.ChangesEveryRun, nil
	case len(c.Maker) == 0 && len(c.Client) > 0: // an instance that does not verify has made the copy
		return stats.Unexplained, nil
	}
	suspects := headersOf(e.suspects(c, earlier, returned))
	switch {
	case !e.steady:
		return stats.Unexplained, suspects
	case len(suspects) > 0:
		return stats.DependsOnClient, suspects
	}
	return stats.Outdated, nil
}

// suspects returns the traits that may explain a difference. earlier is a sighting
// of the same answer, if any, and returned is set if another answer came in between.
func (e *Evidence) suspects(c Check, earlier *sighting, returned bool) []string {
	traits := differing(c.Maker, c.Client)
	maps.DeleteFunc(e.blamed, func(trait string, _ bool) bool { return !slices.Contains(traits, trait) })
	if earlier != nil { // what two clients with one answer differ in is not the cause
		idle := differing(earlier.client, c.Client)
		e.cleared = mark(e.cleared, idle)
		traits = slices.DeleteFunc(traits, func(trait string) bool { return slices.Contains(idle, trait) && !e.blamed[trait] })
	}
	suspects := slices.DeleteFunc(slices.Clone(traits), func(trait string) bool { return e.cleared[trait] && !e.blamed[trait] })
	if len(suspects) == 0 && returned { // data that has moved on seldom comes back, but clients do
		e.blamed = mark(e.blamed, traits)
		return traits
	}
	return suspects
}

// historyOf returns the history of a check's key, with the copy in it.
func (e *Evidence) historyOf(c Check) *history {
	if e.keys[c.Key] == nil {
		if e.keys == nil || len(e.keys) == maxKeys {
			e.keys = map[uint64]*history{}
		}
		e.keys[c.Key] = &history{}
	}
	h := e.keys[c.Key]
	if h.made != c.Made {
		h.made, h.was = c.Made, c.Was
		h.add(c.Was, c.Maker, false)
	}
	return h
}

func mark(set map[string]bool, traits []string) map[string]bool {
	if set == nil || len(set) >= maxTraits {
		set = map[string]bool{}
	}
	for _, trait := range traits {
		set[trait] = true
	}
	return set
}
