package middleware

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/corral/corral/internal/engine"
	"github.com/corral/corral/internal/reason"
	"github.com/corral/corral/internal/rules"
)

// maxInspected bounds the answer of Inspect, for a URL with many partitions.
const maxInspected = 100

var errOffline = errors.New("corral: Redis is unavailable, so only memory was inspected")

// Stored describes a stored response, without its content or its partition.
type Stored struct {
	// Source is "memory" if this instance holds it, and "redis" if only Redis did.
	Source string `json:"source"`
	Route  string `json:"route"`
	Status int    `json:"status"`
	// Age is the response's age. FreshFor is negative once it has expired.
	Age      time.Duration `json:"age_ns"`
	FreshFor time.Duration `json:"fresh_for_ns"`
	Bytes    int           `json:"bytes"`
	Tags     []string      `json:"tags"`
	// Vary names the request headers that select it among its URL's responses.
	Vary []string `json:"vary"`
}

// Inspect lists up to 100 responses that are stored for r's URL, newest first:
// every variant and partition in this instance's memory, and the one in Redis
// that an anonymous GET with r's headers would find. It runs no handler. It
// walks the memory tier, so it is for operators and not for a request path.
func (c *Cache) Inspect(r *http.Request) ([]Stored, error) {
	if c.core.Engine.Closed() {
		return nil, ErrClosed
	}
	sources, err := c.core.Inspect(r)
	return c.listOf(sources), inspectionError(err)
}

// Explanation says what a request would get now, and why.
type Explanation struct {
	// Route is the route that would get the request, or "" if that is not known.
	Route   string  `json:"route"`
	Outcome Outcome `json:"outcome"`
	// Reason is "" if the outcome cannot be known. For a miss it is why the last
	// run's response was not stored, if it was not, and else why no copy will do.
	Reason Reason `json:"reason"`
	// Shadow is set under Policy.Shadow. The handler then answers, whatever the outcome.
	Shadow bool `json:"shadow,omitempty"`
	// Seen is set if the cache holds a trace of such a request: a copy, or how a run ended.
	Seen bool `json:"seen"`
	// Notes say, in sentences for a person, what else matters and what cannot be known.
	Notes []string `json:"notes"`
	// Advice is the route's, as in [RouteStats].
	Advice []Advice `json:"advice,omitempty"`
	// Copy is the response that would answer or, for a miss, the old one that will not do.
	Copy *Stored `json:"copy,omitempty"`
	// Stored is what [Cache.Inspect] lists for the URL.
	Stored []Stored `json:"stored"`
}

// Explain returns the cache's own decision for r, which should be as the
// middleware would get it. It runs no handler, takes no lock, and changes neither
// the cache nor Stats. It calls the policies' Skip, Partition and Key, and takes a HEAD for a GET.
//
// corral cannot see the router. It finds the route by the URL's stored responses
// and by the patterns that this instance has served, and says in Notes where that
// is a guess. If Redis cannot be reached, the explanation holds and comes with an error.
func (c *Cache) Explain(r *http.Request) (Explanation, error) {
	if c.core.Engine.Closed() {
		return Explanation{}, ErrClosed
	}
	f, err := c.core.Explain(r)
	e := Explanation{
		Route: f.Route, Outcome: Outcome(f.Outcome), Reason: Reason(f.Why.String()), Shadow: f.Shadow, Seen: f.Seen,
		Notes: append([]string{}, f.Notes...), Stored: c.listOf(f.Stored),
	}
	for _, advice := range f.Advice {
		e.Advice = append(e.Advice, Advice(advice))
	}
	if f.Copy != nil {
		e.Copy = new(c.storedOf(f.Copy, cmp.Or(f.Stored[f.Copy], reason.Redis)))
	}
	return e, inspectionError(err)
}

// Meaning says in a plain sentence what the reason means. Names in the code stand in backquotes.
func (r Reason) Meaning() string { return reason.Parse(string(r)).Help().Meaning }

// Mend says in the same way what to do about the reason, or is "" if there is nothing to do.
func (r Reason) Mend() string { return reason.Parse(string(r)).Help().Mend }

func inspectionError(err error) error {
	if errors.Is(err, engine.ErrOffline) {
		return errOffline
	}
	return err
}

func (c *Cache) listOf(sources map[*engine.Item]reason.Code) []Stored {
	list := []Stored{}
	for it, source := range sources {
		list = append(list, c.storedOf(it, source))
	}
	slices.SortFunc(list, func(a, b Stored) int { return cmp.Compare(a.Age, b.Age) })
	return list[:min(len(list), maxInspected)]
}

func (c *Cache) storedOf(it *engine.Item, source reason.Code) Stored {
	now := c.core.Engine.Now()
	return Stored{
		Source: source.String(), Route: it.Route, Status: it.Status, Age: now - it.At + it.Age, FreshFor: it.StaleAt() - now,
		Bytes: len(it.Bodies[rules.Identity]), Tags: append([]string{}, it.Tags...), Vary: append([]string{}, it.Vary...),
	}
}
