package locks

import (
	"context"
	"fmt"
	"time"

	redsyncredis "github.com/go-redsync/redsync/v4/redis"
)

// boundedPool makes calls return when their context ends, which go-redis does
// only if the client was built with ContextTimeoutEnabled.
type boundedPool struct{ redsyncredis.Pool }

func (p boundedPool) Get(ctx context.Context) (redsyncredis.Conn, error) {
	conn, err := p.Pool.Get(ctx)
	return boundedConn{conn, ctx}, err
}

type boundedConn struct {
	redsyncredis.Conn
	ctx context.Context
}

func (c boundedConn) SetNX(name, value string, expiry time.Duration) (bool, error) {
	return within(c.ctx, func() (bool, error) { return c.Conn.SetNX(name, value, expiry) })
}

func (c boundedConn) Eval(script *redsyncredis.Script, keysAndArgs ...any) (any, error) {
	return within(c.ctx, func() (any, error) { return c.Conn.Eval(script, keysAndArgs...) })
}

func within[T any](ctx context.Context, call func() (T, error)) (zero T, _ error) {
	var value T
	done := make(chan error, 1)
	go func() {
		var err error
		defer func() {
			if p := recover(); p != nil { // of one of the client's hooks, where no caller could catch it
				err = fmt.Errorf("panic: %v", p)
			}
			done <- err
		}()
		value, err = call()
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return zero, ctx.Err()
	}
}
