package admin

import (
	"errors"
	"net/http"

	"github.com/corral/corral/middleware"
)

type statsAnswer struct {
	// Instance lets a reader behind a load balancer notice that another instance answered.
	Instance string `json:"instance"`
	middleware.Stats
}

type inspectAnswer struct {
	URL    string              `json:"url"`
	Stored []middleware.Stored `json:"stored"`
	// Warning says why the list may lack what Redis holds.
	Warning string `json:"warning,omitempty"`
}

var done = map[string]bool{"ok": true}

func (h *handler) stats(*http.Request) (any, error) {
	return statsAnswer{h.instance, h.cache.Stats()}, nil
}

func (h *handler) inspect(r *http.Request) (any, error) {
	probe, err := readProbe(r)
	if err != nil {
		return nil, err
	}
	stored, err := h.cache.Inspect(probe)
	if errors.Is(err, middleware.ErrClosed) {
		return nil, err
	}
	answer := inspectAnswer{URL: probe.URL.String(), Stored: stored}
	if err != nil {
		answer.Warning = err.Error()
	}
	return answer, nil
}

func (h *handler) purge(r *http.Request) (any, error) {
	s, err := readSelection(r)
	if err != nil {
		return nil, err
	}
	if s.size() == 0 {
		return nil, badInput(`nothing to purge; send {"tags": ["a"]}, {"paths": ["/a"]} or both`)
	}
	// Paths go first, so that a bad one is refused before anything has changed.
	pathErr := h.cache.PurgePath(r.Context(), s.Paths...)
	if errors.Is(pathErr, middleware.ErrBadPath) {
		return nil, badInput(pathErr.Error())
	}
	// A purge that fails still counts here and is delivered later, so the tags get their turn.
	if err := h.cache.Purge(r.Context(), s.Tags...); err != nil {
		return nil, err
	}
	return done, pathErr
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
	return done, h.cache.Expire(r.Context(), s.Tags...)
}

func (h *handler) purgeAll(r *http.Request) (any, error) {
	s, err := readSelection(r)
	switch {
	case err != nil:
		return nil, err
	case s.size() > 0:
		return nil, badInput("purge-all takes no tags or paths; send those to purge")
	}
	return done, h.cache.PurgeAll(r.Context())
}
