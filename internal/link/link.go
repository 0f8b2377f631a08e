// Package link is corral's one way to Redis. It gives every call a deadline,
// packs concurrent calls into pipelines, stops calling a server that fails,
// and keeps a subscription for notifications.
//
// The client is only ever called on the link's own goroutines, so a dialer, a
// credentials provider or a hook that blocks or panics cannot harm a request.
package link

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// ErrUnavailable is returned at once, in place of a call to a server that is failing.
var ErrUnavailable = errors.New("redis is unavailable")

// Config configures a Link.
type Config struct {
	Namespace string
	Timeout   time.Duration
	Logger    *slog.Logger
	// OnError is told of each failed call.
	OnError func(error)
}

// Link is safe for concurrent use.
type Link struct {
	Config
	// ID names this instance to the others.
	ID string
	// Home begins the purge log's keys and all channels, and puts them in one Cluster slot.
	Home string

	rdb     redis.UniversalClient
	bulk    redis.UniversalClient // rdb without a timeout of its own, if it can be had so
	single  *redis.Client         // the client beneath rdb, if that is one server's
	cluster *redis.ClusterClient  // or a Cluster's
	home    *lane
	shards  sync.Map // a Cluster primary's address → *lane

	ctx  context.Context
	stop context.CancelFunc
	mu   sync.Mutex // orders new workers before Close
	work sync.WaitGroup
	down atomic.Int32 // lanes whose breaker is open

	problems problems
	listener
}

// New returns a Link on rdb, or an error if that client cannot keep corral's promises.
func New(rdb redis.UniversalClient, c Config) (*Link, error) {
	inner := unwrap(rdb)
	if err := vet(inner); err != nil {
		return nil, err
	}
	l := &Link{Config: c, ID: rand.Text()[:16], Home: HomeOf(c.Namespace), rdb: rdb, bulk: rdb}
	l.single, _ = inner.(*redis.Client)
	l.cluster, _ = inner.(*redis.ClusterClient)
	if client, ok := rdb.(*redis.Client); ok {
		// This timeout frees the connection of a call that has been abandoned.
		l.rdb, l.bulk = withTimeout(client, max(2*c.Timeout, time.Second)), withTimeout(client, 0)
	}
	l.ctx, l.stop = context.WithCancel(context.Background())
	l.home = &lane{link: l, name: "main"}
	l.ready = make(chan struct{})
	return l, nil
}

// HomeOf returns the Home of a namespace.
func HomeOf(namespace string) string { return namespace + ":{log}" }

// withTimeout returns a client on the same pool whose calls also end at their context's deadline.
// It retries without a pause, so that a broken connection opens the breaker at once.
func withTimeout(client *redis.Client, timeout time.Duration) *redis.Client {
	client = client.WithTimeout(timeout)
	o := client.Options()
	o.ContextTimeoutEnabled, o.MinRetryBackoff = true, 0
	return client
}

// spawn runs f as a worker that Close waits for.
func (l *Link) spawn(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ctx.Err() == nil {
		l.work.Go(func() { _ = l.Guard(func() error { f(); return nil }) })
	}
}

// Close stops the workers and waits for them. Calls then fail at once.
func (l *Link) Close() {
	l.mu.Lock()
	l.stop()
	l.mu.Unlock()
	l.gap()
	l.work.Wait()
}

// Healthy reports whether every breaker is closed.
func (l *Link) Healthy() bool { return l.down.Load() == 0 }

// laneFor gives each Cluster shard its own pipelines and breaker. Only the
// purge log is used before the client knows the shards, and it has its own lane.
func (l *Link) laneFor(key string) *lane {
	if l.cluster == nil || strings.HasPrefix(key, l.Home) {
		return l.home
	}
	primary, err := l.cluster.MasterForKey(l.ctx, key)
	if err != nil {
		return l.home
	}
	address := primary.Options().Addr
	shard, known := l.shards.Load(address)
	if !known {
		shard, _ = l.shards.LoadOrStore(address, &lane{link: l, name: address})
	}
	return shard.(*lane)
}

// Do runs commands that concern key, in one round trip and within the timeout.
// It returns the first one's error, or a failure of any. After a failure they
// may still be in use, and must not be read. redis.Nil is not a failure.
func (l *Link) Do(ctx context.Context, key string, cmds ...redis.Cmder) error {
	err := l.laneFor(key).do(ctx, key, cmds...)
	l.noteError(err)
	return err
}

// noteError tells the user of a call that has failed.
func (l *Link) noteError(err error) {
	if !failure(err) || errors.Is(err, ErrUnavailable) || errors.Is(err, context.Canceled) || UnknownScript(err) {
		return
	}
	_ = l.Guard(func() error { l.OnError(err); return nil })
	if refused(err) {
		l.reportRefusal(err)
	}
}

// failure reports whether err is more than a missing key or a foreign value, which is replaced.
func failure(err error) bool { return err != nil && !errors.Is(err, redis.Nil) && !WrongType(err) }

// WrongType reports whether err says that a key holds a value of another type.
func WrongType(err error) bool { return err != nil && redis.HasErrorPrefix(err, "WRONGTYPE") }

// Forbidden reports whether err says that the server lacks a command, or the user the right to it.
func Forbidden(err error) bool {
	return refused(err) && (redis.HasErrorPrefix(err, "NOPERM") || redis.HasErrorPrefix(err, "unknown command") ||
		redis.HasErrorPrefix(err, "unsupported command"))
}

// refused reports whether err is a reply, so that the server is alive.
func refused(err error) bool {
	_, isReply := errors.AsType[redis.Error](err)
	return isReply
}

// sleep reports whether ctx lasted for d.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
