package middleware

import (
	"sync"
	"sync/atomic"
)

// maxRefreshes bounds an instance's refreshes. Past it, a later request starts one.
const maxRefreshes = 256

// refreshes holds this instance's refreshes, by key. They are not flights,
// because a request that can use the old copy must never wait for one.
type refreshes struct {
	mu      sync.Mutex
	running map[string]*claim
	closed  bool
	count   atomic.Int32
	all     sync.WaitGroup
}

// claim is the right to refresh one key.
type claim struct {
	from    *refreshes
	key     string
	settled chan struct{} // nil until a request waits for it
}

// begin returns nil if the key has a refresh already or there is no room.
func (r *refreshes) begin(key []byte) *claim {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed || r.running[string(key)] != nil || r.count.Load() == maxRefreshes {
		return nil
	}
	if r.running == nil {
		r.running = map[string]*claim{}
	}
	c := &claim{from: r, key: string(key)}
	r.running[c.key] = c
	r.all.Add(1)
	r.count.Add(1)
	return c
}

// settle frees the key, and lets its other requests go on. Only the first call counts.
func (c *claim) settle() {
	c.from.mu.Lock()
	defer c.from.mu.Unlock()
	if c.from.running[c.key] == c {
		if delete(c.from.running, c.key); c.settled != nil {
			close(c.settled)
		}
	}
}

// end frees the claim's room too, which a handler that ignores its timeout keeps.
func (c *claim) end() {
	c.settle()
	c.from.count.Add(-1)
	c.from.all.Done()
}

// of returns a channel that is closed when key's refresh settles, or nil if it has none.
func (r *refreshes) of(key []byte) <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	c := r.running[string(key)]
	if c == nil {
		return nil
	}
	if c.settled == nil {
		c.settled = make(chan struct{})
	}
	return c.settled
}

func (r *refreshes) close() {
	r.mu.Lock()
	r.closed = true
	r.mu.Unlock()
	r.all.Wait()
}
