package rules

import (
	"net/textproto"
	"strings"

	"github.com/zeebo/xxh3"
)

// acceptDigest names an Accept field. It is never 0.
func acceptDigest(lines []string) (digest uint64) {
	for _, line := range lines {
		digest = digest*31 + xxh3.HashString(line)
	}
	return digest | 1
}

// mediaType returns a Content-Type without its parameters.
func mediaType(contentType string) string {
	name, _, _ := strings.Cut(contentType, ";")
	return textproto.TrimString(name)
}

// rank says whether an Accept field's first choice is a media type, and whether it accepts it at all.
func rank(lines []string, offered string) (preferred, accepted bool) {
	best := 0
	for member := range Members(lines) {
		name, weight, qualified := parseMediaRange(member)
		covers := coversType(name, offered)
		if covers && weight == 0 {
			return false, false
		}
		if weight > best {
			// A parameter such as a version may ask for another form of the same type.
			best, preferred = weight, covers && !qualified
		}
		accepted = accepted || covers
	}
	return preferred || best == 0, accepted || best == 0
}

func parseMediaRange(member string) (name string, weight int, qualified bool) {
	name, rest := cutUnquoted(member, ';')
	for weight = 1000; rest != ""; {
		var parameter string
		parameter, rest = cutUnquoted(rest, ';')
		key, _, _ := strings.Cut(parameter, "=")
		if key = textproto.TrimString(key); strings.EqualFold(key, "q") {
			weight = quality(parameter)
		} else if !strings.EqualFold(key, "charset") {
			qualified = true
		}
	}
	return name, weight, qualified
}

func coversType(mediaRange, offered string) bool {
	prefix, wild := strings.CutSuffix(mediaRange, "*")
	if wild {
		return prefix == "*/" || len(offered) >= len(prefix) && strings.EqualFold(offered[:len(prefix)], prefix)
	}
	return strings.EqualFold(mediaRange, offered)
}
