package serve

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/corral/corral/internal/engine"
	"github.com/corral/corral/internal/entry"
	"github.com/corral/corral/internal/purge"
	"github.com/corral/corral/internal/reason"
	"github.com/corral/corral/internal/rules"
)

// Inspect returns the responses that are stored for r's URL, each with where it
// is: all those in memory, and the one in Redis that an anonymous GET would find.
func (c *Cache) Inspect(r *http.Request) (sources map[*engine.Item]reason.Code, err error) {
	sources = map[*engine.Item]reason.Code{}
	r = r.Clone(r.Context())
	r.Method = http.MethodGet
	type identity struct {
		key   string
		ended int64
	}
	seen := map[identity]bool{}
	add := func(it *engine.Item, source reason.Code) {
		if id := (identity{it.Key, int64(it.Ended)}); it.Kind == entry.Response && !seen[id] {
			seen[id], sources[it] = true, source
		}
	}
	for _, value := range c.shapes.Range {
		rt := value.(*Route)
		x := &exchange{route: rt, endpoint: rt.endpoint(""), request: rules.Request{Request: r, Policy: &rt.Rules}}
		prefix := string(x.request.AppendPrefix(nil))
		for it := range c.Engine.Items() {
			if slices.Contains(it.Paths[:], purge.Path(r.URL.Path)) && strings.HasPrefix(it.Key, prefix) {
				add(it, reason.Memory)
			}
		}
		if rt.Partition != nil || rt.KeyNeedsChain {
			continue
		}
		it, failure := fetch(x)
		if err = cmp.Or(err, failure); it != nil {
			add(it, reason.Redis)
		}
	}
	return sources, err
}

// fetch returns the request's entry in Redis, whatever its age.
func fetch(x *exchange) (*engine.Item, error) {
	x.request.Screen()
	if x.route.Key != nil {
		x.request.OwnKey = x.route.Key(x.request.Request, nil)
	}
	l := newLookup(x)
	for {
		it, err := l.search.Fetch()
		if it == nil || x.fit(it) != engine.Elsewhere {
			return it, err
		}
		l.move(it)
	}
}
