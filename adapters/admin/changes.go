package admin

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/corral/corral/internal/purge"
	"github.com/corral/corral/middleware"
)

// receiptTimeout bounds each purge of a change that has a receipt, whose reader is a person.
const receiptTimeout = 4 * time.Second

var done = map[string]bool{"ok": true}

// receipt says how far a change got.
type receipt struct {
	OK    bool   `json:"ok"`
	Error string `json:"error,omitempty"`
	// Instance is the ID of the one that made it. If Queued is set, that keeps it until Redis is back.
	Instance string `json:"instance"`
	Queued   bool   `json:"queued"`
	// Confirmed and Silent hold the IDs of the instances that did and did not confirm.
	Confirmed []string `json:"confirmed"`
	Silent    []string `json:"silent"`
}

// step is a method of the cache, with its tags or paths.
type step struct {
	purge func(context.Context, ...string) error
	names []string
}

// change takes all its steps, because a purge that fails still counts here and
// is delivered later. Paths must go first, so that a bad one is refused before anything has changed.
func (h *handler) change(r *http.Request, steps ...step) (any, error) {
	var got purge.Receipt
	var failure error
	wanted := r.URL.Query().Has("receipt")
	for _, s := range steps {
		ctx, cancel := purge.WithReceipt(r.Context(), &got), func() {}
		if wanted {
			ctx, cancel = context.WithTimeout(ctx, receiptTimeout)
		}
		err := s.purge(ctx, s.names...)
		cancel()
		switch {
		case errors.Is(err, middleware.ErrBadPath):
			return nil, badInput(err.Error())
		case errors.Is(err, middleware.ErrClosed):
			return nil, err
		}
		failure = cmp.Or(err, failure)
	}
	switch {
	case wanted:
		return h.receiptOf(got, failure), failure
	case failure != nil:
		return nil, failure
	}
	return done, nil
}

func (h *handler) receiptOf(got purge.Receipt, failure error) receipt {
	answer := receipt{OK: failure == nil, Error: textOf(failure), Instance: h.id, Queued: got.Postponed, Confirmed: []string{}, Silent: []string{}}
	for _, id := range slices.Sorted(maps.Keys(got.Confirmed)) {
		if got.Confirmed[id] {
			answer.Confirmed = append(answer.Confirmed, id)
		} else {
			answer.Silent = append(answer.Silent, id)
		}
	}
	return answer
}

func (h *handler) purge(r *http.Request) (any, error) { return h.purgeBy(r, h.cache.PurgePath) }

func (h *handler) purgePrefix(r *http.Request) (any, error) { return h.purgeBy(r, h.cache.PurgePrefix) }

func (h *handler) purgeBy(r *http.Request, purgePaths func(context.Context, ...string) error) (any, error) {
	s, err := readSelection(r)
	switch {
	case err != nil:
		return nil, err
	case s.size() == 0:
		return nil, badInput(`nothing to purge; send {"tags": ["a"]}, {"paths": ["/a"]} or both`)
	}
	return h.change(r, step{purgePaths, s.Paths}, step{h.cache.Purge, s.Tags})
}

func (h *handler) expire(r *http.Request) (any, error) {
	s, err := readSelection(r)
	switch {
	case err != nil:
		return nil, err
	case len(s.Paths) > 0:
		return nil, badInput("only tags can be expired; purge the paths instead")
	case len(s.Tags) == 0:
		return nil, badInput(`nothing to expire; send {"tags": ["a"]}`)
	}
	return h.change(r, step{h.cache.Expire, s.Tags})
}

func (h *handler) purgeAll(r *http.Request) (any, error) {
	s, err := readSelection(r)
	switch {
	case err != nil:
		return nil, err
	case s.size() > 0:
		return nil, badInput("purge-all takes no tags or paths; send those to purge")
	}
	return h.change(r, step{purge: func(ctx context.Context, _ ...string) error { return h.cache.PurgeAll(ctx) }})
}
