package purge

import "context"

// Receipt says how far some purges got. It belongs to the goroutine that makes them.
type Receipt struct {
	// Postponed is set if one has not reached the log, and waits in the backlog.
	Postponed bool
	// Confirmed says of each instance that was waited for or has answered whether it confirmed them all.
	Confirmed map[string]bool
}

type receiptKey struct{}

// WithReceipt returns a context whose purges fill in r.
func WithReceipt(ctx context.Context, r *Receipt) context.Context {
	return context.WithValue(ctx, receiptKey{}, r)
}

func receiptOf(ctx context.Context) *Receipt {
	r, _ := ctx.Value(receiptKey{}).(*Receipt)
	return r
}

// sign notes on r, unless that is nil, who has confirmed a ticket whose wait has ended.
func (p *pending) sign(r *Receipt, t *ticket) {
	if r == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if r.Confirmed == nil {
		r.Confirmed = map[string]bool{}
	}
	for instance := range t.confirmed {
		if _, known := r.Confirmed[instance]; !known {
			r.Confirmed[instance] = true
		}
	}
	for member := range t.members {
		if _, confirmed := t.confirmed[member]; !confirmed {
			r.Confirmed[member] = false
		}
	}
}
