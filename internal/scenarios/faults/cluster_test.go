//go:build unix

package faults

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/corral/corral/internal/scenarios/redistest"
	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
)

type node struct {
	*redistest.Server
	client *redis.Client
	id     string
}

// cluster is three shards. Only the one that holds the purge log has a replica.
type cluster struct {
	home, replica node
	others        [2]node
	logSlot       int64
}

// startCluster adds config to the line that gives corral's user its rights.
func startCluster(t *testing.T, config string) *cluster {
	var nodes [4]node
	user := strings.ReplaceAll(fromManual(t, "ACL SETUSER"), "corral:", "") + " " + fromManual(t, "A Cluster client also needs `") // for any namespace
	for i := range nodes {
		server := rig.OwnRedis(t, quickSync+"cluster-enabled yes\ncluster-port FREE_PORT\ncluster-node-timeout 3000\n"+
			"cluster-require-full-coverage no\ncluster-replica-validity-factor 0\ncluster-allow-replica-migration no\nuser "+user+config)
		client := admin(t, server)
		nodes[i] = node{server, client, client.ClusterMyID(t.Context()).Val()}
		do(t, client, "cluster", "set-config-epoch", i+1)
	}
	for i, n := range nodes {
		if i < 3 {
			do(t, n.client, "cluster", "addslotsrange", i*16384/3, (i+1)*16384/3-1)
		}
		host, port, _ := net.SplitHostPort(n.Addr)
		for _, earlier := range nodes[:i] {
			do(t, earlier.client, "cluster", "meet", host, port, n.client.ConfigGet(t.Context(), "cluster-port").Val()["cluster-port"])
		}
	}
	slot := nodes[0].client.ClusterKeySlot(t.Context(), "{log}").Val()
	home := slot * 3 / 16384
	c := &cluster{nodes[home], nodes[3], [2]node{nodes[(home+1)%3], nodes[(home+2)%3]}, slot}
	rig.Until(t, "the replica has joined", func() bool { return c.replica.client.ClusterReplicate(t.Context(), c.home.id).Err() == nil })
	awaitSync(t, c.replica.client)
	for _, n := range nodes {
		rig.Until(t, "the cluster has formed", func() bool {
			info := n.client.ClusterInfo(t.Context()).Val()
			return strings.Contains(info, "state:ok") && strings.Contains(info, "slots_ok:16384") &&
				strings.Contains(n.client.ClusterNodes(t.Context()).Val(), "slave")
		})
	}
	return c
}

func (c *cluster) connect() redis.UniversalClient {
	return redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{c.home.Addr, c.others[0].Addr, c.others[1].Addr}, Username: "corral", Password: "PASSWORD"})
}

func TestClusterFillsPurgesAndConfinesASickShard(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		const keys = 60
		c, gate := startCluster(t, ""), rig.NewGate(t)
		fleet := f.Start(t, rig.Config{Pods: 2, Connect: c.connect, Options: middleware.Options{MemoryBytes: -1, RedisTimeout: time.Second},
			Handler: func(w http.ResponseWriter, r *http.Request, _ int) {
				gate.Pass()
				middleware.Tag(w, "t")
				w.Header().Set("Vary", "Theme")
				fmt.Fprint(w, r.URL.Path)
			}})
		readAll := func() (hits int) {
			for i := range keys {
				if path := fmt.Sprint("/items/", i); fleet.Pods[i%2].Get(path).OK(path).Detail() == "redis" {
					hits++
				}
			}
			return hits
		}
		var herds rig.Calls
		for i := range keys {
			herds = append(herds, fleet.Herd(2, fmt.Sprint("/items/", i))...)
		}
		fleet.AwaitWaiting(keys)
		gate.Open()
		herds.Wait()
		fleet.WantRuns(keys)
		rig.Equal(t, "hits", readAll(), keys)
		rig.Must(t, fleet.Pods[0].Purge(t.Context(), "t"))
		rig.Equal(t, "hits after a purge", readAll(), 0)
		rig.Equal(t, "Redis errors", fleet.Pods[0].Stats().RedisErrors+fleet.Pods[1].Stats().RedisErrors, 0)

		sick := c.others[0]
		itsOwn := int(sick.client.DBSize(t.Context()).Val()) / 2 // a signpost and a variant each
		rig.Equal(t, "every shard has entries", itsOwn > 0 && c.others[1].client.DBSize(t.Context()).Val() > 0, true)
		sick.Signal(syscall.SIGSTOP)
		rig.Equal(t, "hits with one shard frozen", readAll(), keys-itsOwn)
		costs(t, "one shard frozen", fleet.Runs()-2*keys, itsOwn)
		rig.Must(t, fleet.Pods[0].Purge(t.Context(), "t"))
		sick.Signal(syscall.SIGCONT)
		fleet.Pods[0].AwaitOnline()
	})
}

