package serve

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/corral/corral/internal/engine"
	"github.com/corral/corral/internal/reason"
)

// location is where a router would send a request, as far as that can be told without the router.
type location struct {
	pattern string
	// routes are those that are equally likely to get it.
	routes []*Route
	// stored holds the responses of the request's URL.
	stored map[*engine.Item]reason.Code
}

// locate goes by the pattern that the URL's stored responses name, or else by
// the narrowest that has been served here and fits it.
func (c *Cache) locate(r *http.Request) (at location, err error) {
	at.stored, err = c.Inspect(r)
	routes, narrowest := c.bound.all(), 0
	for _, rt := range routes {
		for _, pattern := range slices.Sorted(maps.Keys(*rt.endpoints.Load())) {
			if n := narrowness(pattern, r); n > narrowest {
				at.pattern, narrowest = pattern, n
			}
		}
	}
	copies := slices.SortedFunc(maps.Keys(at.stored), func(a, b *engine.Item) int { return cmp.Compare(b.Ended, a.Ended) })
	if len(copies) > 0 && r.Method == http.MethodGet {
		at.pattern = cmp.Or(copies[0].Route, at.pattern)
	}
	best := -1
	for _, rt := range routes {
		// A route that has served nothing yet could be anywhere.
		endpoints, rank := *rt.endpoints.Load(), 0
		if endpoints[at.pattern] != nil {
			rank = 3
		} else if len(endpoints) == 0 {
			rank = 1
		}
		if slices.ContainsFunc(copies, func(it *engine.Item) bool { return rt.keys(r, it) }) {
			rank += 4
		}
		if rank > best {
			at.routes, best = nil, rank
		}
		if rank == best {
			at.routes = append(at.routes, rt)
		}
	}
	return at, err
}

// narrowness is 0 unless a pattern of net/http, gin or chi fits the request. It
// is the greater the more of the request the pattern spells out.
func narrowness(pattern string, r *http.Request) int {
	if method, rest, found := strings.Cut(pattern, " "); found && !strings.Contains(method, "/") {
		if pattern = strings.TrimSpace(rest); method != r.Method {
			return 0
		}
	}
	host, path, found := strings.Cut(pattern, "/")
	if name, _, _ := strings.Cut(r.Host, ":"); !found || host != "" && !strings.EqualFold(host, name) {
		return 0
	}
	wanted, segments, n := strings.Split(path, "/"), strings.Split(strings.TrimPrefix(r.URL.Path, "/"), "/"), 1
	for i, want := range wanted {
		switch {
		case i == len(segments):
			return 0
		case want == segments[i], want == "{$}" && segments[i] == "":
			n += 3
		case want == "" && i == len(wanted)-1, strings.HasPrefix(want, "*"), strings.HasSuffix(want, "...}"):
			return n
		case want != "{$}" && segments[i] != "" && strings.ContainsAny(want, "{:"):
			n += 2
		default:
			return 0
		}
	}
	if len(segments) > len(wanted) {
		return 0
	}
	return n
}
