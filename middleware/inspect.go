package middleware

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/corral/corral/internal/entry"
	"github.com/corral/corral/internal/memory"
	"github.com/corral/corral/internal/purge"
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
	if c.closed.Load() {
		return nil, ErrClosed
	}
	sources := map[*memory.Item]reason.Code{}
	var err error
	for _, value := range c.shapes.Range {
		rt := value.(*Route)
		prefix := rt.appendHost(nil, r)
		if !rt.keyed {
			prefix = rules.AppendQuery(prefix, r.URL.RawQuery, rt.policy.IgnoreQuery)
		}
		for it := range c.memory.All() {
			if slices.Contains(it.Paths[:], purge.Path(r.URL.Path)) && strings.HasPrefix(it.Key, string(prefix)) && sources[it] == reason.None {
				sources[it] = reason.Memory
			}
		}
		if !rt.partitioned && rt.hooks.Key == nil {
			it, failure := rt.peek(r)
			if err = cmp.Or(err, failure); it != nil {
				sources[it] = reason.Redis
			}
		}
	}
	return c.describe(sources), err
}

// peek returns the response in Redis for r, unless memory has one.
func (rt *Route) peek(r *http.Request) (*memory.Item, error) {
	c := rt.cache
	x := &exchange{route: rt, cache: c, w: nobody{}, r: r, tally: &tally{}}
	x.traits, _ = c.headers.scan(r.Header)
	x.arrive()
	x.setKey(x.appendKey(nil))
	x.setMethod(http.MethodGet)
	for x.online() {
		key := x.redisKey()
		value, err := c.store.Get(key)
		if x.afterRedis(err); err != nil {
			return nil, err
		}
		held := c.memory.Get(x.key, x.now)
		it := x.adopt(key, value)
		if it == nil || it.Kind != entry.Variants || x.vary != nil {
			if it != nil && held != nil && held.Ended == it.Ended {
				it = nil
			}
			return it, nil
		}
		x.selectVariant(it.Vary)
	}
	if c.link != nil {
		return nil, errOffline
	}
	return nil, nil
}

func (c *Cache) describe(sources map[*memory.Item]reason.Code) []Stored {
	now, list := c.clock.Now(), []Stored{}
	for it, source := range sources {
		if it.Kind == entry.Response && !it.Gone(now) && it.Valid(&c.log.Index) {
			list = append(list, Stored{
				Source: source.String(), Route: it.Route, Status: it.Status, Age: now - it.At + it.Age, FreshFor: it.StaleAt() - now,
				Bytes: len(it.Bodies[rules.Identity]), Tags: append([]string{}, it.Tags...), Vary: append([]string{}, it.Vary...),
			})
		}
	}
	slices.SortFunc(list, func(a, b Stored) int { return cmp.Compare(a.Age, b.Age) })
	return list[:min(len(list), maxInspected)]
}
