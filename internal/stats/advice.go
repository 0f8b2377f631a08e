package stats

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
)

// Clients choose header names, so each kind of advice has its own bounds.
const (
	maxAdvice    = 32
	maxNameBytes = 256
)

// Cause is something that keeps a route from being cached as well as it could be.
type Cause uint8

// The causes.
const (
	ContextValue Cause = iota
	GinKey
	Header
	Cookie
	// BoundValue and Rewrapped each force refreshes into the foreground.
	BoundValue
	Rewrapped
	// LoaderValue and BoundLoader are ContextValue and BoundValue for a group of values.
	LoaderValue
	BoundLoader
	causes
)

const (
	shareValue = "if it is the same for every client and outlives the request, add to middleware.Options: SharedValues: []any{%q}; " +
		"if not, set Policy.Partition or Policy.Public"
	foreground = "foreground-refresh"
)

var advice = [causes]struct{ kind, message, mend string }{
	ContextValue: {"context-value", "the handler reads a context value, so its response is not shared", shareValue},
	GinKey:       {"gin-key", "a gin key is set before the cache, so the response is not shared", shareValue},
	Header: {"header", "an unknown request header is part of the key",
		"if no answer depends on it, add to middleware.Options: IgnoreHeaders: []string{%q}; if one does, name it in Policy.Vary"},
	Cookie: {"cookie", "outer middleware sets a cookie, so the response is not shared",
		"if no answer depends on it, add to middleware.Policy: IgnoreCookies: []string{%q}"},
	BoundValue: {foreground, "a request waits for each refresh, because the handler uses a value that may end with it",
		"if %q outlives the request, add to middleware.Policy: BackgroundRefresh: true; if not, ForegroundRefresh: true"},
	LoaderValue: {"context-value", "the loader reads a context value, so its result is not shared",
		"if it is the same for every caller and outlives it, add to middleware.Options: SharedValues: []any{%q}; " +
			"if not, put it in the key and set values.Policy.Public"},
	BoundLoader: {foreground, "a caller waits for each refresh, because the loader uses a value that may end with it",
		"if it outlives the caller, add to middleware.Options: SharedValues: []any{%q}"},
	Rewrapped: {foreground, "a request waits for each refresh, because the handler is wrapped anew for each request",
		"wrap the %s once, at set-up; or add to middleware.Policy: ForegroundRefresh: true"},
}

// Advice names a cause and its mend. Its fields are those of middleware.Advice.
type Advice struct{ Kind, Name, Mend string }

type advisor struct {
	mu    sync.RWMutex
	given [causes]map[string]Advice
}

// Advise logs a cause and its mend, the first time that the route has it.
func (t *Tally) Advise(log *slog.Logger, cause Cause, name string) {
	name = name[:min(len(name), maxNameBytes)]
	t.mu.RLock()
	_, known := t.given[cause][name]
	known = known || len(t.given[cause]) == maxAdvice
	t.mu.RUnlock()
	if known {
		return
	}
	a := Advice{advice[cause].kind, strings.ToValidUTF8(name, "?"), fmt.Sprintf(advice[cause].mend, name)}
	if t.add(cause, name, a) {
		log.Warn("corral: "+advice[cause].message, "route", t.Name, "name", a.Name, "mend", a.Mend)
	}
}

func (a *advisor) add(cause Cause, name string, given Advice) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if _, known := a.given[cause][name]; known || len(a.given[cause]) == maxAdvice {
		return false
	}
	if a.given[cause] == nil {
		a.given[cause] = map[string]Advice{}
	}
	a.given[cause][name] = given
	return true
}

// Advice returns what has been advised, sorted by kind and name.
func (a *advisor) Advice() (all []Advice) {
	a.mu.RLock()
	defer a.mu.RUnlock()
	for _, given := range a.given {
		all = slices.AppendSeq(all, maps.Values(given))
	}
	slices.SortFunc(all, func(a, b Advice) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name)) })
	return all
}
