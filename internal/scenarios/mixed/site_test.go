package mixed

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
)

type (
	userKey  struct{}
	flagsKey struct{}
)

// authenticate is the outer middleware. It moves the user from a header into the context.
func authenticate(next http.Handler) http.Handler {
	flags := new(int)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(w, signedIn(r.WithContext(context.WithValue(r.Context(), flagsKey{}, flags))))
	})
}

func signedIn(r *http.Request) *http.Request {
	user := r.Header.Get("Authorization")
	if user == "" {
		return r
	}
	r = r.Clone(context.WithValue(r.Context(), userKey{}, user))
	r.Header.Del("Authorization")
	return r
}

// visitorOf returns who is asking, or "" for a guest.
func visitorOf(r *http.Request) string {
	user, _ := r.Context().Value(userKey{}).(string)
	if session, err := r.Cookie("session"); err == nil {
		return user + session.Value
	}
	return user
}

// view is all that a page's answer depends on. Requests with the same view are equivalent.
type view struct{ URL, Visitor, Language, Theme, Fragment, Type string }

func (w *world) viewOf(p page, r *http.Request) (v view) {
	switch v.URL = r.URL.Path + "?n=" + r.URL.Query().Get("n"); {
	case p.Status == 301 || p.Status == 302: // a redirect passes on what it was sent
		v.URL = r.Host + r.URL.RequestURI()
	case !w.policy.IgnoreHost:
		v.URL = strings.ToLower(r.Host) + v.URL
	}
	if p.User {
		v.Visitor = visitorOf(r)
	}
	if p.Language != "" {
		v.Language = r.Header.Get("Accept-Language")
	}
	if p.Theme {
		v.Theme = r.Header.Get("X-Theme")
	}
	if p.Fragment {
		v.Fragment = r.Header.Get("Hx-Request")
	}
	if v.Type = "text/html"; p.Negotiates {
		v.Type = r.Header.Get("Accept")
	}
	return v
}

// mishap is what goes wrong in a run.
type mishap string

const (
	none      mishap = ""
	refusal   mishap = "refusal"
	cookie    mishap = "cookie"
	dawdle    mishap = "dawdle"
	errorPage mishap = "error page"
	lateError mishap = "late error"
	latePanic mishap = "late panic"
	shortBody mishap = "short body"
	gaveUp    mishap = "gave up"
)

func (m mishap) fails() bool { return m != none && m != refusal && m != cookie && m != dawdle }

var errHandler = errors.New("the handler's own panic")

// run is the record of one run of the handler. Its body is the whole one, even if it sent less.
type run struct {
	number, page int
	request      string
	began        time.Time
	view         view
	mishap       mishap
	status       int
	etag, body   string
}

// site is the handler, with its database and a record of its runs.
type site struct {
	*world
	versions []atomic.Int64
	// calm is set once the storm is over. Every page is then a plain 200 that is fresh for an hour.
	calm atomic.Bool
	// held is the gate of the path /held.
	held    rig.Gate
	running atomic.Int64

	mu   sync.Mutex
	runs map[int]run
}

func (s *site) record(r run) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.runs[r.number] = r
}

// find returns the runs for which a condition holds.
func (s *site) find(holds func(run) bool) (found []run) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.runs {
		if holds(r) {
			found = append(found, r)
		}
	}
	return found
}

// runOf returns the run that a reply says it is from.
func (s *site) runOf(reply rig.Reply) (run, bool) {
	number, _ := strconv.Atoi(reply.Header.Get("X-Run"))
	s.mu.Lock()
	defer s.mu.Unlock()
	r, ok := s.runs[number]
	return r, ok
}

func tagOf(page int) string  { return fmt.Sprint("page ", page) }
func pathOf(page int) string { return fmt.Sprint("/items/", page) }

// content returns the present body for a view, and its ETag.
func (s *site) content(index int, v view) (body, etag string) {
	line := fmt.Sprintf("%+v, version %d\n", v, s.versions[index].Load())
	return strings.Repeat(line, 1+s.pages[index].Size/len(line)), fmt.Sprintf(`"%08x"`, crc32.ChecksumIEEE([]byte(line)))
}

