package stats

import "time"

// Mismatch describes copies that differed from their runs. Its fields are those of middleware.Mismatch.
type Mismatch struct {
	Kind, Where, Path string
	Headers           []string
	Count             uint64
	Last              time.Time
	Mend              string
}
