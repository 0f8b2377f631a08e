package middleware

import (
	"time"

	"github.com/corral/corral/internal/stats"
)

// Outcome says how a request was answered.
type Outcome uint8

// The outcomes. Each request has exactly one.
const (
	// Miss means that the handler ran for the request.
	Miss Outcome = iota
	// Hit means that a fresh stored response answered it.
	Hit
	// Stale means that an expired response answered it.
	Stale
	// Shared means that it waited for another request's run, and got its result.
	Shared
	// Bypass means that it went to the handler and did not use the cache.
	Bypass
	// Refused means that corral itself answered it with a 503 or a 504.
	Refused
	outcomes
)

// String returns the outcome's name in lower case.
func (o Outcome) String() string {
	if o >= outcomes {
		return "unknown"
	}
	return [outcomes]string{"miss", "hit", "stale", "shared", "bypass", "refused"}[o]
}

// MarshalText returns the outcome's name.
func (o Outcome) MarshalText() ([]byte, error) { return []byte(o.String()), nil }

// Reason says why a request had its outcome. It is the detail parameter of
// Cache-Status, such as "memory", "set-cookie" or "credentials". There are about
// fifty, which docs/operations.md lists.
type Reason string

// EventKind says what an [Event] reports.
type EventKind uint8

// The kinds of event.
const (
	// RequestEvent follows each request's answer, on the request's goroutine.
	RequestEvent EventKind = iota
	// RefreshEvent follows each refresh that ran the handler. Its context has
	// the values of the request that started it, which may have ended.
	RefreshEvent
	// PurgeEvent follows each purge, be it called for or made by a write.
	PurgeEvent
	// RedisErrorEvent follows each Redis call that failed.
	RedisErrorEvent
	// MismatchEvent follows each copy that Shadow or Verify has found to differ from its run.
	MismatchEvent
)

// Event is what [Options.Observe] is told. Only Purged and Mismatch hold
// paths, tags or header names, which do not belong in labels.
type Event struct {
	Kind EventKind

	// Route is the policy's name, or else the router's pattern, or else "other".
	Route   string
	Outcome Outcome
	Reason  Reason
	// Status is the response's, or 0 if that was left to the server or to outer middleware.
	Status int
	// Stored is set if the handler's response was kept, and Failed if its run failed.
	Stored, Failed bool
	// Fill is how long the handler ran, and Wait how long the request waited for
	// another's run or for MaxFills. They are zero if it did not. Fill is also
	// zero for a bypass that corral did not have to watch.
	Fill, Wait time.Duration

	// Start is when a refresh or a purge began.
	Start time.Time
	// Background is set for a refresh that no request waited for.
	Background bool
	// Err is the error of a purge or of a Redis call.
	Err error
	// Purged is set for a PurgeEvent, and Mismatch for a MismatchEvent.
	Purged   *Purged
	Mismatch *Mismatch
}

func eventOf(e stats.Event) Event {
	return Event{
		Kind: EventKind(e.Kind), Route: e.Route, Outcome: Outcome(e.Outcome), Reason: Reason(e.Why.String()), Status: e.Status,
		Stored: e.Stored, Failed: e.Failed, Fill: e.Fill, Wait: e.Wait, Start: e.Start, Background: e.Background, Err: e.Err,
		Purged: (*Purged)(e.Purged), Mismatch: (*Mismatch)(e.Mismatch),
	}
}
