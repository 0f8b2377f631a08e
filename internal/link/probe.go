package link

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"
)

const (
	probeInterval = 200 * time.Millisecond
	// maxProbes bounds the probes that a silent server can leave hanging.
	maxProbes = 8
	// connectTimeout allows for a dial, TLS, credentials and go-redis's handshake.
	connectTimeout  = 10 * time.Second
	connectInterval = time.Second
)

// probe returns true once the server that holds key answers in time, and false at Close.
func (l *Link) probe(key string) bool {
	ctx, cancel := context.WithCancel(l.ctx)
	defer cancel()
	l.spawn(func() {
		for l.connect(key); sleep(ctx, connectInterval); {
			l.connect(key)
		}
	})
	answers := make(chan error, maxProbes)
	tick := time.NewTicker(probeInterval)
	defer tick.Stop()
	for pending := 0; ; {
		if pending < maxProbes {
			pending++
			l.spawn(func() { answers <- l.Guard(func() error { return l.ask(ctx, key) }) })
		}
		for waiting := true; waiting; {
			select {
			case err := <-answers:
				if pending--; err == nil {
					return true
				}
			case <-tick.C:
				waiting = false
			case <-ctx.Done():
				return false
			}
		}
	}
}

// ask returns nil if the server is quick enough to be worth calling again.
func (l *Link) ask(ctx context.Context, key string) error {
	if l.cluster != nil {
		l.cluster.ReloadState(ctx) // the key may have a new primary
	}
	if !l.accepts(ctx) {
		return ErrUnavailable
	}
	ctx, cancel := context.WithTimeout(ctx, l.Timeout)
	defer cancel()
	return cmp.Or(l.rdb.Process(ctx, exists(key)), ctx.Err())
}

// connect fills the client's pools, which may take far longer than a call is
// given, and reports a server that is too slow even then.
func (l *Link) connect(key string) {
	if !l.accepts(l.ctx) {
		return
	}
	var took time.Duration
	for range 3 {
		began := time.Now()
		if l.rehearse(key) != nil {
			return
		}
		if took = time.Since(began); took <= l.Timeout {
			return
		}
	}
	l.Report(distant, fmt.Sprintf("Redis takes %v to answer, so corral serves without it; raise RedisTimeout, which is %v",
		took.Round(time.Millisecond), l.Timeout))
}

// rehearse uses as many connections as a session can, and returns nil if all answer.
func (l *Link) rehearse(key string) error {
	ctx, cancel := context.WithTimeout(l.ctx, connectTimeout)
	defer cancel()
	var all errgroup.Group
	for range senders {
		// go-redis may keep a second pool for pipelines.
		for _, cmds := range [][]redis.Cmder{{exists(key)}, {exists(key), exists(key)}} {
			all.Go(func() error {
				l.execute(ctx, l.rdb, cmds...)
				return cmds[0].Err()
			})
		}
	}
	return all.Wait()
}

// accepts reports whether a single server takes connections. It dials past the
// client's pool, which would log every failure for as long as an outage lasts.
func (l *Link) accepts(ctx context.Context) bool {
	if l.single == nil {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, max(2*silence, l.Timeout))
	defer cancel()
	err := l.Guard(func() error {
		o := l.single.Options()
		conn, err := o.Dialer(ctx, o.Network, o.Addr)
		if err == nil {
			_ = conn.Close()
		}
		return err
	})
	return err == nil
}

// isGone reports whether a single server takes no new connection, and does not answer on an old one.
func (l *Link) isGone(ctx context.Context) bool {
	if l.accepts(ctx) {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, l.Timeout/4)
	defer cancel()
	return l.Guard(func() error { return l.rdb.Process(ctx, exists(l.Home)) }) != nil
}

// exists returns the smallest call that reaches the server which holds key.
func exists(key string) redis.Cmder { return redis.NewIntCmd(context.Background(), "exists", key) }
