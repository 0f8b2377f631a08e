package link

import (
	"context"
	"errors"
	"os"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// silence is how long a subscription may be quiet before it is pinged, and
	// then before it is given up. go-redis's own check only writes.
	silence             = time.Second
	resubscribeDelay    = 100 * time.Millisecond
	maxResubscribeDelay = 3 * time.Second
	subscribeChannels   = 2
	maxAside            = 16
)

// Topic is a message's first byte, and says who handles the rest.
type Topic byte

type listener struct {
	handlers map[Topic]func(message string)
	onGap    []func()
	ready    chan struct{}
}

// Handle sends a topic's messages to f, which must not block. Call it before Listen.
func (l *Link) Handle(topic Topic, f func(message string)) {
	if l.handlers == nil {
		l.handlers = map[Topic]func(string){}
	}
	l.handlers[topic] = f
}

// HandleAside is Handle for an f that takes time. It runs off the subscription's
// goroutine, and a message is dropped if too many are being handled.
func (l *Link) HandleAside(topic Topic, f func(message string)) {
	busy := make(chan struct{}, maxAside)
	l.Handle(topic, func(message string) {
		select {
		case busy <- struct{}{}:
			l.spawn(func() {
				defer func() { <-busy }()
				f(message)
			})
		default:
		}
	})
}

// OnGap has f called whenever messages may have been missed. Call it before Listen.
func (l *Link) OnGap(f func()) { l.onGap = append(l.onGap, f) }

func (l *Link) gap() {
	for _, f := range l.onGap {
		f()
	}
}

// Everyone returns the channel that all instances hear.
func (l *Link) Everyone() string { return l.Home + ":all" }

// Channel returns the channel that one instance hears.
func (l *Link) Channel(instance string) string { return l.Home + ":to:" + instance }

// Tell sends a message on a channel, if that can be done without waiting.
func (l *Link) Tell(channel string, topic Topic, message string) {
	cmd := redis.NewIntCmd(l.ctx, "publish", channel, string(topic)+message)
	cmd.SetFirstKeyPos(1) // where PUBLISH is sharded, only the channel's own shard takes it
	l.home.post(cmd)
}

// Ready is closed once the first attempts to connect and to subscribe have ended, well or not.
func (l *Link) Ready() <-chan struct{} { return l.ready }

// AwaitReady waits for Ready, at most for the timeout. Answers come by the
// subscription, which a new process may still lack.
func (l *Link) AwaitReady(ctx context.Context) {
	select {
	case <-l.ready:
	case <-ctx.Done():
	case <-time.After(l.Timeout):
	}
}

// Listen connects, and keeps a subscription until Close or until stop is called.
// Once that has returned, a working Redis no longer counts this instance among the receivers.
func (l *Link) Listen() (stop func()) {
	ctx, cancel := context.WithCancel(l.ctx)
	tried, ended := make(chan struct{}), make(chan struct{})
	l.spawn(func() {
		defer close(ended)
		onTried := sync.OnceFunc(func() { close(tried) })
		defer onTried()
		l.listen(ctx, onTried)
	})
	l.spawn(func() {
		defer close(l.ready)
		l.connect(l.Home)
		select {
		case <-tried:
		case <-l.ctx.Done():
		}
	})
	return func() {
		if cancel(); l.Healthy() {
			select {
			case <-ended:
			case <-time.After(min(l.Timeout, silence)):
			}
		}
	}
}

// listen subscribes again and again, and ever more slowly if a working server will not have it.
func (l *Link) listen(ctx context.Context, onTried func()) {
	for delay := resubscribeDelay; ctx.Err() == nil; {
		var stood bool
		err := l.Guard(func() error { return l.receive(ctx, func() { stood = true; onTried() }) })
		// The client's pool would go on dialling for longer than a call is given.
		if s := l.home.current(); stood && s != nil && l.isGone(ctx) && ctx.Err() == nil {
			l.home.trip(s, l.Home, err)
		}
		if stood || !l.Healthy() {
			delay = resubscribeDelay
		} else {
			delay = min(2*delay, maxResubscribeDelay)
		}
		// Some proxies hang up where Redis would refuse.
		if Forbidden(err) || delay == maxResubscribeDelay && l.home.works() {
			l.ReportChannels("SUBSCRIBE")
		}
		onTried()
		for sleep(ctx, delay) && !l.accepts(ctx) {
			delay = resubscribeDelay
		}
	}
}

// receive handles the messages of one connection, until it fails.
func (l *Link) receive(ctx context.Context, onSubscribed func()) error {
	subscription := l.rdb.Subscribe(ctx)
	open, closeIt := context.WithCancel(l.ctx)
	defer closeIt()
	l.spawn(func() {
		select {
		case <-ctx.Done():
			_ = subscription.Unsubscribe(open) // its reply ends the loop below
		case <-open.Done():
		}
		<-open.Done()
		_ = subscription.Close() // also interrupts a read
	})
	if err := subscription.Subscribe(ctx, l.Everyone(), l.Channel(l.ID)); err != nil {
		return err
	}
	for pinged := false; ; {
		received, err := subscription.ReceiveTimeout(open, max(silence, l.Timeout))
		if errors.Is(err, os.ErrDeadlineExceeded) && !pinged {
			pinged, err = true, subscription.Ping(open)
		} else {
			pinged = false
		}
		if err != nil {
			return err
		}
		switch m := received.(type) {
		case *redis.Subscription:
			if m.Count == 0 {
				return nil
			}
			if m.Count == subscribeChannels {
				onSubscribed()
				l.gap()
			}
		case *redis.Message:
			if m.Payload != "" && l.handlers[Topic(m.Payload[0])] != nil {
				l.handlers[Topic(m.Payload[0])](m.Payload[1:])
			}
		}
	}
}
