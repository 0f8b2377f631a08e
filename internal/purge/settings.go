package purge

import (
	"context"
	"math"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/corral/corral/internal/link"
)

// Settings returns the OfflineTTL and the PurgeLogSize of the last heartbeat, for a
// purger that has none of its own. The first release tells neither: the duration is
// then 0, and the size one that trims nothing.
func Settings(ctx context.Context, rdb redis.UniversalClient, namespace string) (offlineTTL time.Duration, size int, err error) {
	told := struct {
		Offline uint64 `redis:"offline"`
		Size    int    `redis:"size"`
	}{Size: math.MaxInt32}
	err = rdb.HMGet(ctx, link.HomeOf(namespace), "offline", "size").Scan(&told)
	return microseconds(told.Offline), told.Size, err
}
