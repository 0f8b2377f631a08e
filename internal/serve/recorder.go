package serve

import (
	"bufio"
	"context"
	"maps"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/corral/corral/internal/engine"
	"github.com/corral/corral/internal/reason"
	"github.com/corral/corral/internal/rules"
	"github.com/corral/corral/internal/watch"
)

// phase is what a recorder does with the handler's bytes. It only moves forward.
type phase uint8

const (
	holding phase = iota // keeps them, and sends nothing
	teeing               // keeps them, and sends them from a goroutine of its own
	passing              // sends them
	ended                // the handler has returned; some routers go on to write through its writer
)

// recorder is the handler's response writer. It holds the response back until
// its owner lets it go.
type recorder struct {
	owner owner
	// outer is the header that outer middleware had made, and header the handler's copy of it.
	outer, header http.Header
	outerCookies  int
	limit         int
	// exposed is set once the head has gone to the client. Any goroutine may read it.
	exposed atomic.Bool

	// mu guards the rest while the handler runs, against the owner's timer. The
	// recorder holds it when it calls the owner.
	mu    sync.Mutex
	phase phase
	out   clientWriter
	// head is header as it stood at WriteHeader.
	head   http.Header
	status int
	body   spool
	// written is set by any write, also an empty one.
	written bool
	// failedLate is set by a second status that says that the response has failed.
	failedLate bool
	// sealed is set once a stored body has taken the place of a 304's.
	sealed bool
	// teed is closed when the goroutine of the teeing phase has ended.
	teed chan struct{}
}

// owner decides what becomes of a response as it is written.
type owner interface {
	// onHead is called once the final status is known.
	onHead()
	// onWrite is called before each write that would be kept.
	onWrite(size int)
	// onFlush may call tee or release. If it calls neither, nothing is sent.
	onFlush()
	// passThrough must call release, because the response cannot be held.
	passThrough(why reason.Code)
	// onTags is given the tags that have come by way of the header.
	onTags(tags []string)
	// toClient calls send, which waits for the client.
	toClient(send func())
}

func (r *recorder) start(owner owner, out clientWriter, limit int64, budget *engine.Budget) {
	r.owner, r.out, r.limit, r.body.budget, r.header = owner, out, int(limit), budget, http.Header{}
	if h := out.Header(); len(h) > 0 {
		owner.onTags(watch.TakeTags(h))
		r.outer, r.header = h.Clone(), h.Clone()
		// Outer middleware's cookies are this request's alone, and stay where they are.
		r.outerCookies = len(h["Set-Cookie"])
		delete(r.outer, "Set-Cookie")
		delete(r.header, "Set-Cookie")
	}
}

// Header returns the handler's own map, so that nothing it sets reaches the
// client unless its response does.
func (r *recorder) Header() http.Header { return r.header }

// WriteHeader sends an interim response on at once, and records a final one.
func (r *recorder) WriteHeader(status int) {
	if status < 100 || status > 999 {
		panic("invalid WriteHeader code " + strconv.Itoa(status)) // as net/http does
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.phase == ended:
		r.out.WriteHeader(status)
	case r.status != 0:
		r.failedLate = r.failedLate || rules.FailsLate(r.status, status) && !r.sealed
	default:
		r.writeHead(status)
	}
}

func (r *recorder) writeHead(status int) {
	r.owner.onTags(watch.TakeTags(r.header)) // now, because a proxy clears the header after an interim response
	rules.Canonicalize(r.header)
	if rules.IsInterim(status) {
		h := r.out.Header()
		saved := h.Clone()
		r.apply(r.header)
		r.out.WriteHeader(status)
		clear(h)
		maps.Copy(h, saved)
		return
	}
	r.status, r.head = status, r.header.Clone()
	declared, _ := rules.ContentLength(r.head)
	r.body.declared = int(min(declared, int64(r.limit)))
	r.owner.onHead()
	if r.phase == passing {
		r.sendHead()
	}
}

// begin supplies the status that a first write or flush implies.
func (r *recorder) begin() {
	if r.status == 0 && r.phase != ended {
		r.writeHead(http.StatusOK)
	}
}

func (r *recorder) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.begin()
	if len(p) > 0 && r.phase != ended && (r.sealed || r.phase < passing && !rules.BodyAllowed(r.status)) {
		return 0, http.ErrBodyNotAllowed
	}
	return r.write(p)
}

