package verify

import (
	"fmt"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"
)

// Client is what may tell one request for a key from another: a list of traits,
// each a name and a digest. It is stored with a copy.
type Client []string

// Trait returns the trait of a header, or of one part of it such as a cookie. Its
// digests have 16 bits, which shows a difference and is too little to confirm a guess at a secret.
func Trait(name, part, value string) string {
	return fmt.Sprintf("%s;%x=%x", name, uint16(xxh3.HashString(part)), uint16(xxh3.HashString(value)))
}

// differing returns the traits, without their digests, in which two clients differ.
func differing(a, b Client) (traits []string) {
	for _, trait := range slices.Concat(a, b) {
		if !slices.Contains(a, trait) || !slices.Contains(b, trait) {
			name, _, _ := strings.Cut(trait, "=")
			traits = append(traits, name)
		}
	}
	slices.Sort(traits)
	return slices.Compact(traits)
}

// headersOf returns the names of the headers that sorted traits come from.
func headersOf(traits []string) (names []string) {
	for _, trait := range traits {
		name, _, _ := strings.Cut(trait, ";")
		names = append(names, name)
	}
	return slices.Compact(names)
}
