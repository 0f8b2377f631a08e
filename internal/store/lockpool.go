package store

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	redsyncredis "github.com/go-redsync/redsync/v4/redis"
	"github.com/redis/go-redis/v9"

	"github.com/corral/corral/internal/link"
)

// lockPool sends redsync's commands through the link, so that they share its
// pipelines, deadline and breaker.
type lockPool struct{ link *link.Link }

// attempt is one try for a lock. It goes through redsync in the context.
type attempt struct {
	// reads follow the SET in its round trip.
	reads []redis.Cmder
	// held is set if another has the lock. redsync undoes every failed attempt, and that one has nothing to undo.
	held atomic.Bool
}

type attemptKey struct{}

func (p lockPool) Get(ctx context.Context) (redsyncredis.Conn, error) {
	return &lockConn{link: p.link, ctx: ctx}, nil
}

// lockConn has the three methods that taking, extending and releasing call.
type lockConn struct {
	redsyncredis.Conn
	link *link.Link
	ctx  context.Context
}

// SetNX is bounded by the link's deadline alone.
func (c *lockConn) SetNX(name, value string, expiry time.Duration) (bool, error) {
	a, set := c.ctx.Value(attemptKey{}).(*attempt), redis.NewStatusCmd(c.ctx, "set", name, value, "nx", "px", expiry.Milliseconds())
	err := c.link.Do(context.Background(), name, append([]redis.Cmder{set}, a.reads...)...)
	if link.Forbidden(err) { // it may be a read that was refused
		err = set.Err()
	}
	if errors.Is(err, redis.Nil) {
		a.held.Store(true)
		return false, nil
	}
	return err == nil, err
}

func (c *lockConn) Eval(script *redsyncredis.Script, keyAndArgs ...any) (any, error) {
	if a, ok := c.ctx.Value(attemptKey{}).(*attempt); ok && a.held.Load() {
		return int64(0), nil
	}
	key, _ := keyAndArgs[0].(string)
	reply, err := c.link.Eval(c.ctx, link.Script{Source: script.Src, Hash: script.Hash}, []string{key}, keyAndArgs[1:]...)
	if err != nil {
		return nil, err
	}
	return reply.Val(), nil
}

func (c *lockConn) Close() error { return nil }
