// Package admin serves a status page for a corral cache, and JSON endpoints to
// inspect and purge it.
//
//	GET  stats             this instance's [middleware.Stats]
//	GET  instances         every live [middleware.Instance]
//	GET  inspect?url=...   what a request for a URL would get, and what is stored for it
//	POST purge             {"tags": [...], "paths": [...]}
//	POST purge-prefix      the same, with all beneath the paths
//	POST expire            {"tags": [...]}
//	POST purge-all
//
// With ?receipt, a change also answers with the instances that have confirmed it.
//
// The last segment of the path names the endpoint, so the handler works under any
// prefix, stripped or not. Failing that, ?endpoint=stats names it, which suits a
// mount on one exact path. Any other GET gets the page.
package admin

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/corral/corral/internal/serve"
	"github.com/corral/corral/middleware"
)

// Options configures the handler. Authorize is required.
type Options struct {
	// Authorize reports whether a request may go on. It is asked first, for the
	// page and for every endpoint. Only a POST changes anything, so give read-only
	// access by the method and not by the path.
	Authorize func(*http.Request) bool

	// Challenge is the WWW-Authenticate value for a request that Authorize refuses,
	// such as `Basic realm="cache"`, at which a browser asks for a password. With
	// it a refusal is a 401, and without it a 403.
	Challenge string
}

// New returns the admin handler of a cache. It fails without Options.Authorize.
func New(cache *middleware.Cache, o Options) (http.Handler, error) {
	if cache == nil {
		return nil, errors.New("admin: the cache is nil")
	}
	if o.Authorize == nil {
		return nil, errors.New("admin: Options.Authorize is nil; give a function that says who may see and purge the cache")
	}
	host, _ := os.Hostname() // the ID alone tells instances apart
	id := serve.CoreOf(cache).Engine.Roll.ID
	return &handler{cache: cache, options: o, id: id, instance: host + "/" + id}, nil
}

type handler struct {
	cache    *middleware.Cache
	options  Options
	id       string
	instance string
	origins  http.CrossOriginProtection
}

// endpoint's answer is sent as JSON. Its error is a 400 if it is a badInput, and else a 503.
type endpoint struct {
	methods []string
	answer  func(*handler, *http.Request) (any, error)
}

var (
	reading  = []string{http.MethodGet, http.MethodHead}
	changing = []string{http.MethodPost}

	endpoints = map[string]endpoint{
		"stats":        {reading, (*handler).stats},
		"instances":    {reading, (*handler).instances},
		"purge-prefix": {changing, (*handler).purgePrefix},
		"inspect":      {reading, (*handler).inspect},
		"purge":        {changing, (*handler).purge},
		"expire":       {changing, (*handler).expire},
		"purge-all":    {changing, (*handler).purgeAll},
	}
)

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Content-Security-Policy", contentPolicy)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if !h.options.Authorize(r) {
		h.refuse(w)
		return
	}
	if err := h.origins.Check(r); err != nil {
		fail(w, http.StatusForbidden, err.Error())
		return
	}
	name := endpointName(r)
	e, found := endpoints[name]
	switch {
	case name == "" && slices.Contains(reading, r.Method):
		servePage(w)
	case !found:
		fail(w, http.StatusNotFound, "no such endpoint; there are stats, instances, inspect, purge, purge-prefix, expire and purge-all")
	case !slices.Contains(e.methods, r.Method):
		w.Header().Set("Allow", strings.Join(e.methods, ", "))
		fail(w, http.StatusMethodNotAllowed, fmt.Sprintf("%s needs a %s", name, e.methods[0]))
	default:
		h.call(w, r, e)
	}
}

func endpointName(r *http.Request) string {
	last := r.URL.Path[strings.LastIndexByte(r.URL.Path, '/')+1:]
	if _, found := endpoints[last]; found {
		return last
	}
	return r.URL.Query().Get("endpoint")
}

func (h *handler) refuse(w http.ResponseWriter) {
	status := http.StatusForbidden
	if h.options.Challenge != "" {
		w.Header().Set("WWW-Authenticate", h.options.Challenge)
		status = http.StatusUnauthorized
	}
	fail(w, status, "not authorised")
}

func (h *handler) call(w http.ResponseWriter, r *http.Request, e endpoint) {
	answer, err := e.answer(h, r)
	switch _, bad := errors.AsType[badInput](err); {
	case bad:
		fail(w, http.StatusBadRequest, err.Error())
	case err != nil && answer != nil: // it says how far a purge got
		send(w, http.StatusServiceUnavailable, answer)
	case err != nil:
		fail(w, http.StatusServiceUnavailable, err.Error())
	default:
		send(w, http.StatusOK, answer)
	}
}

func fail(w http.ResponseWriter, status int, cause string) {
	send(w, status, map[string]string{"error": cause})
}

func send(w http.ResponseWriter, status int, answer any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(answer) // fails only if the client has left
}
