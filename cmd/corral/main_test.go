package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/corral/corral/internal/scenarios/redistest"
	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
)

// asCommand makes the test's binary the command, which saves linking another.
const asCommand = "CORRAL_TEST_AS_COMMAND"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		main()
		return
	}
	rig.Main(m)
}

// exits runs the command, checks its status and that it has printed the words, and returns its standard output.
func exits(t *testing.T, status int, words, url string, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(ctx, os.Args[0], args...)
	cmd.Env = append(os.Environ(), asCommand+"=1", "REDIS_URL="+url, "GORACE=atexit_sleep_ms=0")
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	_ = cmd.Run()
	all := stdout.String() + stderr.String()
	if got := cmd.ProcessState.ExitCode(); got != status || !strings.Contains(all, words) || strings.Contains(all, "s3cret") {
		t.Errorf("corral %q at %s: exit %d and %q, want exit %d, %q and no secret", args, url, got, all, status, words)
	}
	return stdout.String()
}

func start(t *testing.T, c rig.Config) (fleet *rig.Fleet, namespace string) {
	c.Handler, c.Policy.StaleWhileRevalidate = rig.Tagged(rig.Numbered), time.Hour
	fleet = rig.Frameworks[0].Start(t, c)
	return fleet, "-namespace=" + fleet.Options.Namespace
}

func shared() string { return "redis://" + rig.Redis.Addr }

func TestEachPurge(t *testing.T) {
	t.Parallel()
	for line, why := range map[string]string{
		"purge other t": "purged", "purge -- -json t": "purged", "purge other": "memory", "expire t": "stale-while-revalidate",
		"purge-path /docs/a": "purged", "purge-path /docs": "memory", "purge-prefix /docs": "purged", "purge-all": "purged",
	} {
		fleet, namespace := start(t, rig.Config{})
		fleet.Pods[0].Get("/docs/a")
		exits(t, 0, "confirmed", shared(), append([]string{namespace}, strings.Fields(line)...)...)
		rig.Equal(t, line, fleet.Pods[0].Get("/docs/a").Detail(), why)
	}
}

func TestStatusAndJSON(t *testing.T) {
	t.Parallel()
	fleet, namespace := start(t, rig.Config{Pods: 2, Options: middleware.Options{Version: "v1\x1b[2J"}})
	exits(t, 0, `"v1\x1b[2J"`, shared(), namespace, "status")
	var status, purged, failed result
	rig.Must(t, json.Unmarshal([]byte(exits(t, 0, "", shared(), "-json", namespace, "status")), &status))
	rig.Equal(t, "both have answered", len(status.Instances) == 2 && status.Instances[1].Stats != nil, true)
	rig.Must(t, json.Unmarshal([]byte(exits(t, 0, "", shared(), "purge", "t", "-json", namespace)), &purged))
	rig.Equal(t, "the purge", fmt.Sprint(purged.OK, purged.Arguments), "true [t]")
	rig.Must(t, json.Unmarshal([]byte(exits(t, 2, "", shared(), "-json", namespace, "purge-path", "/a/*")), &failed))
	rig.Equal(t, "the failure", !failed.OK && strings.Contains(failed.Error, "purge-prefix"), true)

	fleet.Stop() // its entries stay in Redis for the next instance
	exits(t, 0, ": 0", shared(), namespace, "status")
	exits(t, 0, "confirmed", shared(), namespace, "purge", "t")
}

func TestANamespaceThatNobodyUsesIsAnErrorEveryTime(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"purge-all", "purge-all", "status"} {
		exits(t, 1, `nobody has used the namespace "corral"`, shared(), command)
	}
}

func TestBadUsage(t *testing.T) {
	t.Parallel()
	for words, args := range map[string][]string{
		"give a command": {}, `no command "flush"`: {"flush"}, "at least one tag": {"purge"}, "no arguments": {"purge-all", "t"},
		"is empty": {"purge", ""}, "not defined: -jsn": {"purge", "-jsn", "t"}, "needs a name": {"-namespace=", "status"},
	} {
		exits(t, 2, words, shared(), args...)
	}
	exits(t, 0, "Usage", "", "-h")
}

func TestNoMessageHoldsASecret(t *testing.T) {
	t.Parallel()
	server := rig.OwnRedis(t, "requirepass right")
	for _, url := range []string{
		"", server.Addr, "redis://:s3cret%zz@" + server.Addr, "redis://" + server.Addr + "/s3cret", "redis://" + server.Addr + "?s3cret=1",
		"redis://" + server.Addr + "#s3cret@" + server.Addr,
	} {
		exits(t, 2, "REDIS_URL must be", url, "status")
	}
	exits(t, 1, "WRONGPASS", "redis://:s3cret@"+server.Addr, "-json", "status")
	quoting := rig.OwnRedis(t, "rename-command HELLO \"\"\nrename-command AUTH \"\"")
	exits(t, 1, "***", "redis://:s3cret@"+quoting.Addr, "-json", "status")
	server.Kill()
	exits(t, 1, "cannot use the Redis", "redis://:s3cret@"+server.Addr+"?max_retries=-1", "purge", "t")
}

