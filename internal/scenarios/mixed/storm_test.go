package mixed

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/corral/corral/internal/scenarios/rig"
)

const (
	pods           = 3
	clients        = 8
	stepsPerClient = 30
)

// trial is a world's fleet, and the record of what its clients did.
type trial struct {
	*site
	t     *testing.T
	fleet *rig.Fleet
	// slack bounds how far the pods' clocks differ: each set its own while it was starting.
	slack time.Duration

	mu        sync.Mutex
	exchanges []exchange
	purges    []purge
}

// exchange is a request and its reply.
type exchange struct {
	id        string
	pod, page int
	method    string
	target    string
	header    []string
	view      view
	sent, got time.Time
	reply     rig.Reply
	// left is set if the client had gone, or its deadline had passed, by the end.
	left bool
	// broken is set if corral broke the connection.
	broken bool
}

// purge is a call that has returned nil.
type purge struct {
	// page is allPages for PurgeAll.
	page             int
	soft             bool
	called, returned time.Time
}

const allPages = -1

// distantConn delays what is sent to Redis.
type distantConn struct {
	net.Conn
	latency time.Duration
}

func (c distantConn) Write(p []byte) (int, error) {
	time.Sleep(rand.N(c.latency + 1))
	return c.Conn.Write(p)
}

func start(t *testing.T, w *world) *trial {
	began := time.Now()
	t.Cleanup(func() { // or a long run would fill the server
		client := rig.Redis.Client()
		rig.Must(t, errors.Join(client.FlushAll(context.Background()).Err(), client.Close()))
	})
	s := &site{world: w, versions: make([]atomic.Int64, len(w.pages)), held: rig.NewGate(t), runs: map[int]run{}}
	fleet := w.framework.Start(t, rig.Config{
		Pods: pods, Options: w.options, Policy: w.policy, NoTTL: true, Outer: authenticate, Handler: s.serve,
		Connect: func() redis.UniversalClient {
			return redis.NewClient(&redis.Options{Addr: rig.Redis.Addr, Dialer: func(ctx context.Context, network, address string) (net.Conn, error) {
				conn, err := new(net.Dialer).DialContext(ctx, network, address)
				if err != nil {
					return nil, err
				}
				return distantConn{conn, w.latency}, nil
			}})
		},
	})
	return &trial{site: s, t: t, fleet: fleet, slack: time.Since(began)}
}

// storm lets all clients take their steps at once.
func (tr *trial) storm() {
	var all sync.WaitGroup
	for client := range clients {
		all.Go(func() {
			d := newDice(tr.seed, clientStreams+int64(client))
			for step := range stepsPerClient {
				time.Sleep(d.upTo(3 * ms))
				if d.oneIn(16) {
					tr.change(d)
				} else {
					tr.request(d, fmt.Sprint(client, ".", step))
				}
			}
		})
	}
	done := make(chan struct{})
	go func() { all.Wait(); close(done) }()
	rig.Receive(tr.t, "the clients to finish", done)
}

// change writes a page's data, and purges it in some way.
func (tr *trial) change(d dice) {
	ctx, pod, index := tr.t.Context(), pick(d, tr.fleet.Pods...), d.IntN(len(tr.pages))
	tr.versions[index].Add(int64(d.IntN(2))) // a page that has not changed can be renewed by a 304
	p := purge{page: index, called: time.Now()}
	var err error
	switch d.IntN(10) {
	case 0:
		p.page, err = allPages, pod.PurgeAll(ctx)
	case 1:
		err = pod.PurgePath(ctx, pathOf(index))
	case 2:
		if pod.Do(http.MethodPut, pathOf(index), "new").Want(204, ""); tr.policy.NoWritePurge {
			return
		}
	case 3:
		err = pod.PurgePrefix(ctx, pathOf(index))
	case 4:
		pod.Do(http.MethodPut, pathOf(index)+"-form", "new", "X-Purge", tagOf(index)).Want(204, "")
	case 5, 6:
		err = pod.Purge(ctx, tagOf(index))
	default:
		p.soft, err = true, pod.Expire(ctx, tagOf(index))
	}
	p.returned = time.Now()
	rig.Equal(tr.t, "a purge's error", err, nil)
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.purges = append(tr.purges, p)
}

// incidentalHeader draws request headers that nothing but the encoding of a response may depend on.
func incidentalHeader(d dice) []string {
	header := []string{"User-Agent", pick(d, "firefox", "curl")}
	if coding := pick(d, "", "gzip", "zstd", "gzip, br", "br, gzip, zstd", "identity"); coding != "" {
		header = append(header, "Accept-Encoding", coding)
	}
	return header
}

// drawExchange draws a request. Most are alike, so that they meet at one key.
func (tr *trial) drawExchange(d dice, id string) exchange {
	x := exchange{id: id, pod: d.IntN(pods), page: pick(d, 0, 0, 0, 1, 1, 2), method: http.MethodGet}
	x.target = pathOf(x.page) + pick(d, "?a=1&n=1", "?a=1&n=1", "?a=1&n=1", "?a=1&n=1", "?n=1&a=1", "?a=1&n=2", "?a=1&n=1&utm_id="+id)
	x.header = append(incidentalHeader(d), "X-Request-Id", id, "Accept", pick(d, "text/html", "text/html", "text/html", "application/json"))
	sometimes := func(n int, name string, values ...string) {
		if d.oneIn(n) {
			x.header = append(x.header, name, pick(d, values...))
		}
	}
	sometimes(4, "Authorization", "ann", "bob")
	sometimes(8, "Cookie", "session=cat", "_ga=1")
	sometimes(4, "Accept-Language", "de", "fr")
	sometimes(10, "X-Theme", "dark")
	sometimes(12, "Hx-Request", "true")
	sometimes(20, "X-Install-Id", id)
	sometimes(12, "Host", "Shop.example", "other.example")
	sometimes(15, "Cache-Control", "no-cache", "max-age=0")
	x.view = tr.viewOf(tr.pages[x.page], signedIn(x.request()))
	switch d.IntN(12) {
	case 0:
		x.method = http.MethodHead
	case 1:
		x.header = append(x.header, "Range", rangeField)
	case 2:
		_, etag := tr.content(x.page, x.view)
		x.header = append(x.header, "If-None-Match", etag)
	}
	return x
}

func (x exchange) request() *http.Request { return rig.NewRequest(x.method, x.target, "", x.header...) }

// connection is a client's writer, which a write deadline in the past breaks.
type connection struct {
	http.ResponseWriter
	broken *bool
}

func (c connection) Flush() { c.ResponseWriter.(http.Flusher).Flush() }

func (c connection) SetWriteDeadline(deadline time.Time) error {
	*c.broken = !deadline.IsZero() && deadline.Before(time.Now())
	return nil
}

func (tr *trial) request(d dice, id string) {
	x := tr.drawExchange(d, id)
	ctx, leave := context.WithCancel(tr.t.Context())
	defer leave()
	if d.oneIn(10) {
		defer time.AfterFunc(d.upTo(5*ms), leave).Stop()
	} else if tr.deadlines && d.oneIn(5) {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, d.upTo(10*ms))
		defer cancel()
	}
	x.sent = time.Now()
	x.reply = rig.Serve(tr.t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		tr.fleet.Pods[x.pod].Handler.ServeHTTP(connection{w, &x.broken}, r)
	}), x.request().WithContext(ctx))
	x.got = time.Now()
	deadline, limited := ctx.Deadline()
	x.left = ctx.Err() != nil || limited && !x.got.Before(deadline)
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.exchanges = append(tr.exchanges, x)
}
