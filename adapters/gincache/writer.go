package gincache

import (
	"bufio"
	"io"
	"net"
	"net/http"

	"github.com/gin-gonic/gin"
)

const (
	unwritten = -1
	// writtenField marks a response without a body that gin counts as written, so
	// that outer middleware sees the same on a hit. net/http never sends the name.
	writtenField = "corral written"
)

// writer gives the cache's response writer gin's ways: a status is only
// recorded until the first write.
type writer struct {
	http.ResponseWriter
	status, size int
	sent         bool
	context      *gin.Context
	// errorsAtFirstByte is how many errors the context had when the head was sent.
	errorsAtFirstByte int
}

func (w *writer) Status() int         { return w.status }
func (w *writer) Size() int           { return w.size }
func (w *writer) Written() bool       { return w.size != unwritten }
func (w *writer) Pusher() http.Pusher { return nil }

func (w *writer) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *writer) WriteHeader(status int) {
	switch {
	case status <= 0:
	case !w.Written():
		w.status = status
		if status < http.StatusOK && status != http.StatusSwitchingProtocols {
			w.ResponseWriter.WriteHeader(status) // gin drops it, but the cache must see it
		}
	case status != w.status && status >= http.StatusMultipleChoices:
		w.send()
		w.ResponseWriter.WriteHeader(status) // too late to send, but it says that the handler has failed
	}
}

func (w *writer) WriteHeaderNow() {
	if w.size = max(w.size, 0); w.status == http.StatusSwitchingProtocols {
		w.send()
	}
}

func (w *writer) send() {
	if !w.sent {
		w.sent, w.size, w.errorsAtFirstByte = true, max(w.size, 0), len(w.context.Errors)
		w.ResponseWriter.WriteHeader(w.status)
	}
}

// end sends the status of a response that has no body.
func (w *writer) end() {
	if !w.sent && w.Written() {
		w.Header()[writtenField] = []string{""}
	}
	w.send()
}

func (w *writer) Write(p []byte) (int, error) {
	w.send()
	n, err := w.ResponseWriter.Write(p)
	w.size += n
	return n, err
}

func (w *writer) WriteString(s string) (int, error) {
	w.send()
	n, err := io.WriteString(w.ResponseWriter, s)
	w.size += n
	return n, err
}

func (w *writer) Flush() {
	w.send()
	_ = http.NewResponseController(w.ResponseWriter).Flush() // gin's Flush has no result
}

func (w *writer) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	if w.sent && w.status == http.StatusSwitchingProtocols {
		w.Flush() // gin's own writer has only recorded the status
	}
	conn, buffer, err := http.NewResponseController(w.ResponseWriter).Hijack()
	if err == nil {
		w.sent, w.size = true, max(w.size, 0)
	}
	return conn, buffer, err
}

// CloseNotify is safe, because all of the cache's writers have it.
func (w *writer) CloseNotify() <-chan bool {
	return w.ResponseWriter.(interface{ CloseNotify() <-chan bool }).CloseNotify()
}
