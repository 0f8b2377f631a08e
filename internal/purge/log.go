package purge

import (
	"context"
	_ "embed"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/corral/corral/internal/clock"
	"github.com/corral/corral/internal/link"
)

// lifetime is how long the log outlives the last instance that used it.
const lifetime = 24 * time.Hour

// The topics of the log's messages. The Lua scripts spell the first three.
const (
	purgeTopic   link.Topic = 'p'
	epochTopic   link.Topic = 'e'
	leftTopic    link.Topic = 'l'
	confirmTopic link.Topic = 'c'
)

var (
	//go:embed open.lua
	openSource string
	//go:embed heartbeat.lua
	heartbeatSource string
	//go:embed append.lua
	appendSource string
	//go:embed leave.lua
	leaveSource string

	heartbeatScript = link.NewScript(openSource + heartbeatSource)
	appendScript    = link.NewScript(openSource + appendSource)
	leaveScript     = link.NewScript(leaveSource)

	errReply = errors.New("unreadable reply from the purge log")
)

// Config configures a Log.
type Config struct {
	// Link is nil for a cache of this process only.
	Link       *link.Link
	Clock      *clock.Clock
	OfflineTTL time.Duration
	Size       int
	// Sweep must check every entry in memory against the index.
	Sweep func()
}

// Log is one instance's end of the purge log. It is safe for concurrent use.
type Log struct {
	Index
	link       *link.Link
	clock      *clock.Clock
	offlineTTL time.Duration
	keys       []string // the state, the records, and one for scratch

	following      atomic.Bool
	trustedUntil   atomic.Int64
	publishRefused atomic.Bool // until a heartbeat finds otherwise
	contact        atomic.Int64
	round          atomic.Pointer[round]
	nudges         chan struct{}
	stop           context.CancelFunc
	stopped        sync.WaitGroup

	// Only the goroutine of run touches these.
	tidied  clock.Instant
	history history

	pending pending
	backlog backlog
}

// New returns a Log. Call it before c.Link.Listen.
func New(c Config) *Log {
	l := &Log{link: c.Link, clock: c.Clock, offlineTTL: c.OfflineTTL, tidied: clock.LongAgo}
	l.round.Store(&round{ended: make(chan struct{})})
	l.size, l.sweep = uint64(c.Size), c.Sweep
	if l.link == nil {
		l.trustedUntil.Store(int64(clock.Never))
		return l
	}
	l.keys = []string{l.link.Home, l.link.Home + ":records", l.link.Home + ":clock"}
	l.nudges = make(chan struct{}, 1)
	l.link.Handle(purgeTopic, l.hear)
	l.link.Handle(epochTopic, func(string) { l.nudge() })
	l.link.Handle(leftTopic, l.pending.confirmAll)
	l.link.Handle(confirmTopic, l.pending.hear)
	l.link.OnGap(l.nudge)
	var ctx context.Context
	ctx, l.stop = context.WithCancel(context.Background())
	l.stopped.Go(func() { l.run(ctx) })
	return l
}

// Close delivers the backlog if it can, and leaves, so that no purge waits for
// this instance. The instance must have stopped serving from the cache.
func (l *Log) Close() error {
	if l.link == nil {
		return nil
	}
	l.stop()
	l.stopped.Wait()
	l.trustedUntil.Store(0)
	l.endRound(true)
	ctx := context.Background()
	err := l.deliverBacklog(ctx)
	if l.following.Load() {
		// If this fails, the membership lapses by itself.
		_, _ = l.link.Eval(ctx, leaveScript, l.keys[:1], l.link.Everyone(), l.link.ID)
	}
	return err
}
