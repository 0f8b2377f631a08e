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
	silence           = time.Second
	resubscribeDelay  = 100 * time.Millisecond
	subscribeChannels = 2
)

// Topic is a message's first byte, and says who handles the rest.
type Topic byte

type listener struct {
	handlers   map[Topic]func(message string)
	onGap      []func()
	subscribed chan struct{}
	attempted  sync.Once
}

// Handle sends a topic's messages to f, which must not block. Call it before Listen.
func (l *Link) Handle(topic Topic, f func(message string)) {
	if l.handlers == nil {
		l.handlers = map[Topic]func(string){}
	}
	l.handlers[topic] = f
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

// Tell sends a message to one instance, if that can be done without waiting.
func (l *Link) Tell(instance string, topic Topic, message string) {
	l.home.post(redis.NewIntCmd(l.ctx, "publish", l.Channel(instance), string(topic)+message))
}

// Subscribed is closed once the first attempt to subscribe has ended, well or not.
func (l *Link) Subscribed() <-chan struct{} { return l.subscribed }

// Listen keeps a subscription until Close or until stop is called. Once that has
// returned, a working Redis no longer counts this instance among the receivers.
func (l *Link) Listen() (stop func()) {
	ctx, cancel := context.WithCancel(l.ctx)
	ended := make(chan struct{})
	l.spawn(func() {
		defer close(ended)
		for ctx.Err() == nil {
			if err := l.receive(ctx); refused(err) {
				l.OnError(err)
				l.Report("subscribe", "Redis refuses SUBSCRIBE ("+err.Error()+"), so waiters and purges are slow; "+
					"grant +subscribe and the channels &"+l.Namespace+":*, or connect without a proxy")
			}
			l.attempted.Do(func() { close(l.subscribed) })
			l.awaitServer(ctx)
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

// awaitServer pauses until it is worth subscribing again, or ctx ends.
func (l *Link) awaitServer(ctx context.Context) {
	for accepts := false; !accepts; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(resubscribeDelay):
		}
		bounded, cancel := context.WithTimeout(ctx, max(silence, l.Timeout))
		accepts = l.accepts(bounded)
		cancel()
	}
}

// receive handles the messages of one connection, until it fails.
func (l *Link) receive(ctx context.Context) error {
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
		if m, ok := received.(*redis.Subscription); ok && m.Count == 0 {
			return nil
		}
		l.dispatch(received)
	}
}

func (l *Link) dispatch(received any) {
	switch m := received.(type) {
	case *redis.Subscription:
		if m.Count == subscribeChannels {
			l.Resolve("subscribe")
			l.attempted.Do(func() { close(l.subscribed) })
			l.gap()
		}
	case *redis.Message:
		if m.Payload != "" && l.handlers[Topic(m.Payload[0])] != nil {
			l.handlers[Topic(m.Payload[0])](m.Payload[1:])
		}
	}
}
