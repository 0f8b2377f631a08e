//go:build unix

package examples_test

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/corral/corral/internal/scenarios/redistest"
)

// binaries is the folder that holds the built examples.
var binaries string

func TestMain(m *testing.M) {
	var err error
	if binaries, err = os.MkdirTemp("", "corral-examples"); err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(binaries) //nolint:errcheck // a temporary folder
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-o", binaries, "./...").CombinedOutput(); err != nil {
		log.Panicf("the examples do not build: %v\n%s", err, out)
	}
	m.Run()
}

// command prepares an example, which is killed if it hangs or outlives the test.
func command(t *testing.T, name, redisURL string, args ...string) *exec.Cmd {
	t.Helper()
	// go test caches a result unless a file that the test looked at has changed.
	for _, source := range []string{".", "../adapters", "../internal", "../locks", "../middleware"} {
		must(t, filepath.WalkDir(source, func(_ string, _ fs.DirEntry, err error) error { return err }))
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, filepath.Join(binaries, name), args...)
	cmd.Env = append(os.Environ(), "REDIS_URL="+redisURL)
	cmd.Stderr = new(bytes.Buffer)
	return cmd
}

// server is a running example, and what it printed as it started.
type server struct {
	cmd         *exec.Cmd
	banner, url string
	curls       []string
}

func start(t *testing.T, name, redisURL string, args ...string) *server {
	t.Helper()
	s := &server{cmd: command(t, name, redisURL, append(args, "-addr", "127.0.0.1:0")...)}
	stdout, err := s.cmd.StdoutPipe()
	must(t, err)
	must(t, s.cmd.Start())
	t.Cleanup(func() { _ = s.cmd.Wait() }) // the test's context has ended it
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		line := strings.TrimSpace(lines.Text())
		s.banner += line + "\n"
		if url, ok := strings.CutPrefix(line, "Listening on "); ok {
			s.url = url
		} else if strings.HasPrefix(line, "curl ") {
			s.curls = append(s.curls, line)
		} else if strings.HasPrefix(line, "Press Ctrl-C") {
			go func() { _, _ = io.Copy(io.Discard, stdout) }()
			return s
		}
	}
	err = s.cmd.Wait()
	t.Fatalf("%s did not start: %v\n%s%s", name, err, s.banner, s.cmd.Stderr)
	return nil
}

func (s *server) exitsCleanly(t *testing.T) {
	t.Helper()
	if err := s.cmd.Wait(); err != nil {
		t.Errorf("the example ended with %v\n%s", err, s.cmd.Stderr)
	}
}

func startRedis(t *testing.T) (server *redistest.Server, url string) {
	t.Helper()
	server, err := redistest.StartAny()
	must(t, err)
	t.Cleanup(server.Close)
	return server, "redis://" + server.Addr
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func contains(t *testing.T, what, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("%s: got %q, want %q in it", what, got, want)
	}
}