func (s *site) serve(w http.ResponseWriter, r *http.Request, number int) {
	s.running.Add(1)
	defer s.running.Add(-1)
	index, err := strconv.Atoi(r.PathValue("id"))
	switch {
	case r.Header.Get("X-Purge") != "":
		middleware.PurgeOnSuccess(r.Context(), r.Header.Get("X-Purge"))
		w.WriteHeader(http.StatusNoContent)
	case err != nil:
		s.held.Pass()
		io.WriteString(w, "held")
	case r.Method == http.MethodPut:
		s.versions[index].Add(1)
		w.WriteHeader(http.StatusNoContent)
	default:
		s.read(w, r, run{number: number, page: index, request: r.Header.Get("X-Request-Id"), began: time.Now()})
	}
}

func (s *site) read(w http.ResponseWriter, r *http.Request, this run) {
	p, d := s.pages[this.page], newDice(s.seed, runStreams+int64(this.number))
	if s.calm.Load() {
		p.Status, p.Control, p.Delay = 200, "max-age=3600", 0
	} else if d.oneIn(s.mishapsIn) {
		this.mishap = pick(d, refusal, cookie, dawdle, errorPage, errorPage, lateError, latePanic, shortBody)
	}
	if this.mishap == shortBody && r.Method == http.MethodHead { // it has no body to cut
		this.mishap = none
	}
	if p.Flags {
		r.Context().Value(flagsKey{})
	}
	this.view, this.status = s.viewOf(p, r), p.Status
	this.body, this.etag = s.content(this.page, this.view)
	if !work(r.Context(), d.upTo(p.Delay), p.Cancellable) {
		this.mishap = gaveUp
	}
	switch this.mishap {
	case refusal:
		this.status, p.Control = http.StatusForbidden, ""
	case errorPage, gaveUp:
		this.status, p.Control = http.StatusBadGateway, ""
	}
	s.record(this)
	if d.oneIn(2) {
		middleware.Tag(w, tagOf(this.page))
	} else {
		defer middleware.TagContext(r.Context(), tagOf(this.page))
	}
	if p.Control == "no-store" && d.oneIn(2) {
		middleware.NoStore(r.Context())
		p.Control = "max-age=3600"
	}
	describe(w.Header(), p, this)
	send(w, r, p, this)
}

// work takes some time, and reports whether it got to the end.
func work(ctx context.Context, d time.Duration, cancellable bool) bool {
	if !cancellable {
		ctx = context.Background()
	}
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

func describe(h http.Header, p page, this run) {
	set := func(name, value string, when bool) {
		if when {
			h.Set(name, value)
		}
	}
	h.Set("X-Run", strconv.Itoa(this.number))
	h.Set("X-Request-Id", this.request)
	h.Set("Content-Type", this.view.Type)
	set("Cache-Control", p.Control, p.Control != "" && !p.Targeted)
	set("Corral-Cache-Control", p.Control, p.Control != "" && p.Targeted)
	set("Vary", "Accept-Language", p.Language == "Vary")
	set("Content-Language", "x-"+this.view.Language, p.Language == "Content-Language")
	set("Etag", this.etag, p.Validators && this.status == 200)
	set("Location", "/elsewhere", this.status == 301 || this.status == 302)
	set("Set-Cookie", "session=new", this.mishap == cookie)
}

// The one range that clients ask for.
const (
	rangeField         = "bytes=2-9"
	rangeFrom, rangeTo = 2, 10
)

func send(w http.ResponseWriter, r *http.Request, p page, this run) {
	status, body, sound := this.status, this.body, this.status == 200 && !this.mishap.fails()
	switch {
	case sound && p.Validators && r.Header.Get("If-None-Match") == this.etag:
		w.WriteHeader(http.StatusNotModified)
		return
	case sound && p.Ranges && r.Header.Get("Range") == rangeField:
		w.Header().Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", rangeFrom, rangeTo-1, len(body)))
		status, body = http.StatusPartialContent, body[rangeFrom:rangeTo]
	}
	if p.Length || this.mishap == shortBody {
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	}
	w.WriteHeader(status)
	if r.Method == http.MethodHead {
		body = ""
	}
	io.WriteString(w, body[:len(body)/2])
	if p.Flushes {
		w.(http.Flusher).Flush()
	}
	switch this.mishap {
	case lateError:
		http.Error(w, "sorry", http.StatusInternalServerError)
	case latePanic:
		panic(errHandler)
	case shortBody:
	case dawdle:
		time.Sleep(70 * ms) // long enough for a large body to count as slow
		fallthrough
	default:
		io.WriteString(w, body[len(body)/2:])
	}
}
