package redistest

import (
	"bytes"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// Proxy stands between one client and a server on loopback, and slows or breaks their connections.
type Proxy struct {
	Addr string

	listener      net.Listener
	work          sync.WaitGroup
	subscriptions atomic.Int64
	up, down      wire
	held          atomic.Pointer[<-chan struct{}]

	mu     sync.Mutex
	mode   Mode
	target string
	pipes  map[*pipe]struct{}
}

// Mode says what a Proxy does with connections.
type Mode int

// The modes.
const (
	// Forward passes new connections on. Those that are black-holed stay so.
	Forward Mode = iota
	// Cut closes all connections, and new ones at once.
	Cut
	// BlackHole keeps all connections open, and drops their bytes for good.
	BlackHole
)

type pipe struct {
	client, server     net.Conn
	silent, subscriber atomic.Bool
}

// NewProxy starts a proxy to target.
func NewProxy(target string) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{Addr: listener.Addr().String(), listener: listener, target: target, pipes: map[*pipe]struct{}{}}
	p.work.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			p.work.Go(func() { p.accept(client) })
		}
	})
	return p, nil
}

func (p *Proxy) accept(client net.Conn) {
	server, err := p.dial()
	if err != nil {
		_ = client.Close()
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	c := &pipe{client: client, server: server}
	if p.mode == Cut {
		c.close()
		return
	}
	c.silent.Store(p.mode == BlackHole)
	p.pipes[c] = struct{}{}
	p.work.Go(func() { p.copy(c, server, client, &p.up) })
	p.work.Go(func() { p.copy(c, client, server, &p.down) })
}

// dial spares the server the connections that would be cut at once.
func (p *Proxy) dial() (net.Conn, error) {
	p.mu.Lock()
	mode, target := p.mode, p.target
	p.mu.Unlock()
	if mode == Cut {
		return nil, net.ErrClosed
	}
	return net.Dial("tcp", target)
}

// Retarget sends new connections to another server, as an endpoint does after a failover.
func (p *Proxy) Retarget(target string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.target = target
}

// packet is bytes on their way.
type packet struct {
	data []byte
	due  time.Time
}

func (p *Proxy) copy(c *pipe, to, from net.Conn, w *wire) {
	packets := make(chan packet, 256)
	p.work.Go(func() { p.deliver(c, to, packets) })
	defer close(packets)
	buffer := make([]byte, 32<<10)
	for n, err := from.Read(buffer); err == nil; n, err = from.Read(buffer) {
		if from == c.client && bytes.Contains(buffer[:n], []byte("\r\nsubscribe\r\n")) {
			c.subscriber.Store(true)
			p.subscriptions.Add(1)
		}
		if until := p.held.Load(); until != nil && from == c.server && c.subscriber.Load() {
			<-*until
		}
		if !c.silent.Load() {
			packets <- packet{bytes.Clone(buffer[:n]), w.carry(n)}
		}
	}
}

func (p *Proxy) deliver(c *pipe, to net.Conn, packets <-chan packet) {
	for next := range packets {
		time.Sleep(time.Until(next.due))
		_, _ = to.Write(next.data) // the other direction's read fails too
	}
	c.close()
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.pipes, c)
}

func (c *pipe) close() {
	_ = c.client.Close()
	_ = c.server.Close()
}

// Set changes the mode.
func (p *Proxy) Set(mode Mode) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.mode = mode
	for c := range p.pipes {
		switch mode {
		case Cut:
			c.close()
		case BlackHole:
			c.silent.Store(true)
		case Forward:
		}
	}
}

// BlackHoleSubscribers silences the connections that have subscribed, and no others.
func (p *Proxy) BlackHoleSubscribers() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for c := range p.pipes {
		if c.subscriber.Load() {
			c.silent.Store(true)
		}
	}
}

// HoldSubscribers delays what the server sends to subscribers until a channel is
// closed, which must happen before Close.
func (p *Proxy) HoldSubscribers(until <-chan struct{}) { p.held.Store(&until) }

// Subscriptions returns how often the client has subscribed.
func (p *Proxy) Subscriptions() int64 { return p.subscriptions.Load() }

// Close ends the proxy and its connections.
func (p *Proxy) Close() {
	_ = p.listener.Close()
	p.Set(Cut)
	p.work.Wait()
}
