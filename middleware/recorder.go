package middleware

import (
	"bufio"
	"maps"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/corral/corral/internal/entry"
	"github.com/corral/corral/internal/reason"
	"github.com/corral/corral/internal/rules"
)

// recorder is the handler's response writer. It holds the response back until
// its owner releases it, and from then on passes it through.
type recorder struct {
	out   clientWriter
	owner recorderOwner
	limit int64

	// outer is the header that outer middleware had made, header the handler's
	// copy of it, and head that copy as it stood at WriteHeader.
	outer, header, head http.Header
	outerCookies        int
	status              int
	body                []byte
	room                *[]byte // where body came from
	tags                []string

	written, passing, overflowed, failedLate bool
	// sealedBody is set once a stored body has taken the place of a 304's.
	sealedBody bool
	// ended is set after the handler. Some routers go on to write through its writer.
	ended bool
	// exposed is set once the head has gone to the client.
	exposed atomic.Bool
	// letGo asks, from another goroutine, for a release at the next write.
	letGo atomic.Bool
	pump  pump
}

// recorderOwner decides what becomes of a response as it is written.
type recorderOwner interface {
	onHead()
	// onFlush may call tee or release. If it calls neither, nothing is sent.
	onFlush()
	// passThrough must call release, because the response cannot be held.
	passThrough(why reason.Code)
}

func (r *recorder) start(out clientWriter, limit int64, owner recorderOwner) {
	r.out, r.limit, r.owner = out, limit, owner
	if r.header = (http.Header{}); len(out.Header()) > 0 {
		r.outer, r.header = out.Header().Clone(), out.Header().Clone()
		// Outer middleware's cookies are this request's alone, and stay where they are.
		r.outerCookies = len(r.outer["Set-Cookie"])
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
	if r.ended {
		r.out.WriteHeader(status)
	}
	if r.status != 0 || r.ended {
		r.failedLate = r.failedLate || r.status < 400 && status >= 400
		return
	}
	rules.Canonicalize(r.header)
	r.tags = append(r.tags, r.header[tagsField]...) // a proxy clears the header after an interim response
	delete(r.header, tagsField)
	if interim(status) {
		h := r.out.Header()
		saved := h.Clone()
		r.apply(r.header)
		r.out.WriteHeader(status)
		clear(h)
		maps.Copy(h, saved)
		return
	}
	r.status, r.head = status, r.header.Clone()
	if r.owner.onHead(); r.passing {
		r.sendHead()
	}
}

func (r *recorder) Write(p []byte) (int, error) {
	if r.ended {
		return r.out.Write(p)
	}
	if r.status == 0 {
		r.WriteHeader(http.StatusOK)
	}
	switch {
	case len(p) > 0 && (r.sealedBody || !r.passing && !bodyAllowed(r.status)):
		return 0, http.ErrBodyNotAllowed
	case r.passing:
	case r.letGo.Load():
		r.owner.passThrough(reason.Stream)
	case int64(len(r.body)+len(p)) > r.limit:
		r.overflowed = true
		r.owner.passThrough(reason.TooLarge)
	default:
		if r.room == nil && len(p) > 0 {
			r.room = rooms.Get().(*[]byte)
			r.body = *r.room
		}
		if len(r.body)+len(p) > cap(r.body) {
			declared, _ := rules.ContentLength(r.head)
			r.body = slices.Grow(r.body, max(len(p), len(r.body), int(min(declared, r.limit))-len(r.body)))
		}
		r.body, r.written = append(r.body, p...), true
		return len(p), nil
	}
	return r.out.Write(p)
}

// rooms holds the buffers of bodies that have been copied into entries.
var rooms = sync.Pool{New: func() any { return new([]byte) }}

// recycle gives up the body, which nothing else may point into. A buffer that is
// far too large is dropped, or one large response would in time inflate them all.
func (r *recorder) recycle() {
	if r.room != nil && cap(r.body) <= max(4*len(r.body), 64<<10) {
		*r.room = r.body[:0]
		rooms.Put(r.room)
	}
	r.room, r.body = nil, nil
}

// FlushError is what http.ResponseController calls.
func (r *recorder) FlushError() error {
	if r.ended {
		return r.out.FlushError()
	}
	if r.status == 0 {
		r.WriteHeader(http.StatusOK)
	}
	if r.owner.onFlush(); r.passing {
		return r.out.FlushError()
	}
	return nil
}

func (r *recorder) Flush() { _ = r.FlushError() }

// Hijack gives up the response to the handler.
func (r *recorder) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	if !r.passing {
		r.owner.passThrough(reason.Upgrade)
	}
	return r.out.Hijack()
}

// CloseNotify is what gin's Stream needs of the writer beneath it.
func (r *recorder) CloseNotify() <-chan bool { return r.out.CloseNotify() }

// Unwrap lets http.ResponseController reach the connection's deadlines.
func (r *recorder) Unwrap() http.ResponseWriter { return &r.out }

// apply makes the handler's changes to the client's header.
func (r *recorder) apply(h http.Header) {
	entry.Apply(r.out.Header(), entry.Changes(r.outer, h))
}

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

// tee sends what has been written so far, and keeps it.
func (r *recorder) tee() { r.pump.flush(&r.out, r.body) }

// release sends what is held, and passes the rest through.
func (r *recorder) release() {
	if r.passing {
		return
	}
	r.passing = true
	sent := r.pump.drain()
	if r.sendHead(); r.written { // even an empty write commits the head
		_, _ = r.out.Write(r.body[sent:]) // the handler's next write meets the same error
	}
	r.body = nil
}

// finish releases a response whose handler has returned, with its trailers. If
// it wrote nothing, outer middleware gets its header.
func (r *recorder) finish() {
	defer r.end()
	r.release()
	delete(r.header, tagsField)
	if r.status == 0 {
		r.apply(r.header)
		return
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
}

func (r *recorder) end() { r.ended, r.passing, r.header = true, true, r.out.Header() }

// abort drops what is held. If some has been sent it breaks the connection, so
// that recovery middleware cannot end the response as if it were whole.
func (r *recorder) abort(label []string) {
	defer r.end()
	if !r.exposed.Load() {
		r.relabel(label)
		r.out.finish()
		return
	}
	r.pump.drain()
	if r.out.flushed || r.overflowed { // or else recovery finds the response as it would without the cache
		r.breakOff()
	}
}

// breakOff makes the response end in an error at the client.
func (r *recorder) breakOff() {
	if controller := http.NewResponseController(&r.out); controller.SetWriteDeadline(time.Unix(1, 0)) != nil {
		if conn, _, err := controller.Hijack(); err == nil {
			_ = conn.Close()
		}
	}
}
