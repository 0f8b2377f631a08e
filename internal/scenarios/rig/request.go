package rig

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
)

// Reply is a response that has been read to its end.
type Reply struct {
	Status int
	Header http.Header
	Body   string
	// Panic is what the request's goroutine panicked with.
	Panic any
	// Err is why a response over the network was not read whole.
	Err error

	t testing.TB
}

// NewRequest makes a request as a server would. header alternates names and values.
func NewRequest(method, target, body string, header ...string) *http.Request {
	r := httptest.NewRequest(method, target, strings.NewReader(body))
	if r.Host = Host; body == "" {
		r.Body = http.NoBody
	}
	for pair := range slices.Chunk(header, 2) {
		if pair[0] == "Host" {
			r.Host = pair[1]
		} else {
			r.Header.Add(pair[0], pair[1])
		}
	}
	return r
}

// Serve hands a request to h in process.
func Serve(t testing.TB, h http.Handler, r *http.Request) (reply Reply) {
	w := httptest.NewRecorder()
	defer func() {
		reply = Reply{Status: w.Code, Header: w.Result().Header, Body: w.Body.String(), Panic: recover(), t: t}
	}()
	h.ServeHTTP(w, r)
	return reply
}

// Do hands a request to the pod in process.
func (p *Pod) Do(method, target, body string, header ...string) Reply {
	return Serve(p.t, p.Handler, NewRequest(method, target, body, header...))
}

// Get is Do for a GET.
func (p *Pod) Get(target string, header ...string) Reply {
	return p.Do(http.MethodGet, target, "", header...)
}

// Call is a request under way.
type Call struct {
	t    testing.TB
	done chan Reply
}

// Go starts a GET whose client leaves when ctx ends.
func (p *Pod) Go(ctx context.Context, target string, header ...string) Call {
	return Go(p.t, func() Reply {
		return Serve(p.t, p.Handler, NewRequest(http.MethodGet, target, "", header...).WithContext(ctx))
	})
}

// Go starts any request.
func Go(t testing.TB, request func() Reply) Call {
	call := Call{t, make(chan Reply, 1)}
	go func() { call.done <- request() }()
	return call
}

// Wait returns the call's reply.
func (c Call) Wait() Reply {
	c.t.Helper()
	return Receive(c.t, "a reply", c.done)
}

// Calls are requests under way.
type Calls []Call

// Wait returns the calls' replies.
func (calls Calls) Wait() []Reply {
	replies := make([]Reply, len(calls))
	for i, call := range calls {
		call.t.Helper()
		replies[i] = call.Wait()
	}
	return replies
}

// Want waits for the calls, and checks each reply as [Reply.Want] does.
func (calls Calls) Want(status int, body string) {
	for _, reply := range calls.Wait() {
		reply.t.Helper()
		reply.Want(status, body)
	}
}

// Want fails the test unless the reply has the status and the body.
func (r Reply) Want(status int, body string) Reply {
	r.t.Helper()
	if r.Status != status || r.Body != body || r.Panic != nil || r.Err != nil {
		r.t.Errorf("got %d %.80q (%s; panic %v; error %v), want %d %.80q",
			r.Status, r.Body, r.Header.Get("Cache-Status"), r.Panic, r.Err, status, body)
	}
	return r
}

// OK is Want for a 200.
func (r Reply) OK(body string) Reply {
	r.t.Helper()
	return r.Want(http.StatusOK, body)
}

// Has fails the test unless the reply's field has exactly the values.
func (r Reply) Has(name string, values ...string) Reply {
	r.t.Helper()
	if got := r.Header.Values(name); !slices.Equal(got, values) {
		r.t.Errorf("%s: got %q, want %q", name, got, values)
	}
	return r
}

// Detail returns the reason in corral's Cache-Status.
func (r Reply) Detail() string {
	_, detail, _ := strings.Cut(strings.Join(r.Header.Values("Cache-Status"), ", "), "detail=")
	return detail
}

// Because fails the test unless Cache-Status gives the reason.
func (r Reply) Because(reason string) Reply {
	r.t.Helper()
	Equal(r.t, "reason", r.Detail(), reason)
	return r
}

// URL returns the address at which the pod listens on loopback.
func (p *Pod) URL() string { return p.server().URL }

// Open sends a GET over loopback, and returns the response with its body unread.
// The client neither compresses nor reuses connections.
func Open(ctx context.Context, url string, header ...string) (*http.Response, error) {
	r, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	r.Host, r.Header = Host, NewRequest(http.MethodGet, "/", "", header...).Header
	return (&http.Transport{DisableCompression: true, DisableKeepAlives: true}).RoundTrip(r)
}

// Fetch is Open, and reads the body.
func Fetch(t testing.TB, url string, header ...string) Reply {
	response, err := Open(t.Context(), url, header...)
	if err != nil {
		return Reply{Err: err, t: t}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	for name, values := range response.Trailer {
		response.Header[http.TrailerPrefix+name] = values
	}
	return Reply{Status: response.StatusCode, Header: response.Header, Body: string(body), Err: err, t: t}
}
