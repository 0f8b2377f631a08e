package rig

import (
	"net/http"

	"github.com/corral/corral/middleware"
)

// Held is a handler whose runs from the given one on wait at a gate.
func Held(gate Gate, from int, then Handler) Handler {
	return func(w http.ResponseWriter, r *http.Request, run int) {
		if run >= from {
			gate.Pass()
		}
		then(w, r, run)
	}
}

// With is a handler that sets header fields, given as names and values, and then answers with its run.
func With(status int, header ...string) Handler {
	return func(w http.ResponseWriter, r *http.Request, run int) {
		for i := 0; i < len(header); i += 2 {
			w.Header().Add(header[i], header[i+1])
		}
		w.WriteHeader(status)
		Numbered(w, r, run)
	}
}

// Tagged tags a handler's responses with "t", by which a test can expire them.
func Tagged(then Handler) Handler {
	return func(w http.ResponseWriter, r *http.Request, run int) {
		middleware.Tag(w, "t")
		then(w, r, run)
	}
}

// First is a handler that behaves one way for n runs, and then another.
func First(n int, early, later Handler) Handler {
	return func(w http.ResponseWriter, r *http.Request, run int) {
		if run <= n {
			early(w, r, run)
		} else {
			later(w, r, run)
		}
	}
}

// Discard is a response writer that keeps only its header.
type Discard http.Header

// Header returns the writer itself.
func (d Discard) Header() http.Header { return http.Header(d) }

// WriteHeader does nothing.
func (Discard) WriteHeader(int) {}

func (Discard) Write(p []byte) (int, error) { return len(p), nil }
