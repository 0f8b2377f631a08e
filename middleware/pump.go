package middleware

import (
	"sync"
	"time"
)

// pumpPatience is how long a flush waits for the client before it counts as slow.
const pumpPatience = 20 * time.Millisecond

// pump sends flushed bytes from its own goroutine, so that a client which reads
// slowly, or not at all, cannot stall a handler that others wait for.
type pump struct {
	slow bool
	idle chan struct{} // closed when the goroutine ends

	mu      sync.Mutex
	running bool
	pending bool
	body    []byte // only ever appended to
	sent    int
}

// flush sends the part of body that has not been sent.
func (p *pump) flush(out *clientWriter, body []byte) {
	p.mu.Lock()
	p.body, p.pending = body, true
	if !p.running {
		p.running, p.idle = true, make(chan struct{})
		go p.send(out, p.idle)
	}
	p.mu.Unlock()
	if !p.slow {
		select {
		case <-p.idle:
		case <-time.After(pumpPatience):
			p.slow = true
		}
	}
}

func (p *pump) send(out *clientWriter, idle chan struct{}) {
	defer close(idle)
	// A writer that panics has lost its client, and nothing above this goroutine recovers.
	defer func() { _ = recover() }()
	for chunk, more := p.next(); more; chunk, more = p.next() {
		if len(chunk) > 0 {
			_, _ = out.Write(chunk) // the run goes on for its waiters
		}
		_ = out.FlushError()
	}
}

func (p *pump) next() (chunk []byte, more bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.running = p.pending; p.running {
		chunk, p.sent, p.pending = p.body[p.sent:], len(p.body), false
	}
	return chunk, p.running
}

// drain waits for the goroutine, and returns how many bytes it has sent.
func (p *pump) drain() int {
	if p.idle != nil {
		<-p.idle
	}
	p.body = nil
	return p.sent
}
