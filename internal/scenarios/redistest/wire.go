package redistest

import (
	"sync"
	"time"
)

// lead is how far a connection may book the wire ahead. It makes up for sleeps
// that end late, and leaves other connections their turn.
const lead = 4 * time.Millisecond

// wire is one direction of a proxy's network, which all its connections share.
type wire struct {
	mu             sync.Mutex
	delay          time.Duration
	bytesPerSecond int64
	free           time.Time
}

func (w *wire) set(delay time.Duration, bytesPerSecond int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.delay, w.bytesPerSecond = delay, bytesPerSecond
}

// carry waits until the wire has room for n bytes, and returns when they arrive.
func (w *wire) carry(n int) time.Time {
	w.mu.Lock()
	if now := time.Now(); w.free.Before(now) {
		w.free = now
	}
	if w.bytesPerSecond > 0 {
		w.free = w.free.Add(time.Duration(int64(n) * int64(time.Second) / w.bytesPerSecond))
	}
	sent, delay := w.free, w.delay
	w.mu.Unlock()
	time.Sleep(time.Until(sent) - lead)
	return sent.Add(delay)
}

// Shape gives the proxy a round trip, and a bandwidth in each direction that its
// connections share. Zero is no delay, and no limit. It applies at once.
func (p *Proxy) Shape(roundTrip time.Duration, bitsPerSecond int64) {
	p.up.set(roundTrip/2, bitsPerSecond/8)
	p.down.set(roundTrip/2, bitsPerSecond/8)
}

// Delay gives the proxy a round trip that lies all on the way to the server. That suits
// a short one, because an idle Go process sleeps a millisecond when it is asked for half.
func (p *Proxy) Delay(roundTrip time.Duration) {
	p.up.set(roundTrip, 0)
	p.down.set(0, 0)
}
