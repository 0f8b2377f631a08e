package rules

import (
	"net/http"
	"net/textproto"
	"strings"
	"time"
)

// MaxDuration caps every lifetime and age (RFC 9111, section 1.2.2).
const MaxDuration = (1 << 31) * time.Second

// ParseDate reads an HTTP-date in any of its three forms and in any letter
// case. Unlike http.ParseTime it refuses other zones and loose padding.
func ParseDate(s string) (time.Time, bool) {
	s = strings.ToUpper(textproto.TrimString(s))
	for _, layout := range [...]string{http.TimeFormat, "Monday, 02-Jan-06 15:04:05 GMT", time.ANSIC} {
		t, err := time.Parse(layout, s)
		// time.Parse lets a one-digit hour and extra spaces through; the length shows both.
		if err == nil && len(t.AppendFormat(make([]byte, 0, 40), layout)) == len(s) {
			return t, true
		}
	}
	return time.Time{}, false
}

// dateField reads a field that holds one date. Lines that disagree hold none.
func dateField(lines []string) (t time.Time, ok bool) {
	for i, line := range lines {
		next, ok := ParseDate(line)
		if !ok || i > 0 && !next.Equal(t) {
			return time.Time{}, false
		}
		t = next
	}
	return t, len(lines) > 0
}

// parseDigits reads a decimal number that saturates at limit.
func parseDigits(s string, limit int64) (n int64, ok bool) {
	for _, c := range []byte(s) {
		if c < '0' || c > '9' {
			return 0, false
		}
		n = min(n*10+int64(c-'0'), limit)
	}
	return n, s != ""
}

func parseSeconds(s string) (time.Duration, bool) {
	n, ok := parseDigits(s, int64(MaxDuration/time.Second))
	return time.Duration(n) * time.Second, ok
}

// parseAge reads the first member of Age. A malformed one is ignored.
func parseAge(lines []string) (time.Duration, bool) {
	for member := range Members(lines) {
		return parseSeconds(member)
	}
	return 0, false
}
