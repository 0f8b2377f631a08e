package values

import (
	"context"
	"errors"
	"fmt"

	"github.com/corral/corral/internal/reason"
)

var (
	// ErrNotFound says that a key has no value. A loader may wrap it, and every
	// caller gets it bare. It is kept for NotFoundTTL.
	ErrNotFound = errors.New("corral: value not found")
	// ErrCycle says that a loader has asked, by way of any others, for the value that it is loading.
	ErrCycle = errors.New("corral: a value depends on itself")
	// ErrOverloaded says that MaxFills left no room for the load within FillTimeout.
	ErrOverloaded = errors.New("corral: too many loads at once")
	// ErrPanicked says that the loader panicked for another caller.
	ErrPanicked = errors.New("corral: the loader panicked")

	errTimeout = fmt.Errorf("corral: the load took longer than FillTimeout: %w", context.DeadlineExceeded)
)

// errorFor returns the error of a caller that has no value, and no error of the loader's.
func errorFor(ctx context.Context, why reason.Code) error {
	switch why {
	case reason.Overloaded:
		return ErrOverloaded
	case reason.Panic:
		return ErrPanicked
	case reason.ClientGone:
		return ctx.Err()
	}
	return errTimeout
}
