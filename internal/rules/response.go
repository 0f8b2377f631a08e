package rules

import (
	"bytes"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/corral/corral/internal/entry"
	"github.com/corral/corral/internal/reason"
)

// Judge is Assess for the response to a request. It adds all else that a head can show.
func (q *Request) Judge(r Response) Verdict {
	v := Assess(r, &q.Policy.Defaults)
	if q.Policy.Headers.byLanguage && len(r.Header["Content-Language"]) > 0 && !q.keysOn("Accept-Language") {
		v.Vary = Union(v.Vary, []string{"Accept-Language"})
	}
	v.Refusal = q.refusal(r, &v)
	return v
}

func (q *Request) refusal(r Response, v *Verdict) reason.Code {
	length, _ := ContentLength(r.Header)
	switch {
	case r.Status == http.StatusRequestedRangeNotSatisfiable:
		return reason.Partial
	case v.Private != reason.None:
		return v.Private
	case r.Status == http.StatusSwitchingProtocols:
		return reason.Upgrade
	case r.Status == http.StatusPartialContent || r.Status == http.StatusNotModified:
		return reason.Partial
	case IsEventStream(First(r.Header, "Content-Type")):
		return reason.Stream
	case length > q.Policy.MaxBodyBytes && q.Method != http.MethodHead:
		return reason.TooLarge
	case len(r.Header["Trailer"]) > 0:
		return reason.Trailers
	case v.Keep == 0 && (v.NoReuse || !notFound(r.Status) && r.Status < http.StatusInternalServerError):
		return v.Unstored
	case isRedirect(r.Status) && !q.IsSpeltAsKeyed():
		return reason.Redirect
	}
	return reason.None
}

func isRedirect(status int) bool { return status/100 == 3 }

// IsOdd reports whether a response that was refused says something about its
// request only, as a 403 or a 406 does, and nothing about others for its key.
func IsOdd(status int, why reason.Code) bool {
	switch why {
	case reason.Status, reason.Redirect, reason.MemoryFull, reason.HandlerError: // the last is a makeshift for a failed value
		return true
	case reason.Partial:
		return false
	}
	return status/100 == 4 && !notFound(status) || isRedirect(status) && !ttlStatus(status)
}

// FailsLate reports whether a second status, after a response has begun with another, says that it failed.
func FailsLate(first, second int) bool {
	return second != first && second >= http.StatusMultipleChoices
}

// ErrorFollows reports whether http.Error has been at a header since its head was
// written. That shows even where a wrapper has swallowed the second status.
func ErrorFollows(head, header http.Header) bool {
	marked := func(h http.Header) bool {
		return First(h, "X-Content-Type-Options") == "nosniff" && First(h, "Content-Type") == "text/plain; charset=utf-8"
	}
	return marked(header) && !marked(head)
}

// nonces returns a telling part of each nonce in a head's security policies.
// That is its longest run of letters and digits, because templates escape the rest.
func nonces(h http.Header) (parts []string) {
	for _, line := range slices.Concat(h["Content-Security-Policy"], h["Content-Security-Policy-Report-Only"]) {
		for source := range strings.SplitSeq(line, "'") {
			const prefix = "nonce-"
			if len(source) <= len(prefix) || !strings.EqualFold(source[:len(prefix)], prefix) {
				continue
			}
			runs := strings.FieldsFunc(source[len(prefix):], func(c rune) bool { return !unicode.IsLetter(c) && !unicode.IsDigit(c) })
			parts = append(parts, slices.MaxFunc(append(runs, ""), func(a, b string) int { return len(a) - len(b) }))
		}
	}
	return parts
}

// HasNonce reports whether a head's security policy has a nonce.
func HasNonce(h http.Header) bool { return len(nonces(h)) > 0 }

// HoldsNonce reports whether a body has, or being encoded may have, a nonce of the head's security policy.
func HoldsNonce(h http.Header, body []byte, encoded bool) bool {
	return slices.ContainsFunc(nonces(h), func(part string) bool { return encoded || bytes.Contains(body, []byte(part)) })
}

// OuterVary returns the headers that outer middleware's Vary adds to a key, and whether it says "*".
func OuterVary(h http.Header) (names []string, all bool) {
	names, all = VaryOf(h)
	// An outer encoder varies its own output, not the handler's.
	return slices.DeleteFunc(names, func(name string) bool { return name == "Accept-Encoding" }), all
}

// Recording is what a handler has written.
type Recording struct {
	Status int
	// Outer is the header that outer middleware had made, and Head the handler's at its first byte.
	Outer, Head http.Header
	Body        []byte
}

// isMomentary reports whether a response field describes one request or one connection.
func isMomentary(name string) bool {
	return name == "Connection" || Patterns(momentaryFields).Match(http.CanonicalHeaderKey(name))
}

// Momentary returns the handler's fields that are for its own client, and for no other.
func (r Recording) Momentary() []entry.Field {
	for name := range r.Head {
		if isMomentary(name) { // few heads have any
			return slices.DeleteFunc(Changes(r.Outer, r.Head), func(f entry.Field) bool { return !isMomentary(f.Name) })
		}
	}
	return nil
}

