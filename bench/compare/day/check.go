package day

import (
	"bytes"
	"slices"
	"strconv"
	"sync"
	"time"
)

type verdict int

const (
	right verdict = iota
	// outdated shows a row from before a write that had returned when the request was sent.
	outdated
	// foreign is not the page that was asked for, in any version: another's, or a damaged one.
	foreign
)

// history holds the writes that have returned to their clients.
type history struct {
	catalogue *catalogue
	mu        sync.RWMutex
	writes    map[row][]returnedWrite
}

type returnedWrite struct {
	version int
	at      time.Duration
}

func newHistory(c *catalogue) *history {
	return &history{catalogue: c, writes: map[row][]returnedWrite{}}
}

func (h *history) returned(r row, version int, at time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.writes[r] = append(h.writes[r], returnedWrite{version, at})
}

// check renders the page anew from the versions that the body states, and compares every byte.
func (h *history) check(asked row, sent time.Duration, body []byte) verdict {
	h.mu.RLock()
	defer h.mu.RUnlock()
	result, rest := right, body
	next := func(r row) record {
		_, rest, _ = bytes.Cut(rest, []byte(mark))
		digits, _, _ := bytes.Cut(rest, []byte(`"`))
		version, _ := strconv.Atoi(string(digits)) // the comparison finds a bad number
		if slices.ContainsFunc(h.writes[r], func(w returnedWrite) bool { return w.version > version && w.at < sent }) {
			result = outdated
		}
		return h.catalogue.record(r, version)
	}
	head := next(asked)
	var tiles []byte
	for _, r := range head.Shows {
		tiles = appendTile(tiles, next(r))
	}
	if !bytes.Equal(body, h.catalogue.render(head, tiles)) {
		return foreign
	}
	return result
}
