package rules

import (
	"net/http"
	"net/textproto"
	"strings"
)

// Validators identify one version of a response.
type Validators struct {
	ETag, LastModified string
}

// ValidatorsOf reads a response's validators.
func ValidatorsOf(h http.Header) Validators {
	return Validators{ETag: First(h, "Etag"), LastModified: First(h, "Last-Modified")}
}

// NotModified reports whether the request shows that the client has this
// version (RFC 9110, section 13.2.2).
func (v Validators) NotModified(request http.Header) bool {
	if lines := request["If-None-Match"]; len(lines) > 0 {
		for tag := range Members(lines) {
			if tag == "*" || v.ETag != "" && strings.TrimPrefix(tag, "W/") == strings.TrimPrefix(v.ETag, "W/") {
				return true
			}
		}
		return false
	}
	lines := request["If-Modified-Since"]
	if len(lines) == 0 || v.LastModified == "" {
		return false
	}
	if len(lines) == 1 && lines[0] == v.LastModified {
		return true
	}
	since, ok := dateField(lines)
	modified, known := ParseDate(v.LastModified)
	return ok && known && !modified.After(since)
}

// RangeApplies reports whether the request's If-Range, if any, names this version.
func (v Validators) RangeApplies(request http.Header) bool {
	condition := textproto.TrimString(First(request, "If-Range"))
	if condition == "" || condition[0] == '"' && condition == v.ETag {
		return true
	}
	date, ok := ParseDate(condition)
	modified, known := ParseDate(v.LastModified)
	return ok && known && date.Equal(modified)
}

// maxOffset is beyond any body, and small enough for parseDigits not to overflow.
const maxOffset = 1 << 59

// Range resolves a Range field against a body's size to body[start:end]. The
// status is 206, 416, or 200 for a field that is malformed or lists several
// ranges, which a server may ignore.
func Range(lines []string, size int64) (start, end int64, status int) {
	if len(lines) != 1 || size == 0 {
		return 0, size, http.StatusOK
	}
	unit, spec, _ := strings.Cut(lines[0], "=")
	from, to, dash := strings.Cut(spec, "-")
	from, to = textproto.TrimString(from), textproto.TrimString(to)
	first, hasFirst := parseDigits(from, maxOffset)
	last, hasLast := parseDigits(to, maxOffset)
	switch {
	case !dash || !strings.EqualFold(textproto.TrimString(unit), "bytes"):
		return 0, size, http.StatusOK
	case from == "" && hasLast:
		start, end = max(0, size-last), size
	case hasFirst && to == "":
		start, end = first, size
	case hasFirst && hasLast && first <= last:
		start, end = first, min(last+1, size)
	default:
		return 0, size, http.StatusOK
	}
	if start >= size {
		return 0, 0, http.StatusRequestedRangeNotSatisfiable
	}
	return start, end, http.StatusPartialContent
}

// CompleteLength returns the size of the whole body that a 206 was cut from.
func CompleteLength(h http.Header) (int64, bool) {
	_, size, _ := strings.Cut(First(h, "Content-Range"), "/")
	return parseDigits(textproto.TrimString(size), maxOffset)
}

// ContentLength returns the length that a response declares.
func ContentLength(h http.Header) (int64, bool) {
	return parseDigits(textproto.TrimString(First(h, "Content-Length")), maxOffset)
}
