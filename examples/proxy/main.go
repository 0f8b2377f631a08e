// Proxy is a caching reverse proxy. Without -upstream it starts a small origin
// of its own.
//
//	go run ./examples/proxy -upstream http://127.0.0.1:3000 -ttl 1m
package main

import (
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"

	"github.com/corral/corral/examples/internal/demo"
	"github.com/corral/corral/middleware"
)

func main() {
	if err := run(parseFlags()); err != nil {
		log.Fatal(err)
	}
}

func run(c config) error {
	if c.upstream == "" {
		origin := startOrigin()
		defer origin.Close()
		c.upstream = origin.URL
	}
	upstream, err := url.Parse(c.upstream)
	if err != nil || upstream.Host == "" || upstream.User != nil || upstream.Scheme != "http" && upstream.Scheme != "https" {
		return errors.New("bad -upstream: use an http or https URL without a password, such as http://127.0.0.1:3000")
	}

	// In your service, demo.Redis is redis.NewClient, and demo.Serve is "Shutting down" in docs/recipes.md.
	cache, err := middleware.New(demo.Redis(), c.options)
	if err != nil {
		return err
	}
	defer cache.Close() // also on SIGTERM, at which demo.Serve returns
	// Handler panics on a bad policy, and this one comes from the command line.
	if _, err := cache.Route(c.policy, middleware.Hooks{}); err != nil {
		return err
	}

	fmt.Println("Forwarding to", upstream)
	return demo.Serve(cache.Handler(c.policy)(newProxy(upstream, c.policy.IgnoreHost)),
		"curl -i $URL/ # miss: the upstream answers",
		"curl -i $URL/ # hit, if the upstream or -ttl gave it a lifetime",
	)
}

func newProxy(upstream *url.URL, ignoreHost bool) *httputil.ReverseProxy {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.DisableCompression = true // or it asks for gzip, and unpacks it, unasked
	transport.MaxIdleConnsPerHost = transport.MaxIdleConns
	return &httputil.ReverseProxy{
		Transport: transport,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(upstream)
			r.SetXForwarded()
			if ignoreHost { // a host that is not in the key must not shape the response
				r.Out.Header.Del("X-Forwarded-Host")
			}
		},
	}
}