// migrate moves a slot as redis-cli does, with traffic between its steps.
func migrate(t *testing.T, d *drill, slot int64, from, to node) {
	host, port, _ := net.SplitHostPort(to.Addr)
	do(t, to.client, "cluster", "setslot", slot, "importing", from.id)
	do(t, from.client, "cluster", "setslot", slot, "migrating", to.id)
	rig.Until(t, "the slot is empty", func() bool {
		keys := from.client.ClusterGetKeysInSlot(t.Context(), int(slot), 1).Val()
		for _, key := range keys {
			do(t, from.client, "migrate", host, port, key, 0, 5000, "replace")
		}
		d.endure(30)
		return len(keys) == 0
	})
	do(t, to.client, "cluster", "setslot", slot, "node", to.id)
	do(t, from.client, "cluster", "setslot", slot, "node", to.id)
}

func TestClusterFailoverAndSlotMigration(t *testing.T) {
	t.Parallel()
	c := startCluster(t, "")
	d := startDrill(t, mixed(), rig.Config{Connect: c.connect})
	c.home.Kill()
	rig.Until(t, "the replica has been promoted", func() bool {
		return strings.Contains(c.replica.client.Info(t.Context(), "replication").Val(), "role:master")
	})
	d.recovers("Cluster failover", emptied)

	rig.Until(t, "all know the new primary", func() bool {
		return c.others[0].client.Do(t.Context(), "cluster", "replicas", c.replica.id).Err() == nil
	})
	entrySlot := c.others[0].client.ClusterKeySlot(t.Context(), c.others[0].client.RandomKey(t.Context()).Val()).Val()
	migrate(t, d, entrySlot, c.others[0], c.others[1])
	migrate(t, d, c.logSlot, c.replica, c.others[0])
	d.recovers("slot migration", emptied)
	d.converges()
}

func TestWaitersAreWokenWherePublishIsSharded(t *testing.T) {
	t.Parallel()
	const keys = 12
	c := startCluster(t, ` +spublish +ssubscribe +sunsubscribe
rename-command publish ""
rename-command spublish publish
rename-command subscribe ""
rename-command ssubscribe subscribe
rename-command unsubscribe ""
rename-command sunsubscribe unsubscribe
`)
	var log rig.Log
	gate := rig.NewGate(t)
	fleet := mixed().Start(t, rig.Config{Pods: 2, Connect: c.connect, Handler: rig.Held(gate, 1, echo), Options: middleware.Options{Logger: log.Logger()}})
	calls := func(command string) int {
		return rig.CommandCalls(c.home.client, command) + rig.CommandCalls(c.others[0].client, command) + rig.CommandCalls(c.others[1].client, command)
	}
	var herds rig.Calls
	for i := range keys {
		herds = append(herds, fleet.Herd(2, fmt.Sprint("/items/", i))...)
	}
	rig.Until(t, "every waiter has registered", func() bool { return calls("sadd") >= keys })
	looks := calls("pttl")
	gate.Open()
	herds.Wait()
	rig.Equal(t, "further looks at the locks", calls("pttl"), looks)
	rig.Must(t, fleet.Pods[0].Purge(within(t), "t"))
	rig.Equal(t, "the log", log.String(), "")
	costs(t, "sharded PUBLISH", fleet.Runs()-keys, 0)
}
