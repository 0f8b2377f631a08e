package middleware

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"time"
)

// Instance describes one live [Cache] of a namespace. Of one that has not
// answered, only the ID is known.
type Instance struct {
	// ID is random, and new with each call of [New].
	ID   string `json:"id"`
	Host string `json:"host,omitempty"`
	// Version is its Options.Version.
	Version string    `json:"version,omitempty"`
	Started time.Time `json:"started,omitzero"`
	// Self is set for the instance that was asked.
	Self bool `json:"self"`
	// Stats is nil if it has not answered: it is frozen or has just died, it is of
	// an earlier release, or Redis refuses the channels.
	Stats *Stats `json:"stats,omitempty"`
}

// Instances lists the live instances of the namespace, oldest first, and last
// those that have not answered within RedisTimeout. A cache without a route
// serves nothing, and is not listed. With a nil client the list is this cache.
//
// It asks the others through Redis's channels and writes no key. If Redis
// cannot be reached it returns an error, and lists at most this instance.
func (c *Cache) Instances(ctx context.Context) ([]Instance, error) {
	if c.core.Engine.Closed() {
		return nil, ErrClosed
	}
	roll := c.core.Engine.Roll
	reports, err := roll.Call(ctx)
	if err != nil {
		err = fmt.Errorf("corral: cannot list the other instances: %w", err)
	}
	list := make([]Instance, 0, len(reports))
	for id, report := range reports {
		var instance Instance
		if json.Unmarshal(report, &instance) != nil {
			instance = Instance{}
		}
		instance.ID, instance.Self = id, id == roll.ID
		list = append(list, instance)
	}
	last := time.Now().AddDate(100, 0, 0)
	slices.SortFunc(list, func(a, b Instance) int {
		return cmp.Or(cmp.Or(a.Started, last).Compare(cmp.Or(b.Started, last)), cmp.Compare(a.ID, b.ID))
	})
	return list, err
}

// InUse reports whether any instance has served or purged in the namespace within
// about a day, even if none is live now. It writes no key, so a tool can call it
// before a purge to catch a mistyped namespace.
func (c *Cache) InUse(ctx context.Context) (bool, error) {
	if c.core.Engine.Closed() {
		return false, ErrClosed
	}
	used, err := c.core.Engine.Roll.InUse(ctx)
	if err != nil {
		err = fmt.Errorf("corral: %w", err)
	}
	return used, err
}

// describe returns this instance's answer to [Cache.Instances].
func (c *Cache) describe() []byte {
	host, _ := os.Hostname() // it is only a label
	stats := c.Stats()
	report, _ := json.Marshal(Instance{Host: host, Version: c.options.Version, Started: c.started, Stats: &stats}) // plain data
	return report
}

// UnmarshalText reads an outcome's name. One that only a later release knows reads as "unknown".
func (o *Outcome) UnmarshalText(name []byte) error {
	for *o = 0; *o < outcomes && o.String() != string(name); {
		*o++
	}
	return nil
}
