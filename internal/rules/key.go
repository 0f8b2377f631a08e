package rules

import (
	"crypto/sha256"
	"math/bits"
	"net/http"
	"net/textproto"
	"net/url"
	"slices"
	"strings"

	"github.com/corral/corral/internal/entry"
)

// AppendKey appends the base key, in which every part stands behind its length.
// Changing its bytes orphans the entries that running instances have stored.
func (q *Request) AppendKey(key []byte) []byte {
	p, asSent := q.Policy, q.isAsSent()
	key = q.AppendPrefix(key)
	if p.Keyed {
		key = entry.AppendText(key, q.OwnKey)
	} else if !asSent {
		if _, sent := AsSent(q.Request); sent != q.URL.RawQuery {
			key = AppendQuery(append(key, 'q'), sent, p.IgnoreQuery)
		}
	}
	key = entry.AppendText(append(key, '/'), q.URL.Path)
	if !asSent {
		if sent, _ := AsSent(q.Request); sent != q.URL.Path || q.URL.RawPath != "" {
			key = entry.AppendText(entry.AppendText(append(key, 'p'), sent), q.URL.RawPath)
		}
	}
	if q.TLS != nil || q.URL.Scheme == "https" {
		key = append(key, 's')
	}
	if p.Partitioned {
		key = entry.AppendText(append(key, 'u'), q.Partition)
	}
	if q.Nested {
		key = append(key, 'n')
	}
	key = q.appendHeaders(key)
	switch {
	case q.OwnHead:
		return append(key, http.MethodHead[0])
	case q.IsRead():
		return append(key, http.MethodGet[0])
	}
	sum := sha256.Sum256(q.Content)
	key = append(append(key, 'b'), sum[:]...)
	key = q.appendField(q.appendField(key, "Content-Type"), "Content-Encoding")
	return append(key, q.Method[0])
}

// AppendPrefix appends what begins the keys of all variants and partitions of the request's URL.
func (q *Request) AppendPrefix(key []byte) []byte {
	key = append(key, q.Policy.shape...)
	if !q.Policy.IgnoreHost {
		key = AppendLower(key, q.Host)
	}
	if !q.Policy.Keyed {
		key = AppendQuery(key, q.URL.RawQuery, q.Policy.IgnoreQuery)
	}
	return key
}

func (q *Request) appendHeaders(key []byte) []byte {
	present, hosts := q.Traits&hasForwarding, !q.Policy.IgnoreHost
	if !hosts {
		present &^= hasForwardingHost
	}
	for ; present != 0; present &= present - 1 {
		key = q.appendField(key, forwardingHeaders[bits.TrailingZeros64(uint64(present))])
	}
	if q.Traits.Has(hasForwarded) {
		if with := AppendForwarded(append(key, 'f'), q.Header["Forwarded"], hosts); len(with) > len(key)+2 {
			key = with
		}
	}
	// CORS middleware inside the cache says "Vary: Origin" only if Origin came, so
	// a response without it proves nothing.
	if q.Traits&(hasOrigin|outerCORS) == hasOrigin {
		key = q.appendField(key, "Origin")
	}
	key = q.AppendVariant(key, q.Policy.Vary)
	for name := range Members(q.outerVary) {
		key = q.appendField(key, textproto.CanonicalMIMEHeaderKey(name))
	}
	if q.Traits.Has(hasForm | hasUnknown) {
		key = q.AppendVariant(key, q.appendNames(make([]string, 0, 16), hasForm|hasUnknown))
	}
	if q.byAccept {
		key = q.appendField(append(key, 'a'), "Accept")
	}
	return key
}

// appendNames appends the sorted names of the request's headers of some kinds,
// but for those that are in the key by name.
func (q *Request) appendNames(names []string, kinds Traits) []string {
	kinds &= q.Traits
	for name, lines := range q.Header {
		if len(lines) > 0 && q.Policy.Headers.traitsOf(name).Has(kinds) && !q.keysOn(name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func (q *Request) keysOn(name string) bool {
	for outer := range Members(q.outerVary) {
		if textproto.CanonicalMIMEHeaderKey(outer) == name {
			return true
		}
	}
	return slices.Contains(q.Policy.Vary, name)
}

// Unkeyed removes from names those that the policy has put in the key already.
func (q *Request) Unkeyed(names []string) []string {
	return slices.DeleteFunc(names, func(name string) bool { return slices.Contains(q.Policy.Vary, name) })
}

// UnknownHeaders returns the headers that are in the key only because nothing says that they are harmless.
func (q *Request) UnknownHeaders() []string {
	if !q.Traits.Has(hasUnknown) {
		return nil
	}
	return q.appendNames(nil, hasUnknown)
}

// AppendVariant appends the named headers as the handler would see them.
func (q *Request) AppendVariant(key []byte, names []string) []byte {
	for _, name := range names {
		key = q.appendField(key, name)
	}
	return key
}

func (q *Request) appendField(key []byte, name string) []byte {
	lines := q.Header[name]
	if name == "Cookie" {
		lines = q.sharedCookies()
	}
	return AppendField(append(key, 'h'), name, lines)
}

// sharedCookies returns the Cookie lines for a run whose response may be shared.
func (q *Request) sharedCookies() []string {
	lines, ignored := q.Header["Cookie"], q.Policy.IgnoreCookies
	if len(ignored) == 0 || q.Traits.Has(Credentials) {
		return lines
	}
	return WithoutCookies(lines, ignored)
}

// IsSpeltAsKeyed reports whether the key leaves nothing out of the request's URL
// and tidies nothing in it. Only such requests share a redirect, which could
// otherwise lead to a URL with the same key, or carry one client's parameters.
func (q *Request) IsSpeltAsKeyed() bool {
	p := q.Policy
	lower := func(s string) bool { return s == strings.ToLower(s) }
	tidy := func(query string) bool { return query == "" || !p.Keyed && isTidy(query, p.IgnoreQuery) }
	_, sent := AsSent(q.Request)
	return !p.IgnoreHost && lower(q.Host) && lower(strings.Join(q.Header["Forwarded"], "")) &&
		!q.URL.ForceQuery && tidy(q.URL.RawQuery) && tidy(sent)
}

// isAsSent reports whether the URL is, byte for byte, the request line's.
func (q *Request) isAsSent() bool {
	path, query, _ := strings.Cut(q.RequestURI, "?")
	return path == q.URL.Path && query == q.URL.RawQuery && q.URL.RawPath == ""
}

// AsSent returns the path and the query before any middleware rewrote them.
func AsSent(r *http.Request) (path, query string) {
	if r.RequestURI == "" {
		return r.URL.EscapedPath(), r.URL.RawQuery
	}
	path, query, _ = strings.Cut(r.RequestURI, "?")
	if !strings.HasPrefix(path, "/") {
		if _, rest, absolute := strings.Cut(path, "://"); absolute && strings.Contains(rest, "/") {
			path = rest[strings.IndexByte(rest, '/'):]
		}
	}
	return path, query
}

// Paths returns a request's decoded path, as sent and as rewritten.
func Paths(r *http.Request) (sent, rewritten string) {
	sent, _ = AsSent(r)
	if decoded, err := url.PathUnescape(sent); err == nil {
		sent = decoded
	}
	return sent, r.URL.Path
}
