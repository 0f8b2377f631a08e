package locks_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/corral/corral/internal/scenarios/redistest"
	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/locks"
)

func TestMain(m *testing.M) { rig.Main(m) }

// start returns a locker behind a proxy, on a client without timeouts, and a direct client.
func start(t *testing.T, o locks.Options) (*locks.Locker, *redistest.Proxy, *redis.Client) {
	t.Parallel()
	proxy, err := redistest.NewProxy(rig.Redis.Addr)
	rig.Must(t, err)
	proxied, direct := redis.NewClient(&redis.Options{Addr: proxy.Addr, ReadTimeout: -1}), rig.Redis.Client()
	t.Cleanup(func() {
		proxy.Close()
		rig.Must(t, errors.Join(direct.Del(context.Background(), t.Name()).Err(), proxied.Close(), direct.Close()))
	})
	locker, err := locks.New(proxied, o)
	rig.Must(t, err)
	return locker, proxy, direct
}

func take(t *testing.T, locker *locks.Locker) *locks.Lease {
	t.Helper()
	lease, err := locker.TryLock(t.Context(), t.Name())
	rig.Must(t, err)
	t.Cleanup(lease.Stop)
	return lease
}

func TestOneHolderAtATimeEachWithItsOwnToken(t *testing.T) {
	locker, _, direct := start(t, locks.Options{TTL: time.Hour, Timeout: rig.Patience})
	first := take(t, locker)
	_, err := locker.TryLock(t.Context(), t.Name())
	rig.Equal(t, "a second attempt", err, locks.ErrHeld)
	rig.Equal(t, "the key's value", direct.Get(t.Context(), t.Name()).Val(), first.Token())
	rig.Must(t, first.Release(t.Context()))
	rig.Equal(t, "a second release", first.Release(t.Context()), locks.ErrLost)
	second := take(t, locker)
	rig.Equal(t, "a release by the earlier holder", first.Release(t.Context()), locks.ErrLost)
	rig.Equal(t, "the key's value", direct.Get(t.Context(), t.Name()).Val(), second.Token())
	rig.Equal(t, "the tokens are the same", first.Token() == second.Token(), false)
}

func TestLeaseRenewsItselfUntilStopped(t *testing.T) {
	const ttl = 1500 * time.Millisecond
	locker, _, direct := start(t, locks.Options{TTL: ttl, Timeout: rig.Patience})
	lease := take(t, locker)
	select {
	case <-lease.Lost():
		t.Fatal("the lease was lost")
	case <-time.After(2 * ttl):
	}
	rig.Equal(t, "the key's value", direct.Get(t.Context(), t.Name()).Val(), lease.Token())
	lease.Stop()
	rig.Until(t, "the lock has lapsed", func() bool { return direct.Exists(t.Context(), t.Name()).Val() == 0 })
}

func TestHolderIsToldWhenAnotherHasTheLock(t *testing.T) {
	locker, _, direct := start(t, locks.Options{Timeout: rig.Patience})
	lease := take(t, locker)
	rig.Must(t, direct.Set(t.Context(), t.Name(), "another", 0).Err())
	rig.Receive(t, "the loss", lease.Lost())
	rig.Equal(t, "Release", lease.Release(t.Context()), locks.ErrLost)
	rig.Equal(t, "the key's value", direct.Get(t.Context(), t.Name()).Val(), "another")
}

func TestSilentRedisIsUnavailableNotHeld(t *testing.T) {
	locker, proxy, _ := start(t, locks.Options{Timeout: time.Second})
	lease := take(t, locker)
	proxy.Set(redistest.BlackHole)
	_, err := locker.TryLock(t.Context(), t.Name())
	rig.Equal(t, "TryLock is unavailable", errors.Is(err, locks.ErrUnavailable) && !errors.Is(err, locks.ErrHeld), true)
	rig.Receive(t, "the loss", lease.Lost())
	rig.Equal(t, "Release is unavailable", errors.Is(lease.Release(t.Context()), locks.ErrUnavailable), true)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = locker.TryLock(ctx, t.Name())
	rig.Equal(t, "TryLock after its context's end", err, context.Canceled)
}

func TestBadOptionsAreRefused(t *testing.T) {
	_, _, direct := start(t, locks.Options{})
	for _, o := range []locks.Options{{TTL: 2}, {Timeout: -1}} {
		_, err := locks.New(direct, o)
		rig.Equal(t, "it is refused", err != nil, true)
	}
}

// panicky is a go-redis hook that panics at every script.
type panicky struct{}

func (panicky) DialHook(next redis.DialHook) redis.DialHook { return next }

func (panicky) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (panicky) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if cmd.Name() == "evalsha" {
			panic("the hook is broken")
		}
		return next(ctx, cmd)
	}
}

func TestHookThatPanicsCostsTheLeaseAndNotTheProcess(t *testing.T) {
	_, _, client := start(t, locks.Options{})
	client.AddHook(panicky{})
	locker, err := locks.New(client, locks.Options{TTL: time.Second, Timeout: rig.Patience})
	rig.Must(t, err)
	lease := take(t, locker)
	rig.Receive(t, "the loss of a lease that cannot be renewed", lease.Lost())
	rig.Equal(t, "the release fails", errors.Is(lease.Release(t.Context()), locks.ErrUnavailable), true)
}
