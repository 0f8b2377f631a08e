package serve

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/corral/corral/internal/engine"
	"github.com/corral/corral/internal/entry"
	"github.com/corral/corral/internal/reason"
	"github.com/corral/corral/internal/rules"
	"github.com/corral/corral/internal/stats"
)

// Forecast is what a request would get. Its fields mean what middleware.Explanation's do.
type Forecast struct {
	Route   string
	Outcome stats.Outcome
	Why     reason.Code
	Shadow  bool
	Seen    bool
	Notes   []string
	Advice  []stats.Advice
	// Copy is the response that would answer, or the old one that would not do.
	Copy *engine.Item
	// Stored is what Inspect returns.
	Stored map[*engine.Item]reason.Code
}

func (f *Forecast) notef(format string, args ...any) {
	f.Notes = append(f.Notes, fmt.Sprintf(format, args...))
}

// Explain takes a request as far as it goes without a run, under each route that may get it.
func (c *Cache) Explain(r *http.Request) (f Forecast, err error) {
	r = r.Clone(r.Context())
	if r.Method == http.MethodHead {
		r.Method = http.MethodGet
	}
	at, err := c.locate(r)
	if len(at.routes) == 0 {
		f.Outcome = stats.Bypass
		f.notef("This process has no cached route, so it cannot tell. Ask an instance that serves the URL.")
		return f, err
	}
	var all []Forecast
	for _, rt := range at.routes {
		all = append(all, newProbe(rt, r).forecast(rt, at.pattern))
	}
	f = all[max(0, slices.IndexFunc(all, func(f Forecast) bool { return f.Seen }))]
	f.Stored = at.stored
	if slices.ContainsFunc(all, func(other Forecast) bool { return other.Outcome != f.Outcome || other.Why != f.Why }) {
		f.notef("Any of %d policies may get this URL, and they disagree. Request it once on this instance, and ask again.", len(all))
	}
	switch {
	case f.Seen:
	case len(at.stored) > 0:
		if f.Outcome == stats.Miss {
			f.notef("The URL has copies for other requests. They differ in the scheme, the partition, or a header in the key, such as a proxy adds.")
		}
	case at.pattern == "":
		f.notef("No pattern that this instance has served fits the URL. corral cannot see the router, so the URL may not be behind the cache at all.")
	case at.pattern != r.URL.Path:
		f.notef("corral cannot see the router, and assumes that it sends the URL to %s.", at.pattern)
	}
	return f, err
}

// forecast screens and searches as Serve does, with what the route has learnt of the pattern.
func (p *probe) forecast(rt *Route, pattern string) Forecast {
	endpoints := *rt.endpoints.Load()
	p.endpoint = cmp.Or(endpoints[pattern], p.endpoint)
	f := Forecast{Route: cmp.Or(rt.Name, pattern), Shadow: rt.Shadow, Advice: p.endpoint.tally.Advice()}
	defer func() { rt.cache.Engine.Budget.Resize(p.reserved, 0) }()
	f.Outcome, f.Why = stats.Bypass, p.screen()
	for _, name := range p.failed {
		f.notef("The policy's %s needs a real request, so its result cannot be known here.", name)
	}
	switch {
	case slices.Contains(p.failed, "Partition") || slices.Contains(p.failed, "Key"):
		f.Outcome, f.Why = stats.Miss, reason.None
	case f.Why == reason.NoPartition:
		f.notef("Outer middleware has not run. A real request may get from it what Partition looks for.")
	case f.Why == reason.None:
		p.search(&f)
	}
	return f
}

