package middleware

import (
	"bytes"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/corral/corral/internal/reason"
	"github.com/corral/corral/internal/rules"
)

// Requests past these sizes bypass the cache.
const (
	maxURLBytes         = 8 << 10
	maxHeaderBytes      = 64 << 10
	maxRequestBodyBytes = 1 << 20
)

// screen returns why the request must bypass the cache, if it must.
func (x *exchange) screen() reason.Code {
	r, p := x.r, &x.route.policy
	read := r.Method == http.MethodGet || r.Method == http.MethodHead
	switch {
	case !read && !slices.Contains(p.Methods, r.Method):
		if p.NoWritePurge || isSafe(r.Method) {
			return reason.Method
		}
		return reason.Write
	case x.cache.closed.Load():
		return reason.Closed
	case x.route.hooks.Skip != nil && x.route.hooks.Skip(x.chain), p.Skip != nil && p.Skip(r):
		return reason.Skip
	case read && r.ContentLength != 0 && r.Body != nil && r.Body != http.NoBody:
		return reason.RequestBody
	case max(len(r.RequestURI), len(r.URL.Path)+len(r.URL.RawQuery)) > maxURLBytes:
		return reason.RequestTooLarge
	}
	if len(r.Header) > 0 {
		if why := x.screenHeaders(read); why != reason.None {
			return why
		}
	}
	if why := x.screenIdentity(); why != reason.None {
		return why
	}
	x.screenOuter()
	if !read {
		return x.readBody()
	}
	return reason.None
}

func isSafe(method string) bool {
	return method == http.MethodOptions || method == http.MethodTrace || method == methodQuery ||
		method == http.MethodConnect || method == "PROPFIND" || method == "REPORT" || method == "SEARCH"
}

func (x *exchange) screenHeaders(read bool) reason.Code {
	if x.route.seesCredentials.Load() && x.routeTally().credentialed.Load() > credentialTrials && x.hasCommonCredentials() {
		// Most of this route's requests end here, so spare them the scan.
		if why := x.screenCredentials(); why != reason.None {
			return why
		}
	}
	r := x.r
	found, size := x.cache.headers.scan(r.Header)
	switch x.traits |= found; {
	case size > maxHeaderBytes:
		return reason.RequestTooLarge
	case x.traits.has(hasUpgrade) && !strings.EqualFold(rules.First(r.Header, "Upgrade"), "h2c"):
		return reason.Upgrade // some clients offer h2c on every request
	case x.traits.has(hasAccept):
		return reason.Stream
	case x.traits.has(hasPreconditions), !read && x.traits.has(hasValidators|hasRange):
		return reason.Precondition
	}
	if r.Method == http.MethodHead {
		x.traits &^= hasRange
	}
	if x.route.policy.ClientControl && x.traits.has(hasWishes) {
		x.wishes = new(rules.RequestControl(r.Header))
		if x.wishes.NoStore {
			return reason.NoStore
		}
		if x.wishes.OnlyIfCached {
			x.traits |= apart
		}
	}
	return reason.None
}

// screenIdentity applies the request's half of the privacy rule.
func (x *exchange) screenIdentity() reason.Code {
	r, rt := x.r, x.route
	if rt.partitioned {
		if rt.hooks.Partition != nil {
			x.partition = rt.hooks.Partition(x.chain)
		} else {
			x.partition = rt.policy.Partition(r)
		}
		if x.partition == "" {
			return reason.NoPartition
		}
	}
	switch {
	case rt.partitioned || rt.policy.Public:
		x.traits &^= hasCredentials
	case x.traits.has(hasCredentials), r.URL.User != nil, r.TLS != nil && len(r.TLS.PeerCertificates) > 0,
		x.traits.has(hasCookies) && rules.HasCookie(r.Header["Cookie"], rt.policy.IgnoreCookies):
		x.traits |= hasCredentials
		return x.screenCredentials()
	}
	return reason.None
}

// A request with credentials may use, and store, a response that says "public".
// Few routes send one, so a route that has not is checked less and less.
const (
	credentialTrials = 100
	credentialSample = 128
	// Past credentialSample samples, only one in credentialThinning of them is taken.
	credentialThinning = 8
)

func (x *exchange) hasCommonCredentials() bool {
	rt, h := x.route, x.r.Header
	return !rt.partitioned && !rt.policy.Public &&
		(rules.First(h, "Authorization") != "" || rules.HasCookie(h["Cookie"], rt.policy.IgnoreCookies))
}

func (x *exchange) screenCredentials() reason.Code {
	t := x.routeTally()
	if t.public.Load() || x.traits.has(memoryOnly) { // it has been sampled already
		return reason.None
	}
	switch n := t.credentialed.Add(1); {
	case n <= credentialTrials:
		x.traits |= apart
		x.route.seesCredentials.Store(true)
	case n%credentialSample == 0 && n <= credentialSample*credentialSample, n%(credentialSample*credentialThinning) == 0:
		x.traits |= apart | memoryOnly
	default:
		return reason.Credentials
	}
	return reason.None
}

// readBody reads the body that is part of the key, and leaves it for the handler
// to read again. A body that it cannot read whole bypasses, unharmed.
func (x *exchange) readBody() reason.Code {
	r := x.r
	if r.ContentLength > maxRequestBodyBytes {
		return reason.RequestTooLarge
	}
	if r.Body == nil || r.Body == http.NoBody {
		return reason.None
	}
	buffer := bytes.NewBuffer(make([]byte, 0, min(max(r.ContentLength, 0), 64<<10)+bytes.MinRead))
	n, err := buffer.ReadFrom(io.LimitReader(r.Body, maxRequestBodyBytes+1))
	var why reason.Code
	var rest io.Reader = r.Body
	switch {
	case err != nil:
		why, rest = reason.RequestBody, failingReader{err}
	case n > maxRequestBodyBytes:
		why = reason.RequestTooLarge
	case n < r.ContentLength || n == 0 && r.ContentLength < 0: // outer middleware has read it
		why = reason.RequestBody
	default:
		x.body = buffer.Bytes()
		return reason.None
	}
	x.r = withBody(r, io.MultiReader(buffer, rest))
	return why
}

// withBody returns a shallow copy of r that reads body.
func withBody(r *http.Request, body io.Reader) *http.Request {
	copied := *r
	copied.Body = io.NopCloser(body) // the server closes the original
	return &copied
}

type failingReader struct{ err error }

func (f failingReader) Read([]byte) (int, error) { return 0, f.err }
