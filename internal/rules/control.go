package rules

import (
	"net/http"
	"net/textproto"
	"strings"
	"time"

	"github.com/dunglas/httpsfv"
)

// Seconds is a directive's duration, if the directive was given.
type Seconds struct {
	Set   bool
	Value time.Duration
}

// Or returns the directive's duration, or fallback if it was not given.
func (s Seconds) Or(fallback time.Duration) time.Duration {
	if s.Set {
		return s.Value
	}
	return fallback
}

// Control holds the cache directives of a request or of a response.
type Control struct {
	MaxAge, SMaxAge, StaleWhileRevalidate, StaleIfError, MinFresh, MaxStale Seconds

	Public, Private, NoStore, NoCache, MustRevalidate, MustUnderstand, NoTransform, OnlyIfCached bool
}

// directive returns the place of the named directive: a flag, a duration or neither.
func (c *Control) directive(name string) (*bool, *Seconds) {
	switch name {
	case "public":
		return &c.Public, nil
	case "private":
		return &c.Private, nil
	case "no-store":
		return &c.NoStore, nil
	case "no-cache":
		return &c.NoCache, nil
	case "must-revalidate", "proxy-revalidate":
		return &c.MustRevalidate, nil
	case "must-understand":
		return &c.MustUnderstand, nil
	case "no-transform":
		return &c.NoTransform, nil
	case "only-if-cached":
		return &c.OnlyIfCached, nil
	case "max-age":
		return nil, &c.MaxAge
	case "s-maxage":
		return nil, &c.SMaxAge
	case "stale-while-revalidate":
		return nil, &c.StaleWhileRevalidate
	case "stale-if-error":
		return nil, &c.StaleIfError
	case "min-fresh":
		return nil, &c.MinFresh
	case "max-stale":
		return nil, &c.MaxStale
	}
	return nil, nil
}

// ParseControl reads Cache-Control. A malformed duration is zero, and of
// repeated ones the shortest counts, so that doubt means stale.
func ParseControl(lines []string) (c Control) {
	for member := range Members(lines) {
		// "private; max-age=60" is a common slip, and must still be private.
		for member != "" {
			var directive string
			directive, member = cutUnquoted(member, ';')
			c.add(directive)
		}
	}
	return c
}

func (c *Control) add(directive string) {
	name, argument, hasArgument := strings.Cut(directive, "=")
	flag, seconds := c.directive(strings.ToLower(textproto.TrimString(name)))
	switch {
	case flag != nil:
		*flag = true
	case seconds == &c.MaxStale && !hasArgument:
		*seconds = Seconds{Set: true, Value: MaxDuration}
	case seconds != nil:
		value, _ := parseSeconds(unquote(argument))
		*seconds = Seconds{Set: true, Value: min(value, seconds.Or(value))}
	}
}

func unquote(s string) string {
	if len(s) >= 2 && s[0] == '"' && s[len(s)-1] == '"' {
		return s[1 : len(s)-1]
	}
	return s
}

// RequestControl reads a request's Cache-Control, or else its Pragma.
func RequestControl(h http.Header) Control {
	if lines := h["Cache-Control"]; len(lines) > 0 {
		return ParseControl(lines)
	}
	return Control{NoCache: ParseControl(h["Pragma"]).NoCache}
}

// parseTargeted reads a targeted field (RFC 9213). One that is empty or not a
// valid dictionary is ignored whole.
func parseTargeted(lines []string) (c Control, ok bool) {
	if len(lines) == 0 {
		return c, false
	}
	// Directives have no case elsewhere, and an ignored "No-Store" would leak.
	dictionary, err := httpsfv.UnmarshalDictionary([]string{strings.ToLower(strings.Join(lines, ","))})
	if err != nil {
		return c, false
	}
	for _, name := range dictionary.Names() {
		member, _ := dictionary.Get(name)
		item, _ := member.(httpsfv.Item)
		flag, seconds := c.directive(name)
		if flag != nil {
			*flag = item.Value != false
		} else if seconds != nil {
			n, isInteger := item.Value.(int64)
			if !isInteger {
				return Control{}, false
			}
			*seconds = Seconds{Set: true, Value: time.Duration(min(max(n, 0), int64(MaxDuration/time.Second))) * time.Second}
		}
	}
	return c, len(dictionary.Names()) > 0
}

// responseControl returns the directives and the Expires field that govern a
// response. The first usable targeted field replaces both.
func responseControl(h http.Header, targeted []string) (c Control, expires []string, isTargeted bool) {
	for _, name := range targeted {
		if c, ok := parseTargeted(h[name]); ok {
			return c, nil, true
		}
	}
	return ParseControl(h["Cache-Control"]), h["Expires"], false
}

// isPublic reports whether the directives let requests with credentials share a response.
func (c *Control) isPublic() bool { return c.Public || c.SMaxAge.Set }
