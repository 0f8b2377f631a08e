package rules

import (
	"net/http"
	"slices"
	"strings"

	"github.com/corral/corral/internal/reason"
)

// Requests past these sizes bypass the cache.
const (
	maxURLBytes    = 8 << 10
	maxHeaderBytes = 64 << 10
	// MaxRequestBody is the size of the largest body that is part of a key.
	MaxRequestBody = 1 << 20
)

// MethodQuery is the safe method with a body.
const MethodQuery = "QUERY"

// Request is a request, and what is known of it. It holds all that its key is made from.
type Request struct {
	*http.Request
	Policy *Policy
	Traits Traits
	// Wishes is nil unless ClientControl applies.
	Wishes *Control

	// Partition and OwnKey are what the policy's functions returned.
	Partition, OwnKey string
	// Content is the body of a POST or QUERY.
	Content []byte
	// Nested is set inside another policy of corral's.
	Nested bool
	// OwnHead selects a HEAD's own entry, and not its GET's.
	OwnHead bool
	// Vary names the headers that stored responses have added to the key.
	Vary []string

	// accept is the Accept field, and byAccept is set once that is in the key.
	accept    []string
	byAccept  bool
	outerVary []string
}

// IsRead reports whether the request is a GET or a HEAD.
func (q *Request) IsRead() bool { return q.Method == http.MethodGet || q.Method == http.MethodHead }

// ScreenMethod returns Write or Method for a request whose method is not cached.
func (q *Request) ScreenMethod() reason.Code {
	if q.IsRead() || slices.Contains(q.Policy.Methods, q.Method) {
		return reason.None
	}
	switch q.Method {
	case http.MethodOptions, http.MethodTrace, http.MethodConnect, MethodQuery, "PROPFIND", "REPORT", "SEARCH":
		return reason.Method
	}
	if q.Policy.NoWritePurge {
		return reason.Method
	}
	return reason.Write
}

// Screen notes the traits of the request's URL and header, and returns why it
// must bypass the cache, if it must.
func (q *Request) Screen() reason.Code {
	size := q.scan()
	switch {
	case size > maxHeaderBytes, max(len(q.RequestURI), len(q.URL.Path)+len(q.URL.RawQuery)) > maxURLBytes:
		return reason.RequestTooLarge
	case q.Traits.Has(hasUpgrade) && !strings.EqualFold(First(q.Header, "Upgrade"), "h2c"):
		return reason.Upgrade // some clients offer h2c on every request
	case len(q.accept) > 0 && IsEventStream(q.accept[0]):
		return reason.Stream
	case q.Traits.Has(hasPreconditions) && !q.matchesMadeTag(), !q.IsRead() && q.Traits.Has(hasValidators|hasRange):
		return reason.Precondition
	}
	if q.Traits.Has(hasPreconditions) || q.Traits.Has(hasRange) && isMade(First(q.Header, "If-Range")) {
		q.Traits |= hasMadeTag
	}
	if q.Method == http.MethodHead {
		q.Traits &^= hasRange
	}
	if !q.Policy.Cautious() {
		q.Traits &^= Credentials | hasUnknown
	} else if q.hasOtherCredentials() {
		q.Traits |= Credentials
	}
	if q.Policy.ClientControl && q.Traits.Has(hasWishes) {
		q.Wishes = new(RequestControl(q.Header))
	}
	if q.Wishes != nil && q.Wishes.NoStore {
		return reason.NoStore
	}
	return reason.None
}

// scan notes the traits of the header, and returns its size.
func (q *Request) scan() (size int) {
	for name, lines := range q.Header {
		length := 0
		for _, line := range lines {
			length += len(line)
		}
		size += len(name) + length
		switch traits := q.Policy.Headers.traitsOf(name); {
		case traits == hasAccept:
			q.accept = lines
		case length > 0:
			q.Traits |= traits
		case len(lines) > 0: // an empty field counts only where it is part of the key
			q.Traits |= traits & (hasForwarding | hasForm | hasUnknown)
		}
	}
	return size
}

func (q *Request) hasOtherCredentials() bool {
	return q.URL.User != nil || q.TLS != nil && len(q.TLS.PeerCertificates) > 0 || hasAccessToken(q.URL.RawQuery) ||
		q.Traits.Has(hasCookies) && HasCookie(q.Header["Cookie"], q.Policy.IgnoreCookies)
}

// ScreenOuter notes what outer middleware has put in the response so far, and respells that.
func (q *Request) ScreenOuter(h http.Header) {
	for name, lines := range h {
		switch name {
		case "Set-Cookie":
			q.NoteCookies(lines)
		case "Cache-Status":
			q.Traits |= outerStatus
		case "Vary":
			q.outerVary = lines
		case "Content-Encoding":
			q.Traits |= outerEncoding
		case "Access-Control-Allow-Origin":
			q.Traits |= outerCORS
		case OwnControl:
			q.Traits |= outerControl
		default:
			if Misspelt(name) {
				Canonicalize(h)
				q.ScreenOuter(h)
				return
			}
		}
	}
}

// NoteCookies takes in the Set-Cookie lines of outer middleware.
func (q *Request) NoteCookies(lines []string) {
	if _, found := q.Policy.CountingCookie(lines); found {
		q.Traits |= OuterCookie
	}
}

// Ranged reports whether the request asks for part of the body.
func (q *Request) Ranged() bool { return q.Traits.Has(hasRange) }

// WantsWhole reports whether nothing but the whole body can answer the request.
func (q *Request) WantsWhole() bool {
	return q.Method != http.MethodHead && !q.Traits.Has(hasRange|hasPreconditions)
}

// Conditional reports whether the request has validators.
func (q *Request) Conditional() bool { return q.Traits.Has(hasValidators) }

// OuterEncodes reports whether outer middleware has announced that it will change the body's bytes.
func (q *Request) OuterEncodes() bool { return q.Traits.Has(outerEncoding) }

// Refreshing drops what is asked of one client's answer, and not of the entry.
func (q *Request) Refreshing() {
	q.Traits &^= hasValidators | hasRange | hasPreconditions
	q.Wishes = nil
}

// Ask says what a run's handler is to be asked for.
type Ask struct {
	// Whole hides the client's validators, and Unranged also its range.
	Whole, Unranged bool
	// Validators are those of the copy that a 304 would renew.
	Validators Validators
}

// Prepare makes a copy of the request's header into the handler's. It reports
// whether it has hidden validators that the client's own answer must heed.
func (q *Request) Prepare(h http.Header, ask Ask) (hidValidators bool) {
	if q.Traits.Has(hasCookies) {
		h["Cookie"] = slices.Clone(q.sharedCookies())
		if h["Cookie"] == nil {
			delete(h, "Cookie")
		}
	}
	delete(h, "If-Match") // it can only hold a tag that corral made
	// A range of a body that may be too large to store goes to the handler as it is.
	if q.Traits.Has(hasMadeTag) || ask.Whole && (ask.Unranged || !q.Ranged()) {
		delete(h, "Range")
		delete(h, "If-Range")
	}
	if !ask.Whole {
		return false
	}
	delete(h, "If-None-Match")
	delete(h, "If-Modified-Since")
	if etag := ask.Validators.ETag; etag != "" {
		h["If-None-Match"] = []string{etag}
	}
	if modified := ask.Validators.LastModified; modified != "" {
		h["If-Modified-Since"] = []string{modified}
	}
	return q.Traits.Has(hasValidators)
}