func (r *recorder) write(p []byte) (n int, err error) {
	size := len(r.body.contents()) + len(p)
	if r.phase < passing {
		r.owner.onWrite(size)
	}
	switch {
	case r.phase >= passing:
	case size > r.limit:
		r.owner.passThrough(reason.TooLarge)
	case !r.body.append(p, r.limit):
		r.owner.passThrough(reason.MemoryFull)
	default:
		r.written = true
		return len(p), nil
	}
	r.owner.toClient(func() { n, err = r.out.Write(p) })
	return n, err
}

// FlushError is what http.ResponseController calls.
func (r *recorder) FlushError() (err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.begin()
	if r.phase != ended {
		r.owner.onFlush()
	}
	if r.phase >= passing {
		r.owner.toClient(func() { err = r.out.FlushError() })
	}
	return err
}

func (r *recorder) Flush() { _ = r.FlushError() }

// Hijack gives up the response to the handler.
func (r *recorder) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.phase < passing {
		r.owner.passThrough(reason.Upgrade)
	}
	return r.out.Hijack()
}

// CloseNotify is what gin's Stream needs of the writer beneath it.
func (r *recorder) CloseNotify() <-chan bool { return r.out.CloseNotify() }

// Unwrap lets http.ResponseController reach the connection's deadlines.
func (r *recorder) Unwrap() http.ResponseWriter { return &r.out }

// locked calls f as the recorder calls its owner.
func (r *recorder) locked(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

// recording returns what has been kept.
func (r *recorder) recording() rules.Recording {
	return rules.Recording{Status: r.status, Outer: r.outer, Head: r.head, Body: r.body.contents()}
}

// apply makes the handler's changes to the client's header.
func (r *recorder) apply(h http.Header) { rules.Apply(r.out.Header(), rules.Changes(r.outer, h)) }

// relabel changes the Cache-Status, unless it has been sent.
func (r *recorder) relabel(label []string) {
	if !r.exposed.Load() {
		r.out.label = label
	}
}

func (r *recorder) sendHead() {
	if r.status != 0 && !r.exposed.Swap(true) {
		r.apply(r.head)
		r.out.WriteHeader(r.status)
	}
}

// tee sends the body as it is written, and keeps it. A goroutine does the sending,
// so that a client which reads slowly cannot stall a handler that others wait for.
func (r *recorder) tee() {
	if r.phase != holding {
		return
	}
	r.phase, r.teed = teeing, make(chan struct{})
	go func() {
		defer close(r.teed)
		defer func() { _ = recover() }() // a writer that panics has lost its client
		r.body.copyTo(context.Background(), &r.out, false)
	}()
}

// release sends what is held, and passes the rest through.
func (r *recorder) release() {
	was := r.phase
	if was >= passing {
		return
	}
	r.phase = passing
	r.body.end(false)
	defer r.body.leave()
	r.sendHead()
	r.owner.toClient(func() {
		if was == teeing {
			<-r.teed
		} else if r.written { // even an empty write commits the head
			_, _ = r.out.Write(r.body.contents()) // the handler's next write meets the same error
		}
	})
}

// finish releases a response whose handler has returned, with its trailers, and
// returns its status. If it wrote nothing, outer middleware gets its header.
func (r *recorder) finish() int {
	defer r.end()
	r.release()
	if r.status == 0 {
		r.apply(r.header)
	}
	for name := range rules.Members(r.head["Trailer"]) {
		name = http.CanonicalHeaderKey(name)
		r.out.Header()[name] = r.header[name]
	}
	for name, values := range r.header {
		if strings.HasPrefix(name, http.TrailerPrefix) {
			r.out.Header()[name] = values
		}
	}
	return r.out.finish()
}

// end drops whatever is still held. Only the first call counts.
func (r *recorder) end() {
	if r.phase < passing {
		r.body.end(false)
		defer r.body.leave()
	}
	if r.phase == teeing {
		<-r.teed
	}
	r.phase, r.header = ended, r.out.Header()
}

// abort ends the response of a handler that has panicked. If some has been sent it
// breaks the connection, so that recovery middleware cannot end it as if it were whole.
func (r *recorder) abort(label []string) {
	r.relabel(label)
	r.end()
	r.out.finish()
	if r.out.flushed || r.exposed.Load() && r.written { // or else recovery finds the response as it would without the cache
		breakOff(&r.out)
	}
}
