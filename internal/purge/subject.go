package purge

import (
	"strings"

	"github.com/zeebo/xxh3"
)

// Subject is a hash of what a purge names: a tag, a path, a prefix, a key or everything.
// A collision can only purge too much. The lowest bit marks a soft purge.
type Subject = uint64

const (
	// Everything is a subject of every entry.
	Everything Subject = 0
	soft       Subject = 1
	// Finer goes with prefixes, which the first release does not know. Its record
	// ends in an Everything that only that release heeds, whenever it reads the log.
	Finer Subject = 2
)

// These tell a prefix's and a key's hash from a tag's.
const (
	prefixMask = 0x5555555555555555
	keyMask    = 0xaaaaaaaaaaaaaaaa
)

// maxDepth is how many of a path's segments count as prefixes. A longer prefix purges as its beginning does.
const maxDepth = 16

// Tag returns the subject of a tag.
func Tag(tag string) Subject { return xxh3.HashString(tag) &^ soft }

// Path returns the subject of a decoded URL path.
func Path(path string) Subject { return ^xxh3.HashString(path) &^ soft }

// Key returns the subject of the one entry under a whole key.
func Key(key string) Subject { return (xxh3.HashString(key) ^ keyMask) &^ soft }

// Prefix returns the subject of a decoded path and of all beneath it. The path must begin with a slash.
func Prefix(path string) Subject {
	all := AppendPrefixes(nil, path)
	return all[len(all)-1]
}

// AppendPrefixes appends the subject of each prefix that a path is beneath, from the root to itself.
func AppendPrefixes(subjects []Subject, path string) []Subject {
	if path == "" {
		return subjects
	}
	path = strings.TrimRight(path, "/")
	for end, depth := 0, 0; end <= len(path) && depth <= maxDepth; end++ {
		if end == len(path) || path[end] == '/' {
			subjects, depth = append(subjects, (xxh3.HashString(path[:end])^prefixMask)&^soft), depth+1
		}
	}
	return subjects
}

// Soft returns the subject that makes entries stale, where s makes them void.
func Soft(s Subject) Subject { return s | soft }
