//go:build unix

package faults

import (
	"fmt"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
)

const quickSync = "repl-diskless-sync-delay 0\n"

func spaced(address string) string { return strings.Replace(address, ":", " ", 1) }

func awaitSync(t *testing.T, replica *redis.Client) {
	rig.Until(t, "the replica is in step", func() bool {
		return strings.Contains(replica.Info(t.Context(), "replication").Val(), "master_link_status:up")
	})
}

func TestSentinelFailover(t *testing.T) {
	t.Parallel()
	primary := rig.OwnRedis(t, quickSync)
	awaitSync(t, admin(t, rig.OwnRedis(t, "replicaof "+spaced(primary.Addr))))
	sentinel := rig.OwnRedis(t, fmt.Sprintf("sentinel monitor main %s 1\nsentinel down-after-milliseconds main 2000\n"+
		"sentinel failover-timeout main 3000", spaced(primary.Addr)), "--sentinel")
	watcher := admin(t, sentinel)
	rig.Until(t, "Sentinel knows the replica", func() bool {
		return strings.Contains(fmt.Sprint(watcher.Do(t.Context(), "sentinel", "replicas", "main").Val()), "master-link-status:ok")
	})
	d := startDrill(t, mixed(), rig.Config{Connect: func() redis.UniversalClient {
		return redis.NewFailoverClient(&redis.FailoverOptions{MasterName: "main", SentinelAddrs: []string{sentinel.Addr}})
	}})
	primary.Kill()
	rig.Until(t, "Sentinel has promoted the replica", func() bool {
		return !strings.Contains(watcher.Info(t.Context(), "sentinel").Val(), primary.Addr)
	})
	d.recovers("Sentinel failover")
	d.converges()
}

func TestPromotedReplicaThatMissedAPurgeServesNothingOld(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		primary := rig.OwnRedis(t, quickSync)
		replica := rig.OwnRedis(t, "replicaof "+spaced(primary.Addr))
		promoted := admin(t, replica)
		awaitSync(t, promoted)
		fleet := f.Start(t, rig.Config{Connect: patient(primary.Addr), Options: middleware.Options{OfflineTTL: defaults.OfflineTTL}})
		fleet.Pods[0].Get("/").OK("run 1")
		rig.Until(t, "the entry has been replicated", func() bool { return promoted.DBSize(t.Context()).Val() == 2 })
		do(t, promoted, "replicaof", "no", "one")
		rig.Must(t, fleet.Pods[0].PurgeAll(t.Context()))
		fleet.Connect = patient(replica.Addr)
		fleet.Add().Get("/").OK("run 2").Because("older-than-purge-log")
	})
}
