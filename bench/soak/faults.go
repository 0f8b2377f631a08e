//go:build unix

package main

import (
	"context"
	"log"
	"math/rand/v2"
	"syscall"
	"time"

	"github.com/corral/corral/internal/scenarios/redistest"
)

// fault breaks something, and returns what mends it.
type fault struct {
	name  string
	begin func(victim *pod) (mend func())
}

func faults(server *redistest.Server) []fault {
	admin := server.Client()
	command := func(args ...any) func() { return func() { admin.Do(context.Background(), args...) } }
	commands := func(begin, mend func()) func(*pod) func() { return func(*pod) func() { begin(); return mend } }
	link := func(mode redistest.Mode) func(*pod) func() {
		return func(p *pod) func() {
			p.proxy.Set(mode)
			return func() { p.proxy.Set(redistest.Forward) }
		}
	}
	shape := func(latency time.Duration, bitsPerSecond int64) func(*pod) func() {
		return func(p *pod) func() {
			p.proxy.Shape(latency, bitsPerSecond)
			return func() { p.proxy.Shape(roundTrip, 0) }
		}
	}
	return []fault{
		{"Redis frozen", commands(func() { server.Signal(syscall.SIGSTOP) }, func() { server.Signal(syscall.SIGCONT) })},
		{"Redis killed", commands(server.Kill, func() {
			if err := server.Restart(); err != nil {
				log.Print(err)
			}
		})},
		{"Redis full", commands(command("config", "set", "maxmemory", "1"), command("config", "set", "maxmemory", "0"))},
		{"Redis read-only", commands(command("replicaof", "127.0.0.1", redistest.FreePort()), command("replicaof", "no", "one"))},
		{"FLUSHALL", commands(command("flushall"), func() {})},
		{"SCRIPT FLUSH", commands(command("script", "flush"), func() {})},
		{"a pod cut off", link(redistest.Cut)},
		{"a pod black-holed", link(redistest.BlackHole)},
		{"a pod far away", shape(90*time.Millisecond, 0)},
		{"a pod beyond RedisTimeout", shape(300*time.Millisecond, 0)},
		{"a pod on a narrow link", shape(roundTrip, 20e6)},
		{"a pod deaf", func(p *pod) func() { p.proxy.BlackHoleSubscribers(); return func() {} }},
		{"a pod paused", func(p *pod) func() {
			_ = p.command.Process.Signal(syscall.SIGSTOP)
			return func() { _ = p.command.Process.Signal(syscall.SIGCONT) }
		}},
	}
}

// breakThings causes a fault of up to 4 s after each calm of up to 8 s, until ctx ends.
func (s *soak) breakThings(ctx context.Context, server *redistest.Server, random *rand.Rand) {
	pause := func(most time.Duration) {
		select {
		case <-time.After(time.Duration(random.Int64N(int64(most)))):
		case <-ctx.Done():
		}
	}
	all := faults(server)
	for pause(8 * time.Second); ctx.Err() == nil; pause(8 * time.Second) {
		f := all[random.IntN(len(all))]
		s.lastFault.Store(&f.name)
		s.faults.Add(1)
		mend := f.begin(s.pods[random.IntN(len(s.pods))])
		pause(4 * time.Second)
		mend()
	}
}