func TestAPurgeThatIsNotConfirmedFails(t *testing.T) {
	t.Parallel()
	fleet, namespace := start(t, rig.Config{Proxied: true}) // which trusts its memory for a minute
	fleet.Pods[0].Proxy.Close()
	exits(t, 1, "not every instance has confirmed", shared(), namespace, "-timeout=3s", "purge", "t")
}

func TestAPurgeThatRedisRefusesFails(t *testing.T) {
	t.Parallel()
	server := rig.OwnRedis(t, "user reader on >s3cret ~* &* +@all -eval -evalsha")
	_, namespace := start(t, rig.Config{Connect: rig.ConnectTo(server)})
	exits(t, 1, "run it again: NOPERM", "redis://reader:s3cret@"+server.Addr, namespace, "purge", "t")
}

func TestTheLogKeepsTheFleetsSize(t *testing.T) {
	t.Parallel()
	fleet, namespace := start(t, rig.Config{Options: middleware.Options{PurgeLogSize: 2}})
	log, client := fleet.Options.Namespace+":{log}", fleet.Pods[0].Client
	for range 3 {
		exits(t, 0, "", shared(), namespace, "purge", "t")
	}
	rig.Equal(t, "records", client.XLen(t.Context(), log+":records").Val(), 2)

	fleet.Stop() // and leave the log as the first release would, far beyond the default size
	client = rig.Redis.Client()
	t.Cleanup(func() { _ = client.Close() })
	rig.Must(t, client.HDel(t.Context(), log, "size", "offline").Err())
	rig.Must(t, client.HSet(t.Context(), log, "seq", 500_000).Err())
	exits(t, 0, "", shared(), namespace, "purge", "t")
	rig.Equal(t, "records", client.XLen(t.Context(), log+":records").Val(), 3)
}

// reaches checks that a purge and the status work at each URL.
func reaches(t *testing.T, connect func() redis.UniversalClient, urls ...string) {
	fleet, namespace := start(t, rig.Config{Pods: 2, Connect: connect})
	for _, url := range urls {
		fleet.Pods[1].Get("/")
		exits(t, 0, "confirmed", url, namespace, "purge", "t")
		fleet.Pods[1].Get("/").Because("purged")
		rig.Equal(t, "instances that are well", strings.Count(exits(t, 0, "", url, namespace, "status"), " ok\n"), 2)
	}
}

func TestSentinel(t *testing.T) {
	t.Parallel()
	primary := rig.OwnRedis(t, "requirepass s3cret")
	sentinel := rig.OwnRedis(t, "sentinel monitor main "+strings.Replace(primary.Addr, ":", " ", 1)+" 1\nsentinel auth-pass main s3cret", "--sentinel")
	reaches(t, func() redis.UniversalClient {
		return redis.NewClient(&redis.Options{Addr: primary.Addr, Password: "s3cret"})
	},
		"redis://"+sentinel.Addr+"?master_name=main&password=s3cret")
	exits(t, 1, "master_name", "redis://"+sentinel.Addr, "status")
}

func TestCluster(t *testing.T) {
	t.Parallel()
	ctx, bus := t.Context(), redistest.FreePort()
	a, b := rig.OwnRedis(t, "cluster-enabled yes\ncluster-port "+bus), rig.OwnRedis(t, "cluster-enabled yes\ncluster-port FREE_PORT")
	first, second := a.Client(), b.Client()
	t.Cleanup(func() { _, _ = first.Close(), second.Close() })
	host, port, _ := net.SplitHostPort(a.Addr)
	rig.Must(t, first.ClusterAddSlotsRange(ctx, 0, 8191).Err())
	rig.Must(t, second.ClusterAddSlotsRange(ctx, 8192, 16383).Err())
	rig.Must(t, second.Do(ctx, "cluster", "meet", host, port, bus).Err())
	rig.Until(t, "the cluster has formed", func() bool {
		return strings.Count(first.ClusterInfo(ctx).Val()+second.ClusterInfo(ctx).Val(), "state:ok") == 2
	})
	reaches(t, func() redis.UniversalClient {
		return redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{a.Addr}})
	},
		"redis://"+a.Addr, "redis://"+b.Addr, "redis://"+a.Addr+"?addr="+b.Addr)
}
