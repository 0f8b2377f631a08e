package purge

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/corral/corral/internal/clock"
	"github.com/corral/corral/internal/link"
)

// Send makes one purge for a process that has no Log, waits for it as
// [Log.Purge] does, and leaves nothing running.
func Send(ctx context.Context, rdb redis.UniversalClient, c link.Config, offlineTTL time.Duration, size int, subjects []Subject) error {
	l, err := link.New(rdb, c)
	if err != nil {
		return err
	}
	defer l.Close()
	log := New(Config{Link: l, Clock: clock.New(), OfflineTTL: offlineTTL, Size: size, Sweep: func() {}})
	stopListening := l.Listen()
	err = log.Purge(ctx, subjects)
	stopListening()
	if undelivered := log.Close(); undelivered != nil {
		return undelivered
	}
	return err
}
