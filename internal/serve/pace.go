package serve

import (
	"time"

	"github.com/corral/corral/internal/engine"
)

const (
	// streamAfter is how long a response of unknown length may stay open after its
	// first flush before it counts as a stream.
	streamAfter = time.Second
	// A body is sent as it is written if the handler still runs slowAfter after its first largeBody bytes.
	largeBody = 32 << 10
	slowAfter = 50 * time.Millisecond
	// clientPatience is how long in all a run may wait for its client and keep its slot.
	clientPatience = 50 * time.Millisecond
)

// pacer holds the timers that notice a slow handler or a slow client.
type pacer struct {
	fill         *engine.Fill
	stream, slow *time.Timer
	stopped      bool
	// blocked is how long the run has waited for its client.
	blocked time.Duration
}

// toClient gives up the run's slot if its client is slow, which is no load on the database.
func (p *pacer) toClient(send func()) {
	if !p.fill.HasSlot() || p.stopped || p.blocked >= clientPatience {
		send()
		return
	}
	began, timer := time.Now(), time.AfterFunc(clientPatience-p.blocked, p.fill.FreeSlot)
	defer timer.Stop()
	send()
	p.blocked += time.Since(began)
	if p.blocked >= clientPatience {
		p.fill.FreeSlot()
	}
}

func (p *pacer) disarmSlow() {
	if p.slow != nil {
		p.slow.Stop()
	}
}

// stop keeps the timers from touching the response again.
func (p *pacer) stop() {
	p.stopped = true
	p.disarmSlow()
	if p.stream != nil {
		p.stream.Stop()
	}
}
