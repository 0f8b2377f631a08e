package middleware

import (
	"net/http"
	"net/textproto"

	"github.com/corral/corral/internal/rules"
)

// traits is a set of facts about a request.
type traits uint64

const (
	// From its headers. The lowest bits say which of forwardingHeaders it has.
	hasCredentials traits = 1 << (len(forwardingHeaders) + iota) // and the policy does not cover them
	hasCookies
	hasValidators
	hasRange
	hasPreconditions
	hasUpgrade
	hasAccept
	hasOrigin
	hasForwarded
	hasWishes

	// From what outer middleware has put in the response.
	outerCookie
	outerEncoding
	outerCORS
	outerStatus
	outerDirections
	// outerHidden is set once the fields behind a writer with its own header have been noted.
	outerHidden
	// outerGaveUp is set if that writer had stopped waiting for the request.
	outerGaveUp

	// apart requests may use a stored response, but join no herd.
	apart
	// memoryOnly requests do not read Redis.
	memoryOnly

	hasForwarding     traits = 1<<len(forwardingHeaders) - 1
	hasForwardingHost traits = 1<<5 - 1
)

func (t traits) has(trait traits) bool { return t&trait != 0 }

// Proxies put parts of the original URL in these headers, and handlers build
// links from them, so they belong to the key. The first five name the host.
var forwardingHeaders = [...]string{
	"X-Forwarded-Host", "X-Forwarded-Port", "X-Forwarded-Server", "X-Host", "X-Original-Host",
	"X-Forwarded-Proto", "X-Forwarded-Protocol", "X-Forwarded-Scheme", "X-Forwarded-Ssl", "X-Url-Scheme",
	"X-Scheme", "Front-End-Https", "X-Forwarded-Prefix", "X-Original-Url", "X-Rewrite-Url", "X-Http-Method-Override",
}

// headerTable finds the request headers that matter in one pass, and dismisses
// most others by their length and three letters, without a look-up.
type headerTable struct {
	filter [1 << 8]uint64
	traits map[string]traits
}

func newHeaderTable(credentials []string) *headerTable {
	t := &headerTable{traits: map[string]traits{}}
	add := func(trait traits, names ...string) {
		for _, name := range names {
			t.traits[name] |= trait
			word, bit := filterPlace(name)
			t.filter[word] |= bit
		}
	}
	add(hasCredentials, credentials...)
	t.traits["Cookie"] = hasCookies
	add(hasValidators, "If-None-Match", "If-Modified-Since")
	add(hasRange, "Range")
	add(hasPreconditions, "If-Match", "If-Unmodified-Since")
	add(hasUpgrade, "Upgrade")
	add(hasAccept, "Accept")
	add(hasOrigin, "Origin")
	add(hasWishes, "Cache-Control", "Pragma")
	add(hasForwarded, "Forwarded")
	for i, name := range forwardingHeaders {
		add(1<<i, name)
	}
	return t
}

// filterPlace is the same for a name in any letter case.
func filterPlace(name string) (word uint8, bit uint64) {
	letters := uint32(name[0])<<16 | uint32(name[len(name)/2])<<8 | uint32(name[len(name)-1])
	hash := (letters&0x1f1f1f | uint32(len(name))<<24) * 0x9e3779b1
	return uint8(hash >> 24), 1 << (hash >> 18 % 64)
}

// scan returns the traits of a request header, and its size.
func (t *headerTable) scan(h http.Header) (found traits, size int) {
	for name, lines := range h {
		length := 0
		for _, line := range lines {
			length += len(line)
		}
		size += len(name) + length
		if len(lines) == 0 || name == "" {
			continue
		}
		if word, bit := filterPlace(name); t.filter[word]&bit == 0 {
			continue
		}
		if name == "Accept" { // on nearly every request, and of interest on few
			if rules.IsEventStream(lines[0]) {
				found |= hasAccept
			}
			continue
		}
		trait, known := t.traits[name]
		if !known {
			trait = t.traits[textproto.CanonicalMIMEHeaderKey(name)] // middleware may have set it by hand
			if trait.has(hasCookies) {
				trait = hasCredentials
			}
		}
		if length == 0 { // an empty field counts only where it is part of the key
			trait &= hasForwarding
		}
		found |= trait
	}
	return found, size
}
