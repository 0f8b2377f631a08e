// Package link is corral's one way to Redis. It gives every call a deadline,
// packs concurrent calls into pipelines, stops calling a server that fails,
// and keeps a subscription for notifications.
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

// complaintInterval spaces the log lines about commands that Redis refuses.
const complaintInterval = time.Minute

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

	rdb redis.UniversalClient
	// single is rdb, if that is one server's client. Its calls end with their context.
	single  *redis.Client
	cluster *redis.ClusterClient
	home    *lane
	shards  sync.Map // a Cluster primary's address → *lane

	ctx   context.Context
	stop  context.CancelFunc
	mu    sync.Mutex // orders new workers before Close
	work  sync.WaitGroup
	down  atomic.Int32 // lanes whose breaker is open
	quiet atomic.Int64 // Unix time until which refusals are not logged

	problems problems
	listener
}

// New returns a Link on rdb, or an error if that client cannot keep corral's promises.
func New(rdb redis.UniversalClient, c Config) (*Link, error) {
	l := &Link{Config: c, ID: rand.Text()[:16], Home: c.Namespace + ":{log}", rdb: rdb}
	switch client := rdb.(type) {
	case *redis.Ring:
		return nil, errors.New("a *redis.Ring moves keys between shards when one fails, so two instances " +
			"could hold one lock; use a standalone, Sentinel or Cluster client")
	case *redis.ClusterClient:
		if o := client.Options(); o.ReadOnly || o.RouteByLatency || o.RouteRandomly {
			return nil, errors.New("a *redis.ClusterClient with ReadOnly, RouteByLatency or RouteRandomly " +
				"reads from replicas, which lag behind locks and purges; use a client without them")
		}
		l.cluster = client
	case *redis.Client:
		if o := client.Options(); o.ClientSideCacheConfig != nil || o.ClientSideCache != nil {
			return nil, errors.New("a *redis.Client with client-side caching answers from its own memory, " +
				"which lags behind locks; use a client without it")
		}
		// The copy shares the pool and has options of its own. Its timeout frees the
		// connection of a call that has been abandoned.
		bounded := client.WithTimeout(max(2*c.Timeout, time.Second))
		bounded.Options().ContextTimeoutEnabled = true
		l.rdb, l.single = bounded, bounded
	}
	l.ctx, l.stop = context.WithCancel(context.Background())
	l.home = &lane{link: l, name: "main"}
	l.subscribed = make(chan struct{})
	return l, nil
}

// spawn runs f as a worker that Close waits for.
func (l *Link) spawn(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ctx.Err() == nil {
		l.work.Go(f)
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

// Do runs cmd, which concerns key, within the timeout. After an error cmd may
// still be in use, and must not be read. redis.Nil is not counted as a failure.
func (l *Link) Do(ctx context.Context, key string, cmd redis.Cmder) error {
	err := l.laneFor(key).do(ctx, key, cmd)
	if failure(err) && !redis.HasErrorPrefix(err, "NOSCRIPT") {
		l.failed(err)
	}
	return err
}

// Eval runs a Lua script, and sends its source if Redis does not know its hash.
func (l *Link) Eval(ctx context.Context, script Script, keys []string, args ...any) (*redis.Cmd, error) {
	cmd := evalCommand("evalsha", script.Hash, keys, args)
	err := l.Do(ctx, keys[0], cmd)
	if err != nil && redis.HasErrorPrefix(err, "NOSCRIPT") {
		cmd = evalCommand("eval", script.Source, keys, args)
		err = l.Do(ctx, keys[0], cmd)
	}
	return cmd, err
}

// Script is Lua source and its SHA-1.
type Script struct{ Source, Hash string }

// NewScript hashes source.
func NewScript(source string) Script { return Script{source, redis.NewScript(source).Hash()} }

func evalCommand(name, script string, keys []string, args []any) *redis.Cmd {
	all := append(make([]any, 0, 3+len(keys)+len(args)), name, script, len(keys))
	for _, key := range keys {
		all = append(all, key)
	}
	return redis.NewCmd(context.Background(), append(all, args...)...)
}

func (l *Link) failed(err error) {
	if errors.Is(err, ErrUnavailable) || errors.Is(err, context.Canceled) {
		return
	}
	l.OnError(err)
	// A wrong type is only a foreign value, and is replaced.
	if !refused(err) || redis.HasErrorPrefix(err, "WRONGTYPE") {
		return
	}
	now, until := time.Now(), l.quiet.Load()
	if now.Unix() >= until && l.quiet.CompareAndSwap(until, now.Add(complaintInterval).Unix()) {
		l.Logger.Warn("corral: Redis refuses commands; serving without it", "error", err)
	}
}

// failure reports whether err is more than a missing key.
func failure(err error) bool { return err != nil && !errors.Is(err, redis.Nil) }

// refused reports whether err is a reply, so that the server is alive.
func refused(err error) bool {
	_, isReply := errors.AsType[redis.Error](err)
	return isReply
}
