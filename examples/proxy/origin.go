package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
)

// startOrigin starts a loopback server that numbers its answers. Only "/"
// states a lifetime, so other paths show what -ttl does.
func startOrigin() *httptest.Server {
	var answers atomic.Int64
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		if r.URL.Path == "/" {
			w.Header().Set("Cache-Control", "max-age=60")
		}
		fmt.Fprintf(w, "answer %d from the origin\n", answers.Add(1))
	}))
}
