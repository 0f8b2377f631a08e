package rules

import (
	"net/textproto"
	"net/url"
	"slices"
	"strings"

	"github.com/corral/corral/internal/entry"
)

// Patterns is a list of names, each of which may end in "*" to match a prefix.
type Patterns []string

// Match reports whether name is in the list.
func (p Patterns) Match(name string) bool {
	for _, pattern := range p {
		if prefix, wild := strings.CutSuffix(pattern, "*"); name == pattern || wild && strings.HasPrefix(name, prefix) {
			return true
		}
	}
	return false
}

type parameter struct{ name, raw string }

// AppendQuery appends a raw query to a key, sorted by name and without the
// ignored parameters. Values keep their order and their spelling.
func AppendQuery(key []byte, query string, ignored Patterns) []byte {
	if query == "" {
		return append(key, 0)
	}
	return appendParameters(key, query, ignored)
}

func appendParameters(key []byte, query string, ignored Patterns) []byte {
	parameters, sorted, last := make([]parameter, 0, 12), true, ""
	for query != "" {
		raw := query
		if i := strings.IndexByte(query, '&'); i >= 0 {
			raw, query = query[:i], query[i+1:]
		} else {
			query = ""
		}
		// Some servers split at ";", so an ignored parameter could carry a real one.
		if name := nameOf(raw); raw != "" && (len(ignored) == 0 || !ignored.Match(name) || strings.Contains(raw, ";")) {
			sorted, last = sorted && last <= name, name
			parameters = append(parameters, parameter{name, raw})
		}
	}
	if !sorted {
		sortByName(parameters)
	}
	for i := range parameters {
		key = entry.AppendText(key, parameters[i].raw)
	}
	return append(key, 0)
}

// sortByName is stable. It sorts a short list itself, which is faster.
func sortByName(p []parameter) {
	if len(p) > 12 {
		slices.SortStableFunc(p, func(a, b parameter) int { return strings.Compare(a.name, b.name) })
		return
	}
	for i := range p {
		for j := i; j > 0 && p[j].name < p[j-1].name; j-- {
			p[j], p[j-1] = p[j-1], p[j]
		}
	}
}

// nameOf decodes a parameter's name, because "a" and "%61" must keep their order.
func nameOf(raw string) string {
	for i := range len(raw) {
		if c := raw[i]; c == '=' {
			return raw[:i]
		} else if c == '%' || c == '+' {
			name, _, _ := strings.Cut(raw, "=")
			if decoded, err := url.QueryUnescape(name); err == nil {
				return decoded
			}
			return name
		}
	}
	return raw
}

// hasAccessToken reports whether a raw query carries a bearer token (RFC 6750, section 2.3).
func hasAccessToken(query string) bool {
	if !strings.Contains(query, "_") && !strings.Contains(query, "%") {
		return false
	}
	for raw := range strings.SplitSeq(query, "&") {
		if strings.EqualFold(nameOf(raw), "access_token") {
			return true
		}
	}
	return false
}

// isTidy reports whether AppendQuery keeps all of a raw query, in its order.
func isTidy(query string, ignored Patterns) bool {
	last := ""
	for raw := range strings.SplitSeq(query, "&") {
		name := nameOf(raw)
		if raw == "" && query != "" || name < last || raw != "" && ignored.Match(name) {
			return false
		}
		last = name
	}
	return true
}

// HasCookie reports whether the Cookie lines hold a cookie that is not ignored.
func HasCookie(lines []string, ignored Patterns) bool {
	for _, line := range lines {
		for pair := range strings.SplitSeq(line, ";") {
			if counts(pair, ignored) {
				return true
			}
		}
	}
	return false
}

// WithoutCookies returns the Cookie lines with the ignored cookies removed.
func WithoutCookies(lines []string, ignored Patterns) []string {
	var kept []string
	for _, line := range lines {
		for pair := range strings.SplitSeq(line, ";") {
			if counts(pair, ignored) {
				kept = append(kept, textproto.TrimString(pair))
			}
		}
	}
	if kept == nil {
		return nil
	}
	return []string{strings.Join(kept, "; ")}
}

func counts(cookie string, ignored Patterns) bool {
	return textproto.TrimString(cookie) != "" && !ignored.Match(cookieName(cookie))
}

func cookieName(cookie string) string {
	name, _, _ := strings.Cut(cookie, "=")
	return textproto.TrimString(name)
}
