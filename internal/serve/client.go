package serve

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"runtime"
	"time"

	"github.com/corral/corral/internal/rules"
	"github.com/corral/corral/internal/watch"
)

// clientWriter carries a handler's own response to the client. It adds
// Cache-Status, and removes the fields that were meant for corral.
type clientWriter struct {
	http.ResponseWriter
	// ctx is the handler's. A shared run's outlasts its own client.
	ctx context.Context
	// label is the Cache-Status to add, until it has been added.
	label []string
	// policy, if set, has the head announce it. watcher is then told if the head says public.
	policy  *rules.Policy
	watcher *endpoint
	// conditions is the request's header, if the handler was not shown its validators.
	conditions http.Header
	// effects, if set, is told before the head goes out.
	effects        *effects
	status         int
	flushed, muted bool
}

// finish completes the header if that is still to do, and returns the status.
func (w *clientWriter) finish() int {
	if w.label == nil {
		return w.status
	}
	h := w.Header()
	if w.effects != nil {
		w.effects.beforeHead(w.status, h)
	}
	if w.watcher != nil && w.policy.SaysPublic(h) {
		w.watcher.sawPublic()
	}
	if w.policy != nil {
		w.policy.Announce(h)
	}
	delete(h, rules.OwnControl)
	delete(h, watch.TagsField)
	rules.Append(h, "Cache-Status", w.label)
	w.label = nil
	return w.status
}

func (w *clientWriter) WriteHeader(status int) {
	h := w.Header()
	if rules.IsInterim(status) {
		control := h[rules.OwnControl]
		delete(h, rules.OwnControl)
		w.ResponseWriter.WriteHeader(status)
		if control != nil {
			h[rules.OwnControl] = control
		}
		return
	}
	if w.status == 0 {
		selected := status == http.StatusOK || status == http.StatusPartialContent || status == http.StatusRequestedRangeNotSatisfiable
		if selected && w.conditions != nil && rules.ValidatorsOf(h).NotModified(w.conditions) {
			status, w.muted = http.StatusNotModified, true
			delete(h, "Content-Length")
			delete(h, "Content-Range")
		}
		w.status = status
		w.finish()
	}
	w.ResponseWriter.WriteHeader(status)
}

// begin readies the header for a body. It leaves the implicit 200 to the writer
// beneath, which may want to see the first bytes.
func (w *clientWriter) begin() {
	if w.status == 0 {
		w.status = http.StatusOK
		w.finish()
	}
}

func (w *clientWriter) Write(p []byte) (int, error) {
	w.begin()
	if w.muted {
		return len(p), nil
	}
	return w.ResponseWriter.Write(p)
}

// ReadFrom keeps sendfile working for a bypass.
func (w *clientWriter) ReadFrom(src io.Reader) (int64, error) {
	w.begin()
	return io.Copy(w.ResponseWriter, src)
}

// FlushError is what http.ResponseController calls.
func (w *clientWriter) FlushError() error {
	w.begin()
	w.flushed = true
	return flush(w.ResponseWriter)
}

func (w *clientWriter) Flush() { _ = w.FlushError() }

// Hijack gives the connection to the handler.
func (w *clientWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	if w.effects != nil && w.status == 0 {
		w.effects.purge(w.Header())
	}
	return hijack(w.ResponseWriter)
}

// CloseNotify is what gin's Stream needs of the writer beneath it.
func (w *clientWriter) CloseNotify() <-chan bool {
	gone := make(chan bool, 1)
	context.AfterFunc(w.ctx, func() { gone <- true })
	return gone
}

// Unwrap lets http.ResponseController reach the connection's deadlines.
func (w *clientWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func hijack(w http.ResponseWriter) (conn net.Conn, buffer *bufio.ReadWriter, err error) {
	defer unsupported(&err)
	return http.NewResponseController(w).Hijack()
}

func flush(w http.ResponseWriter) (err error) {
	defer unsupported(&err)
	return http.NewResponseController(w).Flush()
}

// unsupported ends the panic with which gin says that the writer beneath it lacks a method.
func unsupported(err *error) {
	cause := recover()
	if _, lacks := cause.(*runtime.TypeAssertionError); lacks {
		*err = http.ErrNotSupported
	} else if cause != nil {
		panic(cause)
	}
}

// breakOff makes a response end in an error at the client, and reports whether it could.
func breakOff(w http.ResponseWriter) bool {
	if http.NewResponseController(w).SetWriteDeadline(time.Unix(1, 0)) == nil {
		return true
	}
	conn, _, err := hijack(w)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}

// nobody is the client of a background refresh.
type nobody http.Header

var errNoClient = errors.New("corral: a background refresh has no client for a response that cannot be stored")

func (n nobody) Header() http.Header            { return http.Header(n) }
func (nobody) WriteHeader(int)                  {}
func (nobody) Write([]byte) (int, error)        { return 0, errNoClient }
func (nobody) Flush()                           {}
func (nobody) SetReadDeadline(time.Time) error  { return nil }
func (nobody) SetWriteDeadline(time.Time) error { return nil }
func (nobody) EnableFullDuplex() error          { return nil }