// Describe returns the entry of a recording, without what belongs to one
// connection, to one moment or to corral.
func (q *Request) Describe(r Recording, v *Verdict) entry.Entry {
	e := entry.Entry{Status: r.Status, Vary: Union(q.Vary, v.Vary)}
	e.Bodies[Identity] = r.Body
	e.Fields = slices.DeleteFunc(Changes(r.Outer, r.Head), func(f entry.Field) bool {
		return f.Name == "Age" || f.Name == OwnControl || f.Name == "Content-Length" && len(r.Body) > 0 ||
			f.Name == "Date" && v.Targeted || HopByHop(r.Head, f.Name) || isMomentary(f.Name)
	})
	return e
}

// Entry is Describe for a response that may be shared, with its lifetimes, validator and forms.
// It is Transient unless it is to be stored.
func (q *Request) Entry(r Recording, v *Verdict, stored bool, now time.Time) entry.Entry {
	e := q.Describe(r, v)
	e.Age, e.Lifetime, e.StaleWhileRevalidate, e.StaleIfError, e.Keep = v.Age, v.Lifetime, v.StaleWhileRevalidate, v.StaleIfError, v.Keep
	e.Flags = entry.Public.If(v.Public) | entry.NoReuse.If(v.NoReuse) | entry.NoStale.If(v.NoStale) | entry.Transient.If(!stored)
	e.Terms = entry.Terms{Accept: acceptDigest(q.accept), Control: r.Head[OwnControl], Targeted: v.Targeted}
	set := func(name, value string) {
		e.Fields = append(e.Fields, entry.Field{Name: name, Values: []string{value}})
	}
	plain := !Encoded(r.Head)
	// net/http would guess the type from the bytes sent, which may be a range or compressed.
	if _, typed := r.Head["Content-Type"]; !typed && plain && len(r.Body) > 0 {
		set("Content-Type", http.DetectContentType(r.Body))
	}
	// Beside a new Date, Expires would lose downstream the time that Age counts too.
	if _, dated := r.Head["Date"]; !dated && len(r.Head["Expires"]) > 0 && !v.Targeted {
		set("Date", now.UTC().Format(http.TimeFormat))
	}
	if !stored || len(r.Body) == 0 {
		return e
	}
	if r.Status == http.StatusOK && len(r.Head["Etag"]) == 0 {
		e.ETag = makeETag(r.Body)
	}
	if q.Policy.Compress && plain && !v.NoTransform {
		e.Compress()
		if e.Compressed() && !slices.Contains(v.Vary, "Accept-Encoding") {
			e.Fields = append(e.Fields, compressedVary)
		}
	}
	return e
}

var compressedVary = entry.Field{Op: entry.Add, Name: "Vary", Values: []string{"Accept-Encoding"}}

// Renew returns the head that the old response would have now, given the head of
// the handler's 304 (RFC 9111, section 3.2).
func Renew(old *entry.Entry, outer, head http.Header) http.Header {
	merged := http.Header{}
	maps.Copy(merged, outer)
	fields := old.Fields
	if old.Compressed() && !slices.Contains(old.Vary, "Accept-Encoding") {
		fields = fields[:len(fields)-1] // compressedVary was not the handler's
	}
	Apply(merged, fields)
	delete(merged, "Date")
	if old.Terms.Control != nil {
		merged[OwnControl] = old.Terms.Control
	}
	for _, f := range Changes(outer, head) {
		if f.Op != entry.Delete && !slices.Contains([]string{"Content-Length", "Content-Encoding", "Content-Type"}, f.Name) {
			merged[f.Name] = head[f.Name]
		}
	}
	return merged
}

// LimitRenewal keeps a 304 from lengthening the lifetime of an entry without terms,
// which may have come from a control field that was not stored.
func LimitRenewal(renewed, old *entry.Entry) {
	if old.Terms.Accept == 0 && renewed.Lifetime > old.Lifetime {
		renewed.Lifetime, renewed.Terms.Accept = old.Lifetime, 0
	}
}

// Failure describes a failure of which its clients get only the status.
func Failure(status int) entry.Entry {
	e := entry.Entry{Kind: entry.Failure, Status: status}
	e.Fields = []entry.Field{
		{Name: "Cache-Control", Values: []string{"no-store"}},
		{Name: "Content-Type", Values: []string{"text/plain; charset=utf-8"}},
	}
	if status == http.StatusServiceUnavailable {
		e.Fields = append(e.Fields, entry.Field{Name: "Retry-After", Values: []string{"1"}})
	}
	e.Bodies[Identity] = []byte(http.StatusText(status) + "\n")
	return e
}

// BodyAllowed reports whether a response with the status can have a body.
func BodyAllowed(status int) bool {
	return status != http.StatusNoContent && status != http.StatusNotModified
}

// IsInterim reports whether another status is to follow.
func IsInterim(status int) bool {
	return status < http.StatusOK && status != http.StatusSwitchingProtocols
}
