package middleware

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/corral/corral/internal/rules"
)

// Policy says how one route, or one group of routes, is cached. The zero value
// caches only what the handler's own headers allow.
type Policy struct {
	// Name labels the route in metrics. The default is the router's pattern.
	Name string

	// TTL is the freshness of a 200, 203, 204, 301 or 308 that states none. The
	// handler's Cache-Control or Expires wins over it. Zero follows RFC 9111
	// alone, with its heuristic capped at 5 minutes.
	TTL time.Duration

	// Jitter spreads expiries: a random time in [0, Jitter) is added to TTL. It
	// is taken off a lifetime that the handler stated, by a tenth of that at most.
	Jitter time.Duration

	// StaleWhileRevalidate is how long after expiry requests are answered at
	// once from the old copy, while one refresh runs.
	StaleWhileRevalidate time.Duration

	// RefreshAhead lets a hit this close to expiry start that refresh early.
	RefreshAhead time.Duration

	// ForegroundRefresh makes the request that starts a refresh wait for it. corral
	// does so by itself if the handler reads a value that may end with its request.
	ForegroundRefresh bool

	// BackgroundRefresh says that the request's values outlive it, so that a
	// refresh can run in the background whatever they are.
	BackgroundRefresh bool

	// StaleIfError is how long after expiry the old copy stands in for a 5xx, a
	// panic or a timeout.
	StaleIfError time.Duration

	// StaleIfOffline is how long after its last contact with the purge log an
	// instance goes on serving its copies, within their own lifetimes. It keeps a
	// Redis outage off the database, and a purge made meanwhile may be missed for that long.
	StaleIfOffline time.Duration

	// NotFoundTTL is the freshness of a 404 or 410, which TTL does not cover.
	NotFoundTTL time.Duration

	// Public declares that the response is the same for everyone, whatever
	// credentials came and whatever context values the handler reads. Without it,
	// or Partition, such requests bypass the cache.
	Public bool

	// Partition keeps separate entries for each user, tenant or role that it
	// returns. It must come from a verified identity. "" bypasses the cache, so
	// return a constant for anonymous users.
	Partition func(*http.Request) string

	// Key replaces the query in the key. The host and the path stay.
	Key func(*http.Request) string

	// IgnoreHost keeps one entry for all hosts and ports.
	IgnoreHost bool

	// Skip bypasses the cache for the requests for which it returns true.
	Skip func(*http.Request) bool

	// Vary names request headers to key on, besides those that the response names.
	Vary []string

	// IgnoreQuery names parameters to leave out of the key, such as "utm_*". The
	// handler still sees them, so its response must not depend on them.
	IgnoreQuery []string

	// IgnoreCookies names cookies that are not credentials, such as "_ga*". They
	// are removed from a request whose response may be shared, and outer
	// middleware may set them without making a response private.
	IgnoreCookies []string

	// NoWritePurge stops a successful write from purging its path.
	NoWritePurge bool

	// Methods may list POST and QUERY. They are then reads, keyed on their body,
	// of at most 1 MiB, and their content type.
	Methods []string

	// Compress keeps gzip and zstd forms, made once, and negotiates among them.
	Compress bool

	// ClientControl obeys the request's Cache-Control. It is off by default, so
	// that reloads cannot make a stampede.
	ClientControl bool

	// MaxBodyBytes is the largest body to store. Larger ones stream through. The
	// default is 8 MiB, and the most is 128 MiB.
	MaxBodyBytes int64

	// FillTimeout is how long a run may take. Past it the run has failed: its
	// lock is released, and it is cancelled if no client needs it. The default is 30 s.
	FillTimeout time.Duration

	// MaxFills bounds this instance's concurrent handler runs over all of the
	// policy's keys. The rest queue, and the newest go first. Bypassed requests,
	// streams and runs that wait for a slow client do not count. The default is no limit.
	MaxFills int

	// Shadow gives every client the handler's own answer. corral counts what it
	// would have served, and reports each answer that would have differed.
	Shadow bool

	// Verify is the share of hits, from 0 to 1, for which the handler also runs, as
	// for a refresh. A copy that differs is reported, and dropped on every instance.
	Verify float64
}

// maxBodyLimit keeps an entry with all its forms under Redis's 512 MiB.
const maxBodyLimit = 128 << 20

// normalized returns p with its defaults filled in, or all that is wrong with it.
func (p Policy) normalized() (Policy, error) {
	v := validation{of: "Policy"}
	v.duration("TTL", p.TTL, time.Millisecond)
	v.duration("Jitter", p.Jitter, time.Microsecond)
	v.duration("StaleWhileRevalidate", p.StaleWhileRevalidate, time.Millisecond)
	v.duration("RefreshAhead", p.RefreshAhead, time.Millisecond)
	v.duration("StaleIfError", p.StaleIfError, time.Millisecond)
	v.duration("StaleIfOffline", p.StaleIfOffline, time.Millisecond)
	v.check(!p.ForegroundRefresh || !p.BackgroundRefresh, "BackgroundRefresh", "contradicts ForegroundRefresh; remove one")
	v.duration("NotFoundTTL", p.NotFoundTTL, time.Millisecond)
	v.duration("FillTimeout", p.FillTimeout, time.Millisecond)
	v.count("MaxBodyBytes", p.MaxBodyBytes)
	v.check(p.MaxBodyBytes <= maxBodyLimit, "MaxBodyBytes", "is over 128 MiB; lower it")
	v.count("MaxFills", int64(p.MaxFills))
	v.check(0 <= p.Verify && p.Verify <= 1, "Verify", fmt.Sprintf("is %v; use a share from 0 to 1, such as 0.01", p.Verify))
	v.check(p.Key == nil || len(p.IgnoreQuery) == 0, "IgnoreQuery", "has no effect beside Key, which replaces the query; remove one")
	p.Vary = slices.Compact(slices.Sorted(slices.Values(v.headers("Vary", p.Vary))))
	p.IgnoreQuery = v.patterns("IgnoreQuery", p.IgnoreQuery)
	p.IgnoreCookies = v.patterns("IgnoreCookies", p.IgnoreCookies)
	p.Methods = slices.Clone(p.Methods)
	for i, method := range p.Methods {
		p.Methods[i] = strings.ToUpper(strings.TrimSpace(method))
		v.check(slices.Contains([]string{http.MethodGet, http.MethodHead, http.MethodPost, rules.MethodQuery}, p.Methods[i]),
			"Methods", fmt.Sprintf("has %q; only POST and QUERY can be added to GET and HEAD", method))
	}
	p.MaxBodyBytes = cmp.Or(p.MaxBodyBytes, 8<<20)
	p.FillTimeout = cmp.Or(p.FillTimeout, 30*time.Second)
	return p, errors.Join(v.faults...)
}
