package values

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/corral/corral/internal/rules"
)

// Policy says how one group is cached. The zero value stores nothing, and only
// lets concurrent callers share a load.
type Policy struct {
	// TTL is how long a value is fresh.
	TTL time.Duration

	// Jitter spreads expiries: a random time in [0, Jitter) is added to TTL.
	Jitter time.Duration

	// StaleWhileRevalidate is how long after expiry callers get the old value at
	// once, while one refresh runs.
	StaleWhileRevalidate time.Duration

	// RefreshAhead lets a hit this close to expiry start that refresh early.
	RefreshAhead time.Duration

	// StaleIfError is how long after expiry the old value stands in for an error,
	// a panic or a timeout.
	StaleIfError time.Duration

	// StaleIfOffline is how long after its last contact with the purge log an
	// instance goes on using its values, within their own lifetimes.
	StaleIfOffline time.Duration

	// NotFoundTTL is how long [ErrNotFound] is fresh, which TTL does not cover.
	NotFoundTTL time.Duration

	// FillTimeout is how long a load may take. It is the deadline of the loader's
	// context, which for a shared load does not end with its caller's. The default is 30 s.
	FillTimeout time.Duration

	// MaxFills bounds this instance's concurrent calls of the loader. The rest
	// queue, and the newest go first. The default is no limit.
	MaxFills int

	// MaxValueBytes is the largest encoded value to store. A larger one is only
	// returned. The default is 8 MiB, and the most is 128 MiB.
	MaxValueBytes int

	// Public declares that a value depends on its key alone, whatever context values
	// the loader reads. Without it, a load that reads one which is not among
	// [middleware.Options.SharedValues] is for its own caller only.
	Public bool

	// Verify is the share of calls, from 0 to 1, whose hits are also loaded, as for a
	// refresh. A value that differs is reported, and purged with all that was made from it.
	Verify float64

	// NoCopy gives all callers the same value, which none may change. Without it
	// each gets a deep copy.
	NoCopy bool

	// Codec replaces corral's own encoding, and its check of the value's type.
	Codec Codec
}

// Codec encodes values, as the functions of the same names in encoding/json do.
// Marshal is given a V, and Unmarshal a *V. It must be safe for concurrent use.
type Codec interface {
	Marshal(v any) ([]byte, error)
	Unmarshal(data []byte, v any) error
}

const maxValueLimit = 128 << 20

// normalized returns p with its defaults filled in, or all that is wrong with it.
func (p Policy) normalized() (Policy, error) {
	var faults []error
	// The least also catches a bare number, which Go reads as nanoseconds.
	duration := func(field string, d, least time.Duration) {
		if d != 0 && (d < least || d > rules.MaxDuration) {
			faults = append(faults, fmt.Errorf("its Policy.%s is %v; use a duration from %v to 68 years, or 0 for the default", field, d, least))
		}
	}
	duration("TTL", p.TTL, time.Millisecond)
	duration("Jitter", p.Jitter, time.Microsecond)
	duration("StaleWhileRevalidate", p.StaleWhileRevalidate, time.Millisecond)
	duration("RefreshAhead", p.RefreshAhead, time.Millisecond)
	duration("StaleIfError", p.StaleIfError, time.Millisecond)
	duration("StaleIfOffline", p.StaleIfOffline, time.Millisecond)
	duration("NotFoundTTL", p.NotFoundTTL, time.Millisecond)
	duration("FillTimeout", p.FillTimeout, time.Millisecond)
	if p.MaxFills < 0 {
		faults = append(faults, fmt.Errorf("its Policy.MaxFills is %d; use a positive number, or 0 for no limit", p.MaxFills))
	}
	if !(0 <= p.Verify && p.Verify <= 1) {
		faults = append(faults, fmt.Errorf("its Policy.Verify is %v; use a share from 0 to 1, such as 0.01", p.Verify))
	}
	if p.MaxValueBytes < 0 || p.MaxValueBytes > maxValueLimit {
		faults = append(faults, fmt.Errorf("its Policy.MaxValueBytes is %d; use up to 128 MiB, or 0 for the default", p.MaxValueBytes))
	}
	p.FillTimeout, p.MaxValueBytes = cmp.Or(p.FillTimeout, 30*time.Second), cmp.Or(p.MaxValueBytes, 8<<20)
	return p, errors.Join(faults...)
}
