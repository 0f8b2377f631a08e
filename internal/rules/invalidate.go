package rules

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"
)

// Invalidated returns what a write's successful response names beside its own
// path (RFC 9111, section 4.4, and RFC 9875). sent is the write's URL.
func Invalidated(r *http.Request, sent *url.URL, h http.Header) (paths, groups []string) {
	for _, name := range [...]string{"Location", "Content-Location"} {
		for _, value := range h[name] {
			if target, err := sent.Parse(strings.TrimSpace(value)); err == nil && sameHost(target.Host, r) {
				paths = append(paths, cmp.Or(target.Path, "/"))
			}
		}
	}
	groups, ok := Groups(h["Cache-Group-Invalidation"])
	if !ok { // purge what its author most likely meant, which can do no harm
		for member := range Members(h["Cache-Group-Invalidation"]) {
			groups = append(groups, strings.Trim(member, `"`))
		}
	}
	return paths, groups
}

// sameHost reports whether a URL's host is the one that the client asked for.
func sameHost(host string, r *http.Request) bool {
	bare := func(host string) string {
		return strings.ToLower(strings.TrimSuffix(strings.TrimSuffix(host, ":80"), ":443"))
	}
	return host == "" || bare(host) == bare(r.Host) || bare(host) == bare(First(r.Header, "X-Forwarded-Host"))
}

// WithAndWithoutSlash returns both spellings of each path. Many routers take
// them for one page, or redirect one to the other.
func WithAndWithoutSlash(paths []string) (both []string) {
	for _, path := range paths {
		if bare := strings.TrimSuffix(path, "/"); bare != "" {
			both = append(both, bare, bare+"/")
		} else {
			both = append(both, path)
		}
	}
	return both
}
