//go:build unix

// Package examples_test runs the examples as a user would.
package examples_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// onEachRedis runs a test with no REDIS_URL, and with one.
func onEachRedis(t *testing.T, test func(t *testing.T, url, announced string)) {
	t.Run("embedded", func(t *testing.T) { test(t, "", "embedded miniredis") })
	t.Run("REDIS_URL", func(t *testing.T) {
		redis, url := startRedis(t)
		test(t, url, "Redis at "+redis.Addr)
		rdb := redis.Client()
		if rdb.DBSize(t.Context()).Val() == 0 {
			t.Error("nothing was stored at REDIS_URL")
		}
		must(t, rdb.Close())
	})
}

func TestServersDoWhatTheirCurlLinesSay(t *testing.T) {
	folders, err := os.ReadDir(".")
	must(t, err)
	claim := regexp.MustCompile(`# (miss|hit|bypass)\b`)
	for _, folder := range folders {
		name := folder.Name()
		if !folder.IsDir() || name == "internal" || name == "stampede" {
			continue
		}
		t.Run(name, func(t *testing.T) {
			onEachRedis(t, func(t *testing.T, url, announced string) {
				s := start(t, name, url)
				contains(t, "the banner", s.banner, announced)
				repeated := false
				for _, line := range s.curls {
					got := s.curl(t, line)
					if got.code >= http.StatusBadRequest {
						t.Errorf("%s: %+v", line, got)
					}
					if claimed := claim.FindStringSubmatch(line); claimed != nil {
						contains(t, line, got.cacheStatus, claimed[1])
					}
					if strings.Contains(got.cacheStatus, "; stored") {
						repeated = true
						if again := s.curl(t, line); !strings.Contains(again.cacheStatus, "; hit") || again.body != got.body {
							t.Errorf("%s: got %+v and then %+v, want a hit with the same body", line, got, again)
						}
					}
				}
				if !repeated {
					t.Errorf("no curl line was cached:\n%s", s.banner)
				}
				must(t, s.cmd.Process.Signal(os.Interrupt))
				s.exitsCleanly(t)
			})
		})
	}
}

func TestInvalidationReachesAnotherInstance(t *testing.T) {
	_, url := startRedis(t)
	writer, reader := start(t, "invalidation", url), start(t, "invalidation", url)
	for _, write := range []struct {
		args string
		code int
		text string // of the note afterwards
	}{
		{"/notes/1 -u user1:demo -X DELETE", http.StatusNotFound, ""},
		{"/notes -u user1:demo -d id=1 -d text=draft", http.StatusCreated, "draft"},
		{"/notes -u user2:demo -d id=1 -d text=other", http.StatusConflict, "draft"},
		{"/notes/1 -u user2:demo -X PUT -d text=other", http.StatusForbidden, "draft"},
		{"/notes/1 -u user1:demo -X PUT -d text=final", http.StatusOK, "final"},
		{"/my/notes -u user1:wrong", http.StatusUnauthorized, "final"},
		{"/notes/1 -u user1:demo -X DELETE", http.StatusNoContent, ""},
	} {
		if got := writer.curl(t, "curl $URL"+write.args); got.code != write.code {
			t.Fatalf("%s: got %+v, want status %d", write.args, got, write.code)
		}
		for read, want := range map[string]string{
			"/notes": write.text, "/notes/1": write.text, "/my/notes -u user1:demo": write.text, "/my/notes -u user2:demo": "",
		} {
			body := reader.curl(t, "curl $URL"+read).body
			_, text, _ := strings.Cut(body, `"text":`)
			if strings.Trim(text, `"}]`) != want {
				t.Errorf("%s after %s: got %s, want the text %q", read, write.args, body, want)
			}
		}
	}
}

func TestProxyObeysItsFlags(t *testing.T) {
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "encoding %q, host %q", r.Header.Get("Accept-Encoding"), r.Header.Get("X-Forwarded-Host"))
	}))
	defer upstream.Close()
	s := start(t, "proxy", "", "-upstream", upstream.URL, "-ttl", "1h", "-ignore-query", "ref,utm_*", "-ignore-host", "-public")
	contains(t, "what the upstream saw", s.curl(t, "curl $URL/a").body, `encoding "", host ""`)
	contains(t, "a like request", s.curl(t, "curl $URL/a?utm_id=1 -H 'Host: shop.example' -u user:demo").cacheStatus, "; hit")
}

