package rig

import (
	"fmt"
	"strings"
	"sync"
	"time"
)

// History is a database of counters that knows which bodies a cache may give.
type History struct {
	grace time.Duration
	keys  []keyHistory
}

type keyHistory struct {
	mu     sync.Mutex
	value  int
	purges []purged
}

// purged says that reads which begin after from must see at least value.
type purged struct {
	value int
	from  time.Time
}

// NewHistory returns a history of some keys. An instance may be cut off, and so
// go on giving an old value, for grace after a purge was called.
func NewHistory(keys int, grace time.Duration) *History {
	return &History{grace, make([]keyHistory, keys)}
}

func body(key, value int) string {
	return fmt.Sprintf("%d %d ", key, value) + strings.Repeat(fmt.Sprintf("%04d", (key+value)%10000), 1<<(key%11))
}

// Body returns a key's present body, whose size depends on the key.
func (h *History) Body(key int) string {
	k := &h.keys[key]
	k.mu.Lock()
	defer k.mu.Unlock()
	return body(key, k.value)
}

// Write changes a key's value and then calls purge. A purge that fails promises nothing.
func (h *History) Write(key int, purge func() error) {
	k := &h.keys[key]
	k.mu.Lock()
	k.value++
	p := purged{k.value, time.Now().Add(h.grace)}
	k.mu.Unlock()
	if purge() != nil {
		return
	}
	if now := time.Now(); now.After(p.from) {
		p.from = now
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.purges = append(k.purges[max(0, len(k.purges)-500):], p) // later purges are stricter than those dropped
}

// Check returns what is wrong with a body that a read which began then was given.
func (h *History) Check(key int, began time.Time, got string) error {
	var value int
	if _, err := fmt.Sscanf(got, "%d %d", new(int), &value); err != nil || got != body(key, value) {
		return fmt.Errorf("key %d has a wrong body: %.60q", key, got)
	}
	k := &h.keys[key]
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, p := range k.purges {
		if value < p.value && began.After(p.from) {
			return fmt.Errorf("key %d is %d, %v after the purge of %d took hold", key, value, began.Sub(p.from), p.value)
		}
	}
	return nil
}
