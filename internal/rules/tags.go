package rules

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"
)

// Unlisted is the tag of a response whose head may not list all its tags. Each purge of a CDN must name it.
const Unlisted = "corral-unlisted"

const (
	// maxTagLine leaves room in the 4 KiB that some proxies allow a whole head.
	maxTagLine = 3 << 10
	maxTagWord = 128
)

// TagWord returns a tag as a header holds it. A word is its own word, so it can be
// read back, and two tags with one word can only purge too much.
func TagWord(tag string) string {
	var word strings.Builder
	for _, c := range []byte(tag) {
		if c <= ' ' || c == ',' || c > '~' {
			fmt.Fprintf(&word, "%%%02X", c)
		} else {
			word.WriteByte(c)
		}
	}
	if tag == "" || word.Len() > maxTagWord {
		return fmt.Sprintf("%%%016x", xxh3.HashString(tag))
	}
	return word.String()
}

// separator is a space for Surrogate-Key and xkey, and a comma for Cache-Tag and its kin.
func separator(name string) string {
	if strings.HasSuffix(strings.ToLower(name), "key") {
		return " "
	}
	return ","
}

func words(name string, lines []string) []string {
	ends := " \t" + separator(name)
	return strings.FieldsFunc(strings.Join(lines, " "), func(c rune) bool { return strings.ContainsRune(ends, c) })
}

// HeaderTags returns the words of the named fields, which it respells if h has them in another case.
func HeaderTags(h http.Header, names []string) (tags []string) {
	for _, name := range names {
		for spelt, lines := range h {
			if spelt != name && strings.EqualFold(spelt, name) {
				h[name] = slices.Concat(h[name], lines)
				delete(h, spelt)
			}
		}
		tags = append(tags, words(name, h[name])...)
	}
	return tags
}

// AddTags adds to each named field the tags that it lacks, as far as they fit.
// The lines of outer stay apart, because they are one request's and are not stored.
func AddTags(h, outer http.Header, names, tags []string) {
	for _, name := range names {
		kept, own := []string(nil), h[name]
		if n := len(outer[name]); n <= len(own) && slices.Equal(own[:n], outer[name]) {
			kept, own = own[:n], own[n:]
		}
		listed, size := map[string]bool{}, len(strings.Join(h[name], " "))
		for _, word := range words(name, h[name]) {
			listed[word] = true
		}
		own = slices.DeleteFunc(slices.Clone(own), func(line string) bool { return line == "" })
		for _, tag := range tags {
			word := TagWord(tag)
			if !listed[word] && size+len(word) >= maxTagLine {
				word = Unlisted
			}
			if !listed[word] {
				own, listed[word], size = append(own, word), true, size+1+len(word)
			}
		}
		if len(own) > 0 {
			h[name] = append(slices.Clip(kept), strings.Join(own, separator(name)))
		}
	}
}
