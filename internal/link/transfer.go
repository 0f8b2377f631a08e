package link

import (
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// Large is the size from which a value must go by Transfer. A 64 KiB body
	// and its head stay below it.
	Large = 80 << 10
	// maxTransfers bounds the memory and the connections that large values take at one server.
	maxTransfers = 4
	// timePerByte allows a transfer a second for each MiB.
	timePerByte = time.Second / (1 << 20)
)

var errSlowTransfer = errors.New("a large value did not cross to or from redis in time")

// Transfer is Do for a command that moves size bytes. It has a connection to
// itself, so no small call waits behind it, and a deadline that allows for its
// size. It may wait as long again for its turn. It never opens the breaker.
func (l *Link) Transfer(key string, size int, cmd redis.Cmder) error {
	allowed := l.Timeout + time.Second + time.Duration(size)*timePerByte // the second is for connecting
	err := l.laneFor(key).transfer(key, allowed, cmd)
	l.noteError(err)
	return err
}

func (n *lane) transfer(key string, allowed time.Duration, cmd redis.Cmder) error {
	l, s := n.link, n.current()
	if s == nil {
		return ErrUnavailable
	}
	select {
	case s.transfers <- struct{}{}:
	case <-time.After(allowed):
		return errBusy
	case <-s.ctx.Done():
		return ErrUnavailable
	}
	ctx, cancel := context.WithTimeout(s.ctx, allowed)
	defer cancel()
	done := make(chan struct{})
	l.spawn(func() {
		l.execute(ctx, l.bulk, cmd)
		<-s.transfers
		close(done)
	})
	for ctx.Err() == nil && n.current() == s {
		select {
		case <-done:
			return cmd.Err()
		case <-ctx.Done():
		case <-time.After(l.Timeout / 2):
			// Only small calls can tell a long transfer from a server that has stopped.
			_ = n.do(ctx, key, exists(key))
		}
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return errSlowTransfer
	}
	return ErrUnavailable
}
