package faults

import "github.com/corral/corral/internal/entry"

// The large bodies of these tests stand for values that are large in Redis, but would shrink to almost nothing.
func init() { entry.MinPacked = entry.MaxBody }
