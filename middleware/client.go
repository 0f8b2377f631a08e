package middleware

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/corral/corral/internal/entry"
	"github.com/corral/corral/internal/rules"
)

// clientWriter carries a handler's own response to the client. It adds
// Cache-Status, and removes the fields that were meant for corral.
type clientWriter struct {
	http.ResponseWriter
	// ctx is the handler's. A shared run's outlasts its own client.
	ctx context.Context
	// label is the Cache-Status to add, until it has been added.
	label []string
	// conditions is the request's header, if the handler was not shown its validators.
	conditions http.Header
	status     int
	flushed    bool
	muted      bool
}

func (x *exchange) clientWriter(r *http.Request) clientWriter {
	return clientWriter{ResponseWriter: x.w, ctx: r.Context(), label: x.label()}
}

func interim(status int) bool {
	return status < http.StatusOK && status != http.StatusSwitchingProtocols
}

func bodyAllowed(status int) bool {
	return status != http.StatusNoContent && status != http.StatusNotModified
}

func removeDirections(h http.Header) {
	delete(h, ownControlHeader)
	delete(h, tagsField)
}

// finish completes the header if that is still to do, and returns the status.
func (w *clientWriter) finish() int {
	if w.label != nil {
		h := w.Header()
		removeDirections(h)
		entry.Append(h, "Cache-Status", w.label)
		w.label = nil
	}
	return w.status
}

func (w *clientWriter) WriteHeader(status int) {
	if interim(status) {
		h := w.Header()
		control := h[ownControlHeader]
		delete(h, ownControlHeader)
		if w.ResponseWriter.WriteHeader(status); control != nil {
			h[ownControlHeader] = control
		}
		return
	}
	if w.status == 0 {
		selected := status == http.StatusOK || status == http.StatusPartialContent || status == http.StatusRequestedRangeNotSatisfiable
		if selected && w.conditions != nil && rules.ValidatorsOf(w.Header()).NotModified(w.conditions) {
			status, w.muted = http.StatusNotModified, true
			delete(w.Header(), "Content-Length")
			delete(w.Header(), "Content-Range")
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
	if w.begin(); w.muted {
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
	return http.NewResponseController(w.ResponseWriter).Flush()
}

func (w *clientWriter) Flush() { _ = w.FlushError() }

// Hijack gives the connection to the handler.
func (w *clientWriter) Hijack() (conn net.Conn, buffer *bufio.ReadWriter, err error) {
	defer func() {
		if recover() != nil { // gin panics if the writer beneath it cannot be hijacked
			err = http.ErrNotSupported
		}
	}()
	return http.NewResponseController(w.ResponseWriter).Hijack()
}

// CloseNotify is what gin's Stream needs of the writer beneath it.
func (w *clientWriter) CloseNotify() <-chan bool {
	gone := make(chan bool, 1)
	context.AfterFunc(w.ctx, func() { gone <- true })
	return gone
}

// Unwrap lets http.ResponseController reach the connection's deadlines.
func (w *clientWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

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
