package scenarios

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"html/template"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/corral/corral/internal/scenarios/rig"
)

// These tests are about secrets that belong to one request: credentials, CSRF tokens and nonces.

func TestCredentialsBypassUnlessTheResponseSaysOtherwise(t *testing.T) {
	eachCase(t, map[string]func(*http.Request){
		"a listed header":      func(r *http.Request) { r.Header.Set("X-Api-Key", "k") },
		"URL user info":        func(r *http.Request) { r.URL.User = url.User("ann") },
		"a client certificate": func(r *http.Request) { r.TLS = &tls.ConnectionState{PeerCertificates: []*x509.Certificate{{}}} },
		"access_token":         func(r *http.Request) { r.URL.RawQuery = "a=1&access_token=k" },
		"access_token escaped": func(r *http.Request) { r.URL.RawQuery = "access%5Ftoken=k" },
	}, func(t *testing.T, f rig.Framework, sign func(*http.Request)) {
		for control, second := range map[string]string{"max-age=60": "run 2", "public": "run 1", "s-maxage=60": "run 1"} {
			pod := f.Start(t, rig.Config{Outer: before(func(_ http.ResponseWriter, r *http.Request) { sign(r) }), Handler: rig.With(200, "Cache-Control", control)}).Pods[0]
			pod.Get("/").OK("run 1")
			pod.Get("/").OK(second)
		}
	})
}

func TestTokenInTheQueryStopsWorkingWhenItExpires(t *testing.T) {
	eachCase(t, map[string]policy{
		"default": {}, "left out of the key": {IgnoreQuery: []string{"access_token"}}, "replaced by Key": {Key: oneTenant},
	}, func(t *testing.T, f rig.Framework, p policy) {
		pod := f.Start(t, rig.Config{Policy: p, Handler: rig.First(1, rig.Numbered, rig.With(401))}).Pods[0]
		pod.Get("/?access_token=k").OK("run 1").Because("credentials")
		pod.Get("/?access_token=k").Want(401, "run 2")
		pod.Get("/").Want(401, "run 3")
	})
}

func TestParameterThatOnlyResemblesATokenIsCached(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		pod := f.Start(t, rig.Config{}).Pods[0]
		for range 2 {
			pod.Get("/?q=access_token&no_access_token=1&access_tokens=2").OK("run 1")
		}
	})
}

func TestPersonalResponseIsForItsOwnClientUnderEveryPolicy(t *testing.T) {
	eachCase(t, everyPolicy, func(t *testing.T, f rig.Framework, p policy) {
		for name, handler := range oddAnswers() {
			t.Run(name, func(t *testing.T) {
				gate := rig.NewGate(t)
				fleet := f.Start(t, rig.Config{Pods: 2, Policy: p, Handler: rig.Held(gate, 1, handler)})
				herd := fleet.Herd(6, "/")
				fleet.AwaitWaiting(5)
				gate.Open()
				distinct(t, append(herd.Wait(), fleet.Pods[0].Get("/"), fleet.Pods[1].Get("/")))
			})
		}
	})
}

func TestCSRFTokenFromOutsideATimeoutIsEachVisitorsOwn(t *testing.T) {
	type csrf struct{ token string }
	type csrfKey struct{}
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		var tokens atomic.Int64
		protect := carrying(csrfKey{}, func(*http.Request) any { return csrf{fmt.Sprint("token ", tokens.Add(1))} })
		fleet := f.Start(t, rig.Config{
			Pods: 2, Outer: func(h http.Handler) http.Handler { return protect(timeLimit(h)) },
			Handler: func(w http.ResponseWriter, r *http.Request, _ int) {
				fmt.Fprint(w, r.Context().Value(csrfKey{}).(csrf).token)
			},
		})
		for i := range 4 {
			fleet.Pods[i/2].Get("/").OK(fmt.Sprint("token ", i+1)).Because("context-value")
		}
	})
}

const cspField = "Content-Security-Policy"

// nonces is middleware that gives each response a policy with a new nonce.
func nonces(field, suffix string) wrapper {
	var made atomic.Int64
	return before(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set(field, fmt.Sprintf("default-src 'self'; script-src 'nonce-c2VjcmV0%08d%s' 'strict-dynamic'", made.Add(1), suffix))
	})
}

func nonceOf(h http.Header) string {
	_, rest, _ := strings.Cut(h.Get(cspField)+h.Get(cspField+"-Report-Only"), "'nonce-")
	nonce, _, _ := strings.Cut(rest, "'")
	return nonce
}

// script is a page with the nonce in it, escaped as a template does it.
func script(nonce string) string {
	var page strings.Builder
	_ = template.Must(template.New("").Parse(`<script nonce="{{.}}"></script>`)).Execute(&page, nonce) // a builder cannot fail
	return page.String()
}

func usesNonce(w http.ResponseWriter, _ *http.Request, _ int) {
	fmt.Fprint(w, script(nonceOf(w.Header())))
}

func TestPageWithANonceIsForItsOwnClientUnderEveryPolicy(t *testing.T) {
	eachCase(t, everyPolicy, func(t *testing.T, f rig.Framework, p policy) {
		for name, c := range map[string]rig.Config{
			"outer":       {Outer: nonces(cspField, ""), Handler: usesNonce},
			"inner":       {Handler: inside(nonces(cspField, ""), usesNonce)},
			"escaped":     {Outer: nonces(cspField, "+/=="), Handler: usesNonce},
			"report only": {Outer: nonces(cspField+"-Report-Only", ""), Handler: usesNonce},
		} {
			t.Run(name, func(t *testing.T) {
				gate := rig.NewGate(t)
				c.Pods, c.Policy, c.Handler = 2, p, rig.Held(gate, 1, c.Handler)
				fleet := f.Start(t, c)
				herd := fleet.Herd(4, "/")
				fleet.AwaitWaiting(3)
				gate.Open()
				replies := append(herd.Wait(), fleet.Pods[0].Get("/").Because("csp-nonce"), fleet.Pods[1].Get("/"))
				for _, reply := range replies {
					reply.OK(script(nonceOf(reply.Header)))
				}
				distinct(t, replies)
			})
		}
	})
}

func TestNonceFromTheContextMatchesItsHeader(t *testing.T) {
	type nonceKey struct{}
	eachCase(t, everyPolicy, func(t *testing.T, f rig.Framework, p policy) {
		issue := nonces(cspField, "")
		fleet := f.Start(t, rig.Config{
			Pods: 2, Policy: p,
			Outer: func(next http.Handler) http.Handler {
				return issue(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					carrying(nonceKey{}, always(nonceOf(w.Header())))(next).ServeHTTP(w, r)
				}))
			},
			Handler: func(w http.ResponseWriter, r *http.Request, _ int) {
				fmt.Fprint(w, script(r.Context().Value(nonceKey{}).(string)))
			},
		})
		for i := range 4 {
			reply := fleet.Pods[i/2].Get("/")
			reply.OK(script(nonceOf(reply.Header)))
		}
	})
}

func TestPageWithoutTheNonceIsCachedUnderEachRequestsOwnPolicy(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		pod := f.Start(t, rig.Config{Outer: nonces(cspField, "")}).Pods[0]
		for i := range 3 {
			rig.Equal(t, "nonce", nonceOf(pod.Get("/").OK("run 1").Header), fmt.Sprintf("c2VjcmV0%08d", i+1))
		}
	})
}
