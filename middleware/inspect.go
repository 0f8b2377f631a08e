package middleware

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/corral/corral/internal/engine"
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
	if errors.Is(err, engine.ErrOffline) {
		err = errOffline
	}
	now, list := c.core.Engine.Now(), []Stored{}
	for it, source := range sources {
		list = append(list, Stored{
			Source: source.String(), Route: it.Route, Status: it.Status, Age: now - it.At + it.Age, FreshFor: it.StaleAt() - now,
			Bytes: len(it.Bodies[rules.Identity]), Tags: append([]string{}, it.Tags...), Vary: append([]string{}, it.Vary...),
		})
	}
	slices.SortFunc(list, func(a, b Stored) int { return cmp.Compare(a.Age, b.Age) })
	return list[:min(len(list), maxInspected)], err
}
