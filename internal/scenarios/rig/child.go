package rig

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/corral/corral/internal/clock"
	"github.com/corral/corral/middleware"
)

const childVariable = "CORRAL_TEST_CHILD"

// Child is a pod in a process of its own. Its handler asks the test's process.
type Child struct {
	URL string
	*os.Process
	t testing.TB
}

// childSpec is what a child needs to know of its fleet.
type childSpec struct {
	Framework, Redis, Origin, Namespace          string
	RedisTimeout, LockTTL, OfflineTTL, TTL, Skew time.Duration
}

// Spawn starts a pod of the fleet in a new process, on the shared server.
// Its wall clock is wrong by skew.
func (f *Fleet) Spawn(skew time.Duration) *Child {
	t := f.t
	t.Helper()
	origin := httptest.NewServer(f.mount(nil))
	t.Cleanup(origin.Close)
	o := f.Options
	spec, err := json.Marshal(childSpec{f.framework.Name, Redis.Addr, origin.URL, o.Namespace, o.RedisTimeout, o.LockTTL, o.OfflineTTL, f.Policy.TTL, skew})
	Must(t, err)
	command := exec.Command(os.Args[0])
	command.Env = append(os.Environ(), childVariable+"="+string(spec))
	stdout, err := command.StdoutPipe()
	Must(t, err)
	_, err = command.StdinPipe() // the child ends when this closes, however the test ends
	Must(t, err)
	Must(t, command.Start())
	t.Cleanup(func() {
		_ = command.Process.Kill()
		_ = command.Wait()
	})
	address, err := bufio.NewReader(stdout).ReadString('\n')
	Must(t, err)
	child := &Child{strings.TrimSpace(address), command.Process, t}
	Until(t, "the child is online", func() bool { return !child.Stats().Offline })
	return child
}

// childStats is the part of middleware.Stats that tests wait on.
type childStats struct {
	Waiting int
	Offline bool
}

// Stats asks the child for its state.
func (c *Child) Stats() (s childStats) {
	Must(c.t, json.Unmarshal([]byte(Fetch(c.t, c.URL+"/.stats").Body), &s))
	return s
}

func serveChild(text string) {
	var spec childSpec
	if err := json.Unmarshal([]byte(text), &spec); err != nil {
		log.Fatal(err)
	}
	clock.Wall = func() time.Time { return time.Now().Add(spec.Skew) }
	cache, err := middleware.New(redis.NewClient(&redis.Options{Addr: spec.Redis}), middleware.Options{
		Namespace: spec.Namespace, RedisTimeout: spec.RedisTimeout, LockTTL: spec.LockTTL, OfflineTTL: spec.OfflineTTL,
	})
	if err != nil {
		log.Fatal(err)
	}
	origin := &url.URL{Scheme: "http", Host: strings.TrimPrefix(spec.Origin, "http://")}
	mux := http.NewServeMux()
	mux.HandleFunc("/.stats", func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(cache.Stats()) })
	for _, f := range Frameworks {
		if f.Name == spec.Framework {
			mux.Handle("/", f.Mount(cache, middleware.Policy{TTL: spec.TTL}, httputil.NewSingleHostReverseProxy(origin)))
		}
	}
	fmt.Println(httptest.NewServer(mux).URL)
	_, _ = io.Copy(io.Discard, os.Stdin)
	os.Exit(0)
}
