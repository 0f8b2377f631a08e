// Package redistest starts Redis servers on loopback for tests and benchmarks.
package redistest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
)

// Binary returns the redis-server to use: CORRAL_REDIS_SERVER if that is set, or
// else the one on the PATH. It returns "" if there is none.
func Binary() string {
	path, _ := exec.LookPath(cmp.Or(os.Getenv("CORRAL_REDIS_SERVER"), "redis-server"))
	return path
}

// Server is a redis-server process, or a miniredis.
type Server struct {
	Addr string
	// Name says which of the two it is, and its version.
	Name string

	mini    *miniredis.Miniredis
	dir     string
	args    []string
	process *exec.Cmd
	exited  chan struct{}
}

// StartAny starts a real server if there is one, and otherwise a miniredis.
func StartAny() (*Server, error) {
	if Binary() != "" {
		return Start("")
	}
	mini, err := miniredis.Run()
	if err != nil {
		return nil, err
	}
	mini.ClockTTL(true)
	return &Server{Addr: mini.Addr(), Name: "miniredis (no redis-server found)", mini: mini}, nil
}

// Start starts a real server with extra lines of configuration and extra arguments.
func Start(config string, args ...string) (s *Server, err error) {
	version, err := exec.Command(Binary(), "--version").Output()
	if err != nil {
		return nil, fmt.Errorf("no redis-server: %w", err)
	}
	name, _, _ := strings.Cut(string(version), " sha")
	for range 5 { // another process may take a port first
		s = &Server{Name: strings.TrimSpace(name)}
		if s.dir, err = os.MkdirTemp("", "corral-redis"); err != nil {
			return nil, err
		}
		port := FreePort()
		s.Addr = "127.0.0.1:" + port
		file := filepath.Join(s.dir, "redis.conf")
		s.args = append([]string{file}, args...)
		text := fmt.Sprintf("bind 127.0.0.1\nport %s\ndir %q\nsave \"\"\nlogfile log\n%s\n", port, s.dir,
			strings.ReplaceAll(config, "FREE_PORT", FreePort()))
		if err = errors.Join(os.WriteFile(file, []byte(text), 0o600), s.Restart()); err == nil {
			return s, nil
		}
		s.Close()
	}
	return nil, err
}

// FreePort returns a loopback port that is free now.
func FreePort() string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	defer listener.Close()
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

// Real reports whether the server is a redis-server.
func (s *Server) Real() bool { return s.mini == nil }

// Restart starts a real server that has been killed, empty and on the same port.
func (s *Server) Restart() error {
	process, exited := exec.Command(Binary(), s.args...), make(chan struct{})
	if err := process.Start(); err != nil {
		return err
	}
	s.process, s.exited = process, exited
	go func() {
		_ = process.Wait() // it is always killed
		close(exited)
	}()
	log := filepath.Join(s.dir, "log")
	for deadline := time.Now().Add(20 * time.Second); time.Now().Before(deadline); {
		select {
		case <-exited:
			text, _ := os.ReadFile(log)
			return fmt.Errorf("redis-server exited: %s", text)
		case <-time.After(5 * time.Millisecond):
		}
		// The log shows that it is this process which has the port.
		if text, _ := os.ReadFile(log); strings.Contains(string(text), "Ready to accept") || strings.Contains(string(text), "+monitor") {
			return os.Remove(log)
		}
	}
	return errors.New("redis-server did not start")
}

// Signal sends a signal to a real server, such as the one that freezes it.
func (s *Server) Signal(signal os.Signal) { _ = s.process.Process.Signal(signal) }

// Kill ends a real server at once.
func (s *Server) Kill() {
	if s.process != nil {
		s.Signal(os.Kill)
		<-s.exited
	}
}

// Close ends the server and removes its files.
func (s *Server) Close() {
	if s.mini != nil {
		s.mini.Close()
		return
	}
	s.Kill()
	_ = os.RemoveAll(s.dir)
}

// Forget deletes a miniredis's keys that have a prefix. Its expiry slows down as keys pile up.
func (s *Server) Forget(prefix string) {
	for _, key := range s.mini.Keys() {
		if strings.HasPrefix(key, prefix) {
			s.mini.Del(key)
		}
	}
}

// Client returns a new client with go-redis's default settings.
func (s *Server) Client() *redis.Client { return redis.NewClient(&redis.Options{Addr: s.Addr}) }

// Info returns a number from a real server's INFO, such as used_memory. The
// field total_commands_processed includes commands inside scripts.
func Info(rdb redis.UniversalClient, field string) int64 {
	for line := range strings.Lines(rdb.Info(context.Background()).Val()) {
		if value, ok := strings.CutPrefix(line, field+":"); ok {
			n, _ := strconv.ParseInt(strings.TrimSpace(value), 10, 64)
			return n
		}
	}
	return 0
}

// Quiet turns off go-redis's process-wide logging, which faults make noisy.
func Quiet() { redis.SetLogger(quiet{}) }

type quiet struct{}

func (quiet) Printf(context.Context, string, ...any) {}
