package rules

import (
	"encoding/base64"
	"maps"
	"net/http"
	"strings"

	"github.com/zeebo/xxh3"
)

// madePrefix begins each ETag that corral makes, so that it knows them again.
const madePrefix = `"crl-`

// makeETag derives a validator from a body, so that all instances agree on it.
func makeETag(body []byte) string {
	sum := xxh3.Hash128(body).Bytes()
	return madePrefix + base64.RawURLEncoding.EncodeToString(sum[:]) + `"`
}

func isMade(tag string) bool { return strings.HasPrefix(strings.TrimPrefix(tag, "W/"), madePrefix) }

// codedETag returns the tag of a compressed form.
func codedETag(tag string, c Coding) string {
	if c == Identity || tag == "" {
		return tag
	}
	if open, quoted := strings.CutSuffix(tag, `"`); quoted {
		return open + "-" + c.String() + `"`
	}
	return tag + "-" + c.String()
}

// plainETag undoes codedETag.
func plainETag(tag string) string {
	open := strings.TrimSuffix(tag, `"`)
	for _, c := range [...]Coding{Gzip, Zstd} {
		if plain, coded := strings.CutSuffix(open, "-"+c.String()); coded {
			return plain + tag[len(open):]
		}
	}
	return tag
}

// matchesMadeTag reports whether the request's only precondition is one that the handler cannot judge.
func (q *Request) matchesMadeTag() bool {
	for tag := range Members(q.Header["If-Match"]) {
		if !isMade(tag) {
			return false
		}
	}
	return q.IsRead() && len(q.Header["If-Unmodified-Since"]) == 0
}

// WithHandlersTags returns r with an If-Match that the handler would have got
// without corral. compresses is set if corral has been giving out tags of compressed forms.
func WithHandlersTags(r *http.Request, compresses bool) *http.Request {
	var tags []string
	changed := false
	for tag := range Members(r.Header["If-Match"]) {
		own := tag
		if compresses {
			own = plainETag(tag)
		}
		if !isMade(tag) {
			tags = append(tags, own)
		}
		changed = changed || own != tag || isMade(tag)
	}
	if !changed {
		return r
	}
	copied := *r
	copied.Header = maps.Clone(r.Header)
	delete(copied.Header, "If-Match")
	delete(copied.Header, "Range") // nothing shows that the part would fit what the client has
	if tags != nil {
		copied.Header["If-Match"] = []string{strings.Join(tags, ", ")}
	}
	return &copied
}
