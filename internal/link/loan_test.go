package link

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/corral/corral/internal/scenarios/redistest"
)

// lender is a user's client with an idle connection, behind a proxy.
type lender struct {
	*redis.Client
	t     *testing.T
	proxy *redistest.Proxy
}

func newLender(t *testing.T, o redis.Options) lender {
	server, err := redistest.StartAny()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	proxy, err := redistest.NewProxy(server.Addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(proxy.Close)
	o.Addr = proxy.Addr
	c := lender{redis.NewClient(&o), t, proxy}
	t.Cleanup(func() { _ = c.Close() })
	c.set()
	return c
}

func (c lender) set() {
	c.t.Helper()
	if err := c.Set(c.t.Context(), "key", "value", 0).Err(); err != nil {
		c.t.Fatal(err)
	}
}

// link returns a link whose streaks and loans outlast the test.
func (c lender) link() *Link {
	l := c.plainLink()
	l.loanTime = time.Hour
	return l
}

func (c lender) plainLink() *Link {
	l, err := New(c.Client, Config{Timeout: 30 * time.Minute, Logger: slog.New(slog.DiscardHandler), OnError: func(err error) { c.t.Error(err) }})
	if err != nil {
		c.t.Fatal(err)
	}
	c.t.Cleanup(l.Close)
	return l
}

// get makes a lone call, which needs a context without an end.
func (c lender) get(l *Link, key string) string {
	c.t.Helper()
	cmd := redis.NewStringCmd(c.t.Context(), "get", key)
	if err := l.Do(context.Background(), key, cmd); err != nil && !errors.Is(err, redis.Nil) {
		c.t.Fatal(err)
	}
	return cmd.Val()
}

// streak makes enough reads to ask for a loan.
func (c lender) streak(l *Link) {
	c.t.Helper()
	for range loanAfter {
		c.get(l, "key")
	}
}

func (c lender) lent() int {
	pool := c.PoolStats()
	return int(pool.TotalConns - pool.IdleConns)
}

func TestLoneReadsShareOneLoanUntilClose(t *testing.T) {
	c := newLender(t, redis.Options{PoolSize: loanShare})
	l, before := c.link(), c.PoolStats().Hits
	for range 50 {
		if found, missing := c.get(l, "key"), c.get(l, "other"); found != "value" || missing != "" {
			t.Fatalf("read %q and %q", found, missing)
		}
	}
	if taken := c.PoolStats().Hits - before; taken != loanAfter {
		t.Errorf("100 reads took a connection from the pool %d times", taken)
	}
	if l.Close(); c.lent() != 0 {
		t.Error("Close kept a connection")
	}
}

func TestLoanEndsByItself(t *testing.T) {
	c := newLender(t, redis.Options{PoolSize: loanShare, PoolTimeout: time.Minute})
	c.streak(c.plainLink())
	for range loanShare { // the last one waits for the loan to end
		conn := c.Conn()
		t.Cleanup(func() { _ = conn.Close() })
		if err := conn.Ping(t.Context()).Err(); err != nil {
			t.Fatal(err)
		}
	}
}

func TestLoansLeaveMostOfThePoolToItsOwner(t *testing.T) {
	for _, want := range []struct{ size, active, idle, lent int }{
		{size: 1}, {size: loanShare - 1}, {size: 100, active: 2}, {size: 100, idle: 1}, {size: 2 * loanShare, lent: 2},
	} {
		c := newLender(t, redis.Options{PoolSize: want.size, MaxActiveConns: want.active, MaxIdleConns: want.idle})
		for range 5 {
			c.streak(c.link())
			c.set()
		}
		if c.lent() != want.lent {
			t.Errorf("%+v: five links hold %d connections", want, c.lent())
		}
	}
}

func TestReadOnAClosedLoanGoesToThePool(t *testing.T) {
	// A retry on the closed connection would outlast the timeout.
	c := newLender(t, redis.Options{PoolSize: loanShare, MinRetryBackoff: time.Hour, MaxRetryBackoff: time.Hour})
	l := c.link()
	c.streak(l)
	c.proxy.Set(redistest.Cut)
	c.proxy.Set(redistest.Forward)
	if got := c.get(l, "key"); got != "value" || !l.Healthy() || c.lent() != 0 {
		t.Errorf("read %q; healthy: %v; %d connections held", got, l.Healthy(), c.lent())
	}
}

func TestOnlyReadsUseALoan(t *testing.T) {
	c := newLender(t, redis.Options{PoolSize: loanShare})
	l := c.link()
	for range 2 * loanAfter {
		if err := l.Do(context.Background(), "n", redis.NewIntCmd(t.Context(), "incr", "n")); err != nil || c.lent() != 0 {
			t.Fatalf("writes hold %d connections; error: %v", c.lent(), err)
		}
	}
}

func TestOccasionalReadsHoldNoLoan(t *testing.T) {
	c := newLender(t, redis.Options{PoolSize: loanShare})
	l := c.link()
	c.streak(l)
	for i := range 2 * loanAfter {
		l.home.current().limit.Store(nil) // as if its period had passed
		if c.get(l, "key"); c.lent() != 0 {
			t.Fatalf("a connection is held after read %d", i)
		}
	}
}

func TestNoLoanWherePushesWouldBeLost(t *testing.T) {
	c := newLender(t, redis.Options{PoolSize: loanShare})
	c.Options().PushNotificationProcessor = nil // as NewFailoverClient leaves it
	if c.streak(c.link()); c.lent() != 0 {
		t.Error("a connection is held")
	}
}
