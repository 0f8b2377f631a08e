package serve

import (
	"bytes"
	"io"
	"net/http"

	"github.com/corral/corral/internal/reason"
	"github.com/corral/corral/internal/rules"
)

// screenBody reads the body that is part of the key. A request whose body it
// cannot read whole bypasses, with its body unharmed.
func (x *exchange) screenBody() reason.Code {
	q := &x.request
	limit, tooLarge := int64(rules.MaxRequestBody), reason.RequestTooLarge
	if q.IsRead() { // over HTTP/3, only a read shows that a GET has no body
		limit, tooLarge = 0, reason.RequestBody
	}
	switch {
	case q.Body == nil || q.Body == http.NoBody || q.IsRead() && q.ContentLength == 0:
		return reason.None
	case q.ContentLength > limit, q.IsRead() && len(q.TransferEncoding) > 0:
		return tooLarge
	}
	size := int(q.ContentLength)
	if size < 0 {
		size = int(limit)
	}
	if !x.route.cache.Engine.Budget.Resize(0, size) {
		return reason.MemoryFull
	}
	x.reserved = size // also if the read panics
	content, err := io.ReadAll(io.LimitReader(q.Body, limit+1))
	x.route.cache.Engine.Budget.Resize(size, min(size, len(content)))
	x.reserved = min(size, len(content))
	why, rest, n := reason.RequestBody, io.Reader(q.Body), int64(len(content))
	switch {
	case err != nil:
		rest = failingReader{err}
	case n > limit:
		why = tooLarge
	case q.IsRead():
		return reason.None
	case n >= q.ContentLength && (n > 0 || q.ContentLength == 0): // or else outer middleware has read it
		q.Content = content
		return reason.None
	}
	q.Request = withBody(q.Request, io.MultiReader(bytes.NewReader(content), rest))
	return why
}

// withContent returns the request with its body unread.
func (x *exchange) withContent() *http.Request {
	if x.request.Content == nil {
		return x.request.Request
	}
	return withBody(x.request.Request, bytes.NewReader(x.request.Content))
}

// withBody returns a shallow copy of r that reads body.
func withBody(r *http.Request, body io.Reader) *http.Request {
	copied := *r
	copied.Body = io.NopCloser(body) // the server closes the original
	return &copied
}

type failingReader struct{ err error }

func (f failingReader) Read([]byte) (int, error) { return 0, f.err }
