package rules

import (
	"net/http"
	"net/textproto"
	"slices"
	"strings"

	"github.com/corral/corral/internal/entry"
)

// VaryOf returns the sorted, canonical names of the request fields that select
// a response, and whether it says "Vary: *".
func VaryOf(h http.Header) (names []string, all bool) {
	for name := range Members(h["Vary"]) {
		if name == "*" {
			return nil, true
		}
		names = append(names, textproto.CanonicalMIMEHeaderKey(name))
	}
	// An encoded body depends on Accept-Encoding whether or not the handler says so.
	if Encoded(h) {
		names = append(names, "Accept-Encoding")
	}
	slices.Sort(names)
	return slices.Compact(names), false
}

// Union merges two sorted lists of names. It returns a itself if b adds nothing.
func Union(a, b []string) []string {
	if len(a) == 0 {
		return b
	}
	for _, name := range b {
		if i, found := slices.BinarySearch(a, name); !found {
			a = slices.Insert(slices.Clip(a), i, name)
		}
	}
	return a
}

// AppendField appends a request field to a key, such that spellings which mean
// the same give the same bytes (RFC 9111, section 4.1). Absent differs from empty.
func AppendField(key []byte, name string, lines []string) []byte {
	key = entry.AppendText(key, name)
	if len(lines) == 0 {
		return append(key, 0)
	}
	key = append(key, 1)
	caseless := name == "Accept-Encoding" || name == "Accept-Language"
	for _, line := range lines {
		for more := true; more; {
			var member string
			endsInComma := strings.HasSuffix(line, ",")
			member, line = cutUnquoted(line, ',')
			more = line != "" || endsInComma
			if key = append(key, 1); caseless {
				key = AppendLower(key, member)
			} else {
				key = entry.AppendText(key, member)
			}
		}
	}
	return append(key, 0)
}

// AppendLower is entry.AppendText with the ASCII letters in lower case.
func AppendLower(key []byte, s string) []byte {
	key = entry.AppendText(key, s)
	text := key[len(key)-len(s):]
	for i, c := range text {
		if 'A' <= c && c <= 'Z' {
			text[i] += 'a' - 'A'
		}
	}
	return key
}

// AppendForwarded appends the schemes, and the hosts if wanted, that Forwarded
// names. The client's address stays out, or no two clients would share an entry.
func AppendForwarded(key []byte, lines []string, hosts bool) []byte {
	for element := range Members(lines) {
		for element != "" {
			var pair string
			pair, element = cutUnquoted(element, ';')
			name, value, _ := strings.Cut(pair, "=")
			name, value = textproto.TrimString(name), unquote(value)
			if strings.EqualFold(name, "proto") || hosts && strings.EqualFold(name, "host") {
				key = AppendLower(append(key, byte(len(name))), value)
			}
		}
	}
	return append(key, 0)
}