func (p *probe) search(f *Forecast) {
	l := newLookup(&p.exchange)
	r := l.search.Glance()
	for ; r.Kind == engine.Moved; r = l.search.Glance() {
		f.Seen = true
		l.move(r.Item)
	}
	note := l.search.LastNote()
	f.Outcome, f.Why, f.Copy = outcomeOf[r.Kind], r.Why, r.Item
	f.Seen = f.Seen || r.Why != reason.Cold && r.Why != reason.RedisDown || r.Item != nil || note != nil
	switch {
	case r.Kind == engine.Stale && p.route.ForegroundRefresh:
		f.notef("The one request that starts the refresh waits for it, because of ForegroundRefresh.")
	case r.Kind != engine.None:
	case p.onlyIfCached():
		f.Outcome, f.Why = stats.Refused, reason.OnlyIfCached
	case p.credentials != reason.None && p.endpoint.answers.Load() != answersPublic, r.Why == reason.Credentials:
		f.Outcome, f.Why = stats.Bypass, cmp.Or(p.credentials, reason.ContextValue)
	case note != nil && note.Kind != entry.Fits && (p.credentials != reason.None || note.Reason != reason.Credentials.String()):
		p.goByLastRun(f, note)
	default:
		p.goByRoute(f)
	}
	p.noteKey(f)
}

// unstored counts the route's runs by why they were not stored, and says whether it has ever had a copy.
func (p *probe) unstored() (runs map[reason.Code]uint64, stores bool) {
	runs = map[reason.Code]uint64{}
	p.endpoint.tally.Requests(func(o stats.Outcome, why reason.Code, stored bool, n uint64) {
		stores = stores || stored || o == stats.Hit || o == stats.Stale
		if o == stats.Miss && !stored || why == reason.ContextValue {
			runs[why] += n
		}
	})
	return runs, stores
}

// goByLastRun expects the key's next run to end as its last did.
func (p *probe) goByLastRun(f *Forecast, note *engine.Item) {
	f.Why = reason.Parse(note.Reason)
	if f.Why == reason.None { // a response for its herd only does not record why
		runs, _ := p.unstored()
		f.Why = slices.MaxFunc([]reason.Code{reason.NoFreshness, reason.NoCache, reason.Status},
			func(a, b reason.Code) int { return cmp.Compare(runs[a], runs[b]) })
	}
	if note.Flags.Has(entry.Personal) {
		f.Outcome, f.Why = stats.Bypass, cmp.Or(p.credentials, reason.ContextValue)
	}
	f.notef("That is how the last run for this request ended, %v ago. The next may differ.", (p.route.cache.Engine.Now() - note.At).Round(time.Second))
}

// goByRoute tells how the route's runs have ended, for want of one for the key.
func (p *probe) goByRoute(f *Forecast) {
	runs, stores := p.unstored()
	var usual reason.Code
	for why := range reason.Count {
		if runs[why] > runs[usual] {
			usual = why
		}
	}
	switch {
	case usual == reason.None || f.Copy != nil:
	case stores || f.Why != reason.Cold:
		f.notef("The handler may keep its response out of the cache: %d of this route's runs here ended as %s.", runs[usual], usual)
	default:
		if f.Why = usual; usual == reason.ContextValue {
			f.Outcome = stats.Bypass
		}
		f.notef("This route has never stored a response here, and that is how most of its runs ended.")
	}
}

// noteKey names what sets the request apart from others for its URL.
func (p *probe) noteKey(f *Forecast) {
	q := &p.request
	if names := rules.Union(q.Policy.Vary, q.Vary); f.Outcome == stats.Miss && len(names) > 0 {
		f.notef("Each value of %s has its own copy.", strings.Join(names, ", "))
	}
	if names := q.UnknownHeaders(); len(names) > 0 {
		f.notef("%s is in the key, because nothing says that it is harmless. If no answer depends on it, add it to IgnoreHeaders.", strings.Join(names, ", "))
	}
	if it := f.Copy; it != nil && q.Policy.Cautious() && !it.Flags.Has(entry.Public) && len(it.Terms.Asked) > 0 {
		f.notef("The copy is only for requests to which outer middleware gives none of these context values: %s.", strings.Join(it.Terms.Asked, ", "))
	}
}
