package link

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// maxLoan is short, because others may come to need the connection meanwhile.
	maxLoan = 32 * time.Millisecond
	// loanAfter is how many lone reads must share a deadline before a loan is worth its cost.
	loanAfter = 16
	// The pool is the user's. It lends only while less than one part in loanShare is in use.
	loanShare = 8
)

var errNoLoan = errors.New("no connection is on loan")

// loan is a connection that a session keeps for a streak of lone reads. The pool
// checks a connection with a system call each time it hands one out, which costs
// about as much as all of corral's work on a hit.
type loan struct {
	mu      sync.Mutex
	bounded context.Context // the deadline that the streak shares
	streak  int
	conn    *redis.Conn // nil if the pool had none to spare, or it has failed
	due     *time.Timer // ends a loan that no later read has ended
}

// readOnLoan tries a GET once. Unlike the pool, it may meet a connection that
// the server has closed, so it takes nothing that is unsafe to send again.
func (s *session) readOnLoan(bounded context.Context, cmd redis.Cmder) error {
	if cmd.Name() != "get" {
		return errNoLoan
	}
	l := &s.loan
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.bounded != bounded {
		l.giveBack()
		l.bounded = bounded
	}
	if l.streak++; l.streak == loanAfter && s.ctx.Err() == nil {
		if l.conn = borrow(s.link.single); l.conn != nil {
			l.due = time.AfterFunc(s.link.loanTime, l.end)
		}
	}
	if l.conn == nil {
		return errNoLoan
	}
	err := l.conn.Process(bounded, cmd)
	if failure(err) {
		l.giveBack()
	}
	return err
}

// borrow returns one of the client's connections, or nil if it has none to spare.
func borrow(client *redis.Client) *redis.Conn {
	own := client.WithTimeout(client.Options().ReadTimeout) // for options of its own
	o, pool := own.Options(), own.PoolStats()
	size := o.PoolSize
	for _, limit := range [...]int{o.MaxActiveConns, o.MaxIdleConns} {
		if limit > 0 {
			size = min(size, limit)
		}
	}
	// A Sentinel client's push handlers are not in its options, so they would miss what comes on a loan.
	deaf := o.Protocol == 3 && o.PushNotificationProcessor == nil
	if deaf || pool.IdleConns == 0 || int(pool.TotalConns-pool.IdleConns) >= size/loanShare {
		return nil
	}
	o.MaxRetries = 0 // they would all go to the same connection
	return own.Conn()
}

// end waits for any read, and gives the connection back.
func (l *loan) end() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.giveBack()
}

func (l *loan) giveBack() {
	if l.streak = 0; l.conn != nil {
		l.due.Stop()
		_ = l.conn.Close() // the pool drops a connection that has failed
		l.conn = nil
	}
}
