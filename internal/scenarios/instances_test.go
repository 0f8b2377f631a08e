package scenarios

import (
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/corral/corral/internal/scenarios/redistest"
	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
)

// rollOf sums up Instances: for each, its version, a star for the caller, and its runs or "silent".
func rollOf(t *testing.T, cache *middleware.Cache) (roll string) {
	t.Helper()
	instances, err := cache.Instances(t.Context())
	rig.Must(t, err)
	for _, instance := range instances {
		if instance.Stats == nil {
			roll += "[silent]"
			continue
		}
		host, _ := os.Hostname()
		rig.Equal(t, "it has an ID, a host and a start", instance.ID != "" && instance.Host == host && !instance.Started.IsZero(), true)
		var runs uint64
		for _, route := range instance.Stats.Routes {
			runs += route.Runs
		}
		roll += fmt.Sprintf("[%s%s %d]", instance.Version, map[bool]string{true: "*"}[instance.Self], runs)
	}
	return roll
}

// routeless returns a cache such as a command has.
func routeless(t *testing.T, client redis.UniversalClient, o options) *middleware.Cache {
	cache, err := middleware.New(client, o)
	rig.Must(t, err)
	t.Cleanup(func() { cache.Close(); _ = client.Close() })
	return cache
}

func TestInstancesListsTheFleetFromAnywhere(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		fleet := f.Start(t, rig.Config{Options: options{Version: "v1"}})
		fleet.Options.Version = "v 2"
		first, second := fleet.Pods[0], fleet.Add()
		second.Get("/a")
		second.Get("/b")
		rig.Equal(t, "from the first", rollOf(t, first.Cache), "[v1* 0][v 2 2]")
		rig.Equal(t, "from a command", rollOf(t, routeless(t, rig.Redis.Client(), fleet.Options)), "[v1 0][v 2 2]")
		rig.Equal(t, "from the second", rollOf(t, second.Cache), "[v1 0][v 2* 2]")

		rig.Must(t, second.Close())
		rig.Equal(t, "after one has closed", rollOf(t, first.Cache), "[v1* 0]")
		_, err := second.Instances(t.Context())
		rig.Equal(t, "the closed one says so", errors.Is(err, middleware.ErrClosed), true)
		rig.Equal(t, "without Redis", rollOf(t, f.Start(t, rig.Config{Connect: rig.NoRedis}).Pods[0].Cache), "[* 0]")
	})
}

func TestInstancesListsOneThatDoesNotAnswerUntilItLapses(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		fleet := f.Start(t, rig.Config{Proxied: true, Options: options{RedisTimeout: 500 * time.Millisecond}})
		fleet.Options.OfflineTTL = 2 * time.Second
		asker, cutOff := fleet.Pods[0], fleet.Add()
		cutOff.Proxy.Set(redistest.BlackHole)
		rig.Equal(t, "the roll", rollOf(t, asker.Cache), "[* 0][silent]")
		own, err := cutOff.Instances(t.Context())
		rig.Equal(t, "the one that is cut off lists itself, with an error", err != nil && len(own) == 1 && own[0].Self, true)
		rig.Until(t, "it has lapsed", func() bool { return rollOf(t, asker.Cache) == "[* 0]" })
	})
}

func TestAskingAboutAnUnusedNamespaceWritesNothing(t *testing.T) {
	t.Parallel()
	fleet := rig.Frameworks[0].Start(t, rig.Config{})
	fleet.Stop()
	for namespace, want := range map[string]bool{fleet.Options.Namespace: true, fleet.Options.Namespace + "typo": false} {
		client := rig.Redis.Client()
		cache := routeless(t, client, options{Namespace: namespace, RedisTimeout: rig.Patience})
		rig.Equal(t, "the roll", rollOf(t, cache), "")
		used, err := cache.InUse(t.Context())
		rig.Must(t, errors.Join(err, cache.Close()))
		rig.Equal(t, "in use", used, want)
		rig.Equal(t, "it has keys", len(client.Keys(t.Context(), namespace+":*").Val()) > 0, want)
	}
}
