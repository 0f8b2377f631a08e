//go:build unix

package faults

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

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
	d.recovers("Sentinel failover", emptied)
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
		costs(t, "failover that lost a purge", fleet.Runs()-1, 1)
	})
}

func TestFailoverCostsOneRunForAKey(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		primary := rig.OwnRedis(t, quickSync)
		replica := rig.OwnRedis(t, "replicaof "+spaced(primary.Addr))
		promoted := admin(t, replica)
		awaitSync(t, promoted)
		var log rig.Log
		var address atomic.Pointer[string]
		address.Store(&primary.Addr)
		fleet := f.Start(t, rig.Config{Pods: 4, Handler: echo, Options: middleware.Options{Logger: log.Logger()},
			Connect: func() redis.UniversalClient {
				return redis.NewClient(&redis.Options{Dialer: func(ctx context.Context, network, _ string) (net.Conn, error) {
					return new(net.Dialer).DialContext(ctx, network, *address.Load())
				}})
			}})
		readAll(t, 20, fleet.Pods...)
		rig.Until(t, "the entries have been replicated", func() bool { return promoted.DBSize(t.Context()).Val() == 21 })
		do(t, promoted, "replicaof", "no", "one")
		address.Store(&replica.Addr)
		primary.Kill()
		rig.Until(t, "every pod has logged the cause", func() bool { return strings.Count(log.String(), "failed over") == 4 })
		for _, pod := range fleet.Pods {
			pod.AwaitOnline()
		}
		readAll(t, 20, fleet.Pods...)
		costs(t, "quick failover", fleet.Runs()-20, 20)
	})
}

func TestBackupAndNewReplicaLoseNothing(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		var log rig.Log
		server := rig.OwnRedis(t, quickSync+"repl-backlog-ttl 1")
		client := admin(t, server)
		fleet := f.Start(t, rig.Config{Pods: 2, Connect: rig.ConnectTo(server), Handler: echo,
			Options: middleware.Options{Logger: log.Logger(), OfflineTTL: 3 * time.Second}})
		readAll(t, 20, fleet.Pods...)
		replicationID := func() string { return client.InfoMap(t.Context(), "replication").Item("Replication", "master_replid") }
		survives := func(fault, oldID string) {
			rig.Until(t, "the replication ID has changed", func() bool { return replicationID() != oldID })
			fleet.Add()
			readAll(t, 20, fleet.Pods...)
			costs(t, fault, fleet.Runs()-20, 0)
		}

		id := replicationID()
		replica := rig.OwnRedis(t, "replicaof "+spaced(server.Addr)) // redis-cli --rdb poses as one
		awaitSync(t, admin(t, replica))
		survives("first replica", id)
		id = replicationID()
		replica.Kill()
		survives("replication backlog freed", id)
		rig.Equal(t, "the log", log.String(), "")
	})
}
