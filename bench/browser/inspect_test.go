package browser_test

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"
	"time"

	"github.com/chromedp/cdproto/security"
	"github.com/chromedp/chromedp"

	"github.com/corral/corral/internal/scenarios/redistest"
	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
)

func TestInspectAgreesWithTheRequest(t *testing.T) {
	b := newTab(t)
	pod := rig.Frameworks[0].Start(t, rig.Config{Proxied: true, Options: middleware.Options{OfflineTTL: time.Second},
		Handler: func(w http.ResponseWriter, r *http.Request, run int) {
			if r.PathValue("id") == "secret" {
				w.Header().Set("Cache-Control", "no-store")
			}
			rig.With(200, "Vary", "Accept-Language")(w, r, run)
		}}).Pods[0]
	pod.Get("/items/1", "Accept-Language", "de")
	pod.Get("/items/secret")
	b.open(serve(t, adminOf(t, pod)))
	agrees := func(target string, header [2]string, verdict, reason, words string) {
		t.Helper()
		b.inspect("http://"+rig.Host+target, header[0]+": "+header[1])
		for _, want := range []string{verdict, "Why " + reason, words} {
			b.see("inspect-result", want)
		}
		pod.Get(target, header[:]...).Because(reason)
	}
	german := [2]string{"Accept-Language", "de"}
	agrees("/items/never", german, "A miss", "cold", "Nothing is stored under the request's key")
	agrees("/items/secret", german, "A miss", "no-store", "Mend If that is meant for browsers only")
	agrees("/items/1", [2]string{"Cookie", "a=1"}, "A bypass", "credentials", "Mend Set Public")
	agrees("/items/1", german, "A hit", "memory", "Route /items/{id}")
	agrees("/items/1?page=2", german, "A miss", "cold", "?page=2")
	agrees("/items/1", [2]string{"Accept-Language", "fr"}, "A miss", "cold", "Each value of Accept-Language has its own copy")

	pod.Proxy.Set(redistest.Cut)
	rig.Until(t, "the copy is of no more use", func() bool {
		e, _ := pod.Explain(rig.NewRequest(http.MethodGet, "/items/1", "", german[:]...))
		return e.Outcome == middleware.Miss
	})
	agrees("/items/1", german, "A miss", "redis-error", "Redis is unavailable")
}

func TestBehindATLSProxy(t *testing.T) {
	b := newTab(t)
	pod := rig.Frameworks[0].Start(t, rig.Config{}).Pods[0]
	mux := http.NewServeMux()
	mux.Handle("/", pod.Handler)
	mux.Handle("/admin/", adminOf(t, pod))
	backend, err := url.Parse(serve(t, mux))
	rig.Must(t, err)
	// This proxy also replaces the Host.
	proxy := httptest.NewUnstartedServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(backend)
		r.SetXForwarded()
	}})
	proxy.Config.ErrorLog = log.New(io.Discard, "", 0) // Chromium drops its first handshakes
	proxy.StartTLS()
	t.Cleanup(proxy.Close)
	_, err = chromedp.Call(b.ctx, security.SetIgnoreCertificateErrors, security.SetIgnoreCertificateErrorsParams{Ignore: true}) // it is httptest's own
	rig.Must(t, err)
	b.do(chromedp.Navigate(proxy.URL + "/items/1?q=café"))
	b.open(proxy.URL + "/admin/")
	b.see("summary", "1 instance · Redis connected")
	for _, typed := range []string{proxy.URL + "/items/1?q=café", "/items/1?q=caf%C3%A9"} {
		b.inspect(typed, "")
		b.see("inspect-result", "A hit")
		b.see("inspect-result", "X-Forwarded-Proto: https")
	}
	b.purge("", proxy.URL+"/items/1")
	b.see("purge-result", "Confirmed by 1")
	b.inspect("/items/1?q=café", "")
	b.see("inspect-result", "Why purged")

	pod.Get("/items/2")
	b.open(backend.String() + "/admin/")
	b.inspect("/items/2", "Host: "+rig.Host)
	b.see("inspect-result", "A hit")
}