func TestShutdownLetsOpenRequestsFinish(t *testing.T) {
	arrived, release := make(chan struct{}), make(chan struct{})
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			close(arrived)
			select {
			case <-release:
			case <-r.Context().Done():
			}
		}
		io.WriteString(w, "finished")
	}))
	t.Cleanup(upstream.Close)
	s := start(t, "proxy", "", "-upstream", upstream.URL)
	send := func(path string) *bufio.Reader {
		conn, err := net.Dial("tcp", strings.TrimPrefix(s.url, "http://"))
		must(t, err)
		t.Cleanup(func() { conn.Close() })
		fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: shop.example\r\n\r\n", path)
		return bufio.NewReader(conn)
	}
	idle, open := send("/quick"), send("/slow")
	_, err := idle.Peek(1)
	must(t, err)
	<-arrived
	must(t, s.cmd.Process.Signal(syscall.SIGTERM))
	_, _ = io.ReadAll(idle) // ends when the shutdown has begun
	close(release)
	answer, _ := io.ReadAll(open)
	contains(t, "the open request's answer", string(answer), "finished")
	s.exitsCleanly(t)
}

func TestBadInputIsExplained(t *testing.T) {
	for _, c := range []struct{ line, redisURL, want string }{
		{"nethttp -addr 127.0.0.1:0", "redis://:secret%zz@127.0.0.1", "bad Redis URL"},
		{"proxy -addr 127.0.0.1:0 -upstream 127.0.0.1", "", "bad -upstream"},
		{"proxy -addr 127.0.0.1:0 -ttl -1s", "", "Policy.TTL"},
		{"stampede -clients 0", "", "at least 1"},
	} {
		args := strings.Fields(c.line)
		cmd := command(t, args[0], c.redisURL, args[1:]...)
		stdout, _ := cmd.Output()
		printed := fmt.Sprint(string(stdout), cmd.Stderr)
		contains(t, c.line, printed, c.want)
		if cmd.ProcessState.ExitCode() != 1 || strings.Contains(printed, "secret") {
			t.Errorf("%s: want status 1 and no password, got %v:\n%s", c.line, cmd.ProcessState, printed)
		}
	}
}

func TestRedisPasswordIsNotPrinted(t *testing.T) {
	redis, _ := startRedis(t)
	if s := start(t, "nethttp", "redis://user:secret@"+redis.Addr); strings.Contains(s.banner, "secret") {
		t.Errorf("the banner has the password:\n%s", s.banner)
	}
}

func TestStampedeCountsRuns(t *testing.T) {
	onEachRedis(t, func(t *testing.T, url, announced string) {
		// A long delay, so that on a busy machine the whole herd still arrives within it.
		cmd := command(t, "stampede", url, "-json", "-delay", "1s")
		stdout, err := cmd.Output()
		contains(t, "stderr", fmt.Sprint(cmd.Stderr), announced)
		must(t, err)
		var rows []struct {
			Strategy string `json:"strategy"`
			Runs     int    `json:"handler_runs"`
		}
		must(t, json.Unmarshal(stdout, &rows))
		got := map[string]int{}
		for _, row := range rows {
			got[row.Strategy] = row.Runs
		}
		want := map[string]int{"cache-aside": 20, "singleflight": 4, "corral": 1, "corral-hit": 0, "corral-stale": 1}
		if !maps.Equal(got, want) {
			t.Errorf("handler runs: got %v, want %v", got, want)
		}
	})
}

func TestStampedeShowsJitterSpreadingExpiries(t *testing.T) {
	stdout, err := command(t, "stampede", "", "-delay", "1ms").Output()
	must(t, err)
	var total, worst [2]int // without and with jitter
	for _, line := range regexp.MustCompile(`(?m)^ +[\d.]+s +(\d+)[ █]+(\d+)`).FindAllStringSubmatch(string(stdout), -1) {
		for i, count := range line[1:] {
			n, _ := strconv.Atoi(count)
			total[i], worst[i] = total[i]+n, max(worst[i], n)
		}
	}
	if total != [2]int{1000, 1000} || worst[1] >= worst[0] {
		t.Errorf("want 1000 expiries in each column, and a lower peak with jitter:\n%s", stdout)
	}
}
