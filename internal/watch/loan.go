package watch

import (
	"context"
	"sync"
	"time"
)

// Loan lends a caller's values to a run on another goroutine, until the caller
// leaves. As a context it never ends. It is safe for concurrent use.
type Loan struct {
	keys   *Keys
	lender context.Context

	mu sync.Mutex
	// bound is set once the run has a value that may end with the caller.
	bound    bool
	detached *Detached
}

// Lend lends the values of ctx.
func (k *Keys) Lend(ctx context.Context) *Loan { return &Loan{keys: k, lender: ctx} }

// Deadline is part of context.Context.
func (*Loan) Deadline() (deadline time.Time, ok bool) { return deadline, false }

// Done is part of context.Context.
func (*Loan) Done() <-chan struct{} { return nil }

// Err is part of context.Context.
func (*Loan) Err() error { return nil }

// Value is part of context.Context.
func (l *Loan) Value(of any) any {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.detached != nil {
		return l.detached.Value(of)
	}
	value := l.lender.Value(of)
	l.bound = l.bound || value != nil && (sortOf(value).pooled || !l.keys.learn(of).portable(value))
	return value
}

// End lets the caller leave, and the run go on with what a [Detached] carries.
// It reports false, and changes nothing, if the run has a value that may end with the caller.
func (l *Loan) End() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.bound {
		l.detached = l.keys.DetachWanted(l.lender, nil)
	}
	return !l.bound
}

// Missed is [Detached.Missed].
func (l *Loan) Missed() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.detached == nil {
		return ""
	}
	return l.detached.Missed()
}
