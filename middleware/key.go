package middleware

import (
	"crypto/sha256"
	"math/bits"
	"net/http"
	"net/textproto"
	"net/url"
	"strings"

	"github.com/corral/corral/internal/purge"
	"github.com/corral/corral/internal/rules"
	"github.com/corral/corral/internal/store"
)

// keySpace is the size up to which a key costs no allocation.
const keySpace = 320

// appendKey appends the base key, in which every part stands behind its length.
// A HEAD's is that of its GET.
// Changing its bytes orphans the entries that running instances have stored.
func (x *exchange) appendKey(key []byte) []byte {
	r, rt := x.r, x.route
	nested, differs := x.takeOverFromOuter(), !isAsSent(r)
	if key = rt.appendHost(key, r); rt.keyed {
		key = rules.AppendText(key, x.ownKey())
	} else if key = rules.AppendQuery(key, r.URL.RawQuery, rt.policy.IgnoreQuery); differs {
		key = x.appendSentQuery(key)
	}
	if key = rules.AppendText(append(key, '/'), r.URL.Path); differs {
		key = x.appendSentPath(key)
	}
	if r.TLS != nil || r.URL.Scheme == "https" {
		key = append(key, 's')
	}
	if rt.partitioned {
		key = rules.AppendText(append(key, 'u'), x.partition)
	}
	if nested {
		key = append(key, 'n')
	}
	if x.traits.has(hasForwarding|hasForwarded|hasOrigin) || len(rt.policy.Vary)+len(x.outerVary) > 0 {
		key = x.appendHeaders(key)
	}
	if r.Method == http.MethodGet || r.Method == http.MethodHead {
		return append(key, http.MethodGet[0])
	}
	sum := sha256.Sum256(x.body)
	key = append(append(key, 'b'), sum[:]...)
	key = x.appendField(x.appendField(key, "Content-Type"), "Content-Encoding")
	return append(key, r.Method[0])
}

func (x *exchange) ownKey() string {
	if hook := x.route.hooks.Key; hook != nil {
		return hook(x.chain)
	}
	return x.route.policy.Key(x.r)
}

func (x *exchange) appendSentQuery(key []byte) []byte {
	if _, sent := asSent(x.r); sent != x.r.URL.RawQuery {
		key = rules.AppendQuery(append(key, 'q'), sent, x.route.policy.IgnoreQuery)
	}
	return key
}

func (x *exchange) appendSentPath(key []byte) []byte {
	if sent, _ := asSent(x.r); sent != x.r.URL.Path || x.r.URL.RawPath != "" {
		key = rules.AppendText(rules.AppendText(append(key, 'p'), sent), x.r.URL.RawPath)
	}
	return key
}

// setKey makes a base key the exchange's own.
func (x *exchange) setKey(key []byte) {
	x.key, x.baseLen, x.vary = append(x.key[:0], key...), len(key), nil
}

// setMethod puts a method's letter at the end of the base key, and drops any variant.
func (x *exchange) setMethod(method string) {
	x.key, x.vary, x.base = x.key[:x.baseLen], nil, ""
	x.key[x.baseLen-1] = method[0]
}

// appendHost begins a key.
func (rt *Route) appendHost(key []byte, r *http.Request) []byte {
	key = append(key, rt.shape...)
	if !rt.policy.IgnoreHost {
		key = rules.AppendLower(key, r.Host)
	}
	return key
}

func (x *exchange) appendHeaders(key []byte) []byte {
	present, hosts := x.traits&hasForwarding, !x.route.policy.IgnoreHost
	if !hosts {
		present &^= hasForwardingHost
	}
	for ; present != 0; present &= present - 1 {
		key = x.appendField(key, forwardingHeaders[bits.TrailingZeros64(uint64(present))])
	}
	if x.traits.has(hasForwarded) {
		if with := rules.AppendForwarded(append(key, 'f'), x.r.Header["Forwarded"], hosts); len(with) > len(key)+2 {
			key = with
		}
	}
	// CORS middleware inside the cache says "Vary: Origin" only if Origin came, so
	// a response without it proves nothing.
	if x.traits&(hasOrigin|outerCORS) == hasOrigin {
		key = x.appendField(key, "Origin")
	}
	for _, name := range x.route.policy.Vary {
		key = x.appendField(key, name)
	}
	for name := range rules.Members(x.outerVary) {
		key = x.appendField(key, textproto.CanonicalMIMEHeaderKey(name))
	}
	return key
}

// appendField appends a request header as the handler would see it.
func (x *exchange) appendField(key []byte, name string) []byte {
	lines := x.r.Header[name]
	if name == "Cookie" {
		lines = x.sharedCookies()
	}
	return rules.AppendField(append(key, 'h'), name, lines)
}

// sharedCookies returns the Cookie lines for a run whose response may be shared.
func (x *exchange) sharedCookies() []string {
	lines, ignored := x.r.Header["Cookie"], x.route.policy.IgnoreCookies
	if len(ignored) == 0 || x.traits.has(hasCredentials) {
		return lines
	}
	return rules.WithoutCookies(lines, ignored)
}

// selectVariant adds request headers that a response has named to the key.
func (x *exchange) selectVariant(names []string) {
	x.vary = rules.Union(x.vary, names)
	x.key = x.appendVariant(x.key[:x.baseLen], x.vary)
}

func (x *exchange) appendVariant(key []byte, names []string) []byte {
	for _, name := range names {
		key = x.appendField(key, name)
	}
	return key
}

// variantName returns the digest of the values behind a base key, if there are any.
func variantName(values []byte) string {
	if len(values) == 0 {
		return ""
	}
	return store.Digest(values)
}

func (x *exchange) redisKey() store.Key {
	if x.base == "" {
		x.base = store.NewKey(x.cache.options.Namespace, x.key[:x.baseLen])
	}
	return x.base.Variant(variantName(x.key[x.baseLen:]))
}

// isAsSent reports whether r's URL is, byte for byte, its request line's.
func isAsSent(r *http.Request) bool {
	u, sent := r.URL, r.RequestURI
	if u.RawQuery != "" {
		mark := len(sent) - len(u.RawQuery) - 1
		if mark < 0 || sent[mark] != '?' || sent[mark+1:] != u.RawQuery {
			return false
		}
		sent = sent[:mark]
	}
	return sent == u.Path && u.RawPath == ""
}

// asSent returns the path and the query before any middleware rewrote them.
func asSent(r *http.Request) (path, query string) {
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

// pathSubjects returns the purge subjects of r's path, as sent and as rewritten.
func pathSubjects(r *http.Request) [2]purge.Subject {
	sent, _ := asSent(r)
	if decoded, err := url.PathUnescape(sent); err == nil {
		sent = decoded
	}
	return [2]purge.Subject{purge.Path(sent), purge.Path(r.URL.Path)}
}
