package clock

import (
	"testing"
	"time"
)

func TestAlignMovesOnlyForProof(t *testing.T) {
	const redis = 1000 * time.Hour
	c := New()
	c.Align(redis, 10*time.Millisecond, 11*time.Millisecond)
	c.Align(redis+time.Second, 900*time.Millisecond, 1500*time.Millisecond) // a slow reply that agrees
	if got := c.Local(redis); got != 11*time.Millisecond || c.Shared(got) != redis {
		t.Errorf("Redis's reading is at %v, want 11ms", got)
	}
	c.Align(redis, time.Minute, time.Minute) // its clock was set back
	if got := c.Local(redis); got != time.Minute {
		t.Errorf("Redis's reading is at %v, want 1m", got)
	}
}
