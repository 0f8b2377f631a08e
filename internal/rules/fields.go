// Package rules holds HTTP's decisions: RFC 9110, 9111, 5861, 9211, 9213 and 9875,
// and corral's rules for sharing. Requests and heads go in, and verdicts come
// out. Nothing here writes to a client, waits or keeps state.
package rules

import (
	"iter"
	"net/http"
	"net/textproto"
	"slices"
	"strings"

	"github.com/dunglas/httpsfv"
)

// Members yields the trimmed, non-empty members of a comma-separated field.
// A comma inside a quoted string does not separate.
func Members(lines []string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, line := range lines {
			for line != "" {
				var member string
				member, line = cutUnquoted(line, ',')
				if member != "" && !yield(member) {
					return
				}
			}
		}
	}
}

// cutUnquoted cuts s at the first sep outside quotes, and trims the first part.
// A quote that is never closed hides nothing: "private" may stand behind it.
func cutUnquoted(s string, sep byte) (before, after string) {
	if strings.IndexByte(s, sep) < 0 { // as for most fields, and the last member of any
		return textproto.TrimString(s), ""
	}
	opened := -1
	for i := 0; i < len(s); i++ {
		switch c := s[i]; {
		case c == '"' && opened < 0:
			opened = i
		case c == '"':
			opened = -1
		case c == '\\' && opened >= 0:
			i++
		case c == sep && opened < 0:
			return textproto.TrimString(s[:i]), s[i+1:]
		}
	}
	if i := strings.IndexByte(s[opened+1:], sep); opened >= 0 && i >= 0 {
		return textproto.TrimString(s[:opened+1+i]), s[opened+i+2:]
	}
	return textproto.TrimString(s), ""
}

// First returns a field's first line, or "". The name must be canonical.
func First(h http.Header, name string) string {
	if lines := h[name]; len(lines) > 0 {
		return lines[0]
	}
	return ""
}

// Misspelt reports whether name is a response field that caching depends on, in
// a spelling under which a look-up would miss it.
func Misspelt(name string) bool {
	canonical := textproto.CanonicalMIMEHeaderKey(name)
	if canonical == name {
		return false
	}
	switch canonical {
	case "Age", "Connection", "Date", "Etag", "Expires", "Last-Modified", "Location", "Set-Cookie", "Trailer", "Vary":
		return true
	}
	return strings.HasPrefix(canonical, "Cache-") || strings.HasPrefix(canonical, "Content-") || strings.HasSuffix(canonical, "-Control")
}

// Canonicalize respells the misspelt fields of h, and leaves the others alone.
func Canonicalize(h http.Header) {
	for name, values := range h {
		if Misspelt(name) {
			canonical := textproto.CanonicalMIMEHeaderKey(name)
			h[canonical] = slices.Concat(h[canonical], values)
			delete(h, name)
		}
	}
}

// HopByHop reports whether a field of h belongs to one connection and so is
// never stored (RFC 9111, section 3.1).
func HopByHop(h http.Header, name string) bool {
	switch name {
	case "Connection", "Keep-Alive", "Proxy-Connection", "Te", "Transfer-Encoding", "Upgrade",
		"Proxy-Authenticate", "Proxy-Authentication-Info", "Proxy-Authorization":
		return true
	}
	for member := range Members(h["Connection"]) {
		if strings.EqualFold(member, name) {
			return true
		}
	}
	return false
}

// IsEventStream reports whether a Content-Type or Accept value names
// server-sent events, and nothing else.
func IsEventStream(value string) bool {
	const name = "text/event-stream"
	value = textproto.TrimString(value)
	if len(value) < len(name) || !strings.EqualFold(value[:len(name)], name) {
		return false
	}
	rest := textproto.TrimString(value[len(name):])
	return rest == "" || rest[0] == ';'
}

// Groups parses Cache-Groups or Cache-Group-Invalidation (RFC 9875). It takes
// a bare token as the string that its author meant.
func Groups(lines []string) (groups []string, ok bool) {
	if len(lines) == 0 {
		return nil, true
	}
	list, err := httpsfv.UnmarshalList(lines)
	if err != nil {
		return nil, false
	}
	for _, member := range list {
		item, _ := member.(httpsfv.Item)
		switch value := item.Value.(type) {
		case string:
			groups = append(groups, value)
		case httpsfv.Token:
			groups = append(groups, string(value))
		default:
			return nil, false
		}
	}
	return groups, true
}
