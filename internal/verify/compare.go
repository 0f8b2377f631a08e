// Package verify compares a stored copy with a new run's result, and says what
// the evidence makes of a difference. It knows no request and no engine.
package verify

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/corral/corral/internal/entry"
)

// Difference is how a run's answer differs from a copy. The zero value is none.
type Difference struct {
	// Where is the first place, and holds none of the content.
	Where string
	// Was and Now are digests of the part that differs, in the copy and in the answer.
	Was, Now uint64
}

// Found reports whether there is a difference.
func (d Difference) Found() bool { return d.Where != "" }

// Between describes a difference in some bytes.
func Between(where string, was, now []byte) Difference {
	return Difference{where, xxh3.Hash(was), xxh3.Hash(now)}
}

// Statuses compares two statuses.
func Statuses(was, now int) Difference {
	if was == now {
		return Difference{}
	}
	return Difference{fmt.Sprintf("status: %d, now %d", was, now), uint64(was), uint64(now)}
}

// Responses compares the status, then the body, and then the header, so that a
// field which always changes cannot hide the rest.
func Responses(was, now *entry.Entry) Difference {
	if d := Statuses(was.Status, now.Status); d.Found() {
		return d
	}
	if a, b := was.Bodies[0], now.Bodies[0]; !bytes.Equal(a, b) {
		same := 0
		for same < min(len(a), len(b)) && a[same] == b[same] {
			same++
		}
		return Between(fmt.Sprintf("body, line %d, byte %d", 1+bytes.Count(a[:same], []byte("\n")), 1+same), a, b)
	}
	for _, f := range slices.Concat(was.Fields, now.Fields) {
		if a, b := valuesOf(was, f.Name), valuesOf(now, f.Name); !tellsTime(f.Name) && !bytes.Equal(a, b) {
			return Between("header "+f.Name, a, b)
		}
	}
	return Difference{}
}

func valuesOf(e *entry.Entry, name string) (values []byte) {
	for _, f := range e.Fields {
		if f.Name == name {
			for _, value := range f.Values {
				values = entry.AppendText(values, value)
			}
		}
	}
	return values
}

// tellsTime reports whether a field is about a response's age, which a copy does not share with a new run.
func tellsTime(name string) bool {
	return strings.HasSuffix(name, "Cache-Control") ||
		slices.Contains([]string{"Date", "Expires", "Last-Modified", "Etag", "Surrogate-Control", "Cache-Status"}, name)
}
