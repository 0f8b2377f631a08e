package rules

import (
	"net/textproto"
	"slices"
	"strings"
)

// Traits is a set of facts about a request.
type Traits uint64

// The traits. The lowest bits say which of forwardingHeaders a request has.
const (
	// Credentials is set if it has some, and the policy does not cover them.
	Credentials Traits = 1 << (len(forwardingHeaders) + iota)
	hasCookies
	hasValidators
	hasRange
	hasPreconditions
	hasUpgrade
	hasAccept
	hasOrigin
	hasForwarded
	hasWishes
	hasForm
	hasUnknown
	// hasMadeTag is set if it resumes a download by an ETag that only corral can check.
	hasMadeTag

	// OuterCookie is set if outer middleware has set a cookie that counts.
	OuterCookie
	outerEncoding
	outerCORS
	outerStatus
	outerControl

	hasForwarding     Traits = 1<<len(forwardingHeaders) - 1
	hasForwardingHost Traits = 1<<5 - 1
)

// Has reports whether any of the traits is set.
func (t Traits) Has(traits Traits) bool { return t&traits != 0 }

// Proxies put parts of the original URL in these headers, and handlers build
// links from them, so they belong to the key. The first five name the host.
var forwardingHeaders = [...]string{
	"X-Forwarded-Host", "X-Forwarded-Port", "X-Forwarded-Server", "X-Host", "X-Original-Host",
	"X-Forwarded-Proto", "X-Forwarded-Protocol", "X-Forwarded-Scheme", "X-Forwarded-Ssl", "X-Url-Scheme",
	"X-Scheme", "Front-End-Https", "X-Forwarded-Prefix", "X-Original-Url", "X-Rewrite-Url", "X-Http-Method-Override",
}

// ForwardingHeaders returns the headers in which proxies put parts of the original URL.
func ForwardingHeaders() []string { return append([]string{"Forwarded"}, forwardingHeaders[:]...) }

// usualHeaders come with most requests, so they have first claim on Headers.usual.
var usualHeaders = [...]string{
	"Accept", "Accept-Encoding", "Accept-Language", "Cache-Control", "Connection", "Cookie", "Priority", "Referer",
	"Sec-Ch-Ua", "Sec-Ch-Ua-Mobile", "Sec-Ch-Ua-Platform", "Sec-Fetch-Dest", "Sec-Fetch-Mode", "Sec-Fetch-Site", "Sec-Fetch-User",
	"Upgrade-Insecure-Requests", "User-Agent", "X-Forwarded-For", "X-Forwarded-Proto", "X-Real-Ip", "X-Request-Id",
}

// Headers says what each request header means to one cache. It never changes.
type Headers struct {
	names map[string]Traits
	// usual holds one name for each of its slots, because a hit looks up every header
	// that it has, and the map would take longer for those than all its other work.
	usual [1 << 10]meaning
	// prefixes are tried in order, for a name that is not among names.
	prefixes []meaning
	// byAccept and byLanguage are set unless those two headers are to be ignored.
	byAccept, byLanguage bool
}

type meaning struct {
	name   string
	traits Traits
}

// NewHeaders returns the table for some canonical names of credentials, and
// patterns for headers that no answer depends on.
func NewHeaders(credentials []string, ignored Patterns) *Headers {
	t := &Headers{names: map[string]Traits{}, byAccept: !ignored.Match("Accept"), byLanguage: !ignored.Match("Accept-Language")}
	// Of two meanings for a name, the first counts.
	t.add(hasCookies, "Cookie")
	t.add(Credentials, credentials...)
	t.add(hasValidators, "If-None-Match", "If-Modified-Since")
	t.add(hasRange, "Range")
	t.add(hasPreconditions, "If-Match", "If-Unmodified-Since")
	t.add(hasUpgrade, "Upgrade")
	t.add(hasAccept, "Accept")
	t.add(hasOrigin, "Origin")
	t.add(hasWishes, "Cache-Control", "Pragma")
	t.add(hasForwarded, "Forwarded")
	for i, name := range forwardingHeaders {
		t.add(1<<i, name)
	}
	t.add(0, ignored...)
	t.add(hasForm, slices.DeleteFunc(slices.Clone(formHeaders), ignored.Match)...)
	t.add(0, harmlessHeaders...)
	// These say nothing without a body, and are in the key with one.
	t.add(0, "Content-Type", "Content-Encoding")
	for _, name := range usualHeaders {
		*t.slot(name) = meaning{name, t.lookUp(name)}
	}
	return t
}

func (t *Headers) add(traits Traits, patterns ...string) {
	for _, pattern := range patterns {
		if prefix, wild := strings.CutSuffix(pattern, "*"); wild {
			t.prefixes = append(t.prefixes, meaning{prefix, traits})
		} else if _, known := t.names[pattern]; !known {
			t.names[pattern], *t.slot(pattern) = traits, meaning{pattern, traits}
		}
	}
}

func (t *Headers) slot(name string) *meaning {
	letters := uint32(len(name))<<24 | uint32(name[0])<<16 | uint32(name[len(name)*3/4])<<8 | uint32(name[len(name)-1])
	return &t.usual[letters*0x85ebca6b>>22]
}

// traitsOf returns what a header's presence says about a request.
func (t *Headers) traitsOf(name string) Traits {
	if name == "" {
		return 0
	}
	if m := t.slot(name); m.name == name {
		return m.traits
	}
	return t.lookUp(name)
}

func (t *Headers) lookUp(name string) Traits {
	if traits, known := t.names[name]; known {
		return traits
	}
	if canonical := textproto.CanonicalMIMEHeaderKey(name); canonical != name { // middleware has set it by hand
		if traits := t.traitsOf(canonical); !traits.Has(hasCookies) {
			return traits
		}
		return Credentials
	}
	for _, m := range t.prefixes {
		if strings.HasPrefix(name, m.name) {
			return m.traits
		}
	}
	return hasUnknown
}
