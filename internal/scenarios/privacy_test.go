package scenarios

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
)

// echo answers with a request header.
func echo(name string) rig.Handler {
	return func(w http.ResponseWriter, r *http.Request, _ int) { fmt.Fprint(w, "for ", r.Header.Get(name)) }
}

// before is outer middleware that acts before the cache.
func before(act func(http.ResponseWriter, *http.Request)) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			act(w, r)
			next.ServeHTTP(w, r)
		})
	}
}

// distinct fails the test unless every reply has its own body.
func distinct(t *testing.T, replies []rig.Reply) {
	t.Helper()
	bodies := map[string]bool{}
	for _, reply := range replies {
		bodies[reply.Body] = true
	}
	rig.Equal(t, "different bodies", len(bodies), len(replies))
}

func TestLoginCookieGoesToItsOwnClient(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		pod := f.Start(t, rig.Config{Policy: policy{Public: true}, Handler: func(w http.ResponseWriter, r *http.Request, run int) {
			w.Header().Set("Set-Cookie", fmt.Sprint("login=", run))
			rig.Numbered(w, r, run)
		}}).Pods[0]
		pod.Get("/").OK("run 1").Has("Set-Cookie", "login=1").Because("set-cookie")
		pod.Get("/").OK("run 2").Has("Set-Cookie", "login=2")
	})
}

func TestPrivateResponsesAreNotSharedWithWaiters(t *testing.T) {
	for why, handler := range map[string]rig.Handler{
		"private":    rig.With(200, "Cache-Control", "max-age=60, PRIVATE"),
		"no-store":   rig.With(200, "Cache-Control", "max-age=60", "Cache-Control", "no-store"),
		"set-cookie": rig.With(200, "Set-Cookie", "a=b"),
		"vary-all":   rig.With(200, "Vary", "Accept, *"),
		"status":     rig.With(403),
		"no-cache":   rig.With(200, "Cache-Control", "no-cache"),
	} {
		t.Run(why, func(t *testing.T) {
			rig.Each(t, func(t *testing.T, f rig.Framework) {
				gate := rig.NewGate(t)
				fleet := f.Start(t, rig.Config{Pods: 2, Handler: rig.Held(gate, 1, handler)})
				herd := fleet.Herd(6, "/")
				fleet.AwaitWaiting(5)
				gate.Open()
				replies := herd.Wait()
				distinct(t, replies)
				replies[0].Because(why)
			})
		})
	}
}

func TestUnshareableHerdRunsInParallelAndTheNextSkipsTheWait(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		first, rest, next := rig.NewGate(t), rig.NewGate(t), rig.NewGate(t)
		handler := rig.Held(first, 1, rig.Held(rest, 2, rig.Held(next, 52, rig.With(200, "Cache-Control", "no-store"))))
		fleet := f.Start(t, rig.Config{Pods: 2, Handler: func(w http.ResponseWriter, r *http.Request, run int) {
			if r.URL.Path == "/other" {
				io.WriteString(w, "other")
				return
			}
			handler(w, r, run)
		}})
		herd := fleet.Herd(50, "/")
		fleet.AwaitWaiting(49)
		first.Open()
		fleet.AwaitRuns(50) // all at once, since none can end
		fleet.Pods[0].Get("/other").OK("other")
		rest.Open()
		distinct(t, herd.Wait())

		fleet.Add() // learns of the marker from Redis
		herd = fleet.Herd(50, "/")
		fleet.AwaitRuns(101)
		next.Open()
		distinct(t, herd.Wait())
	})
}

func TestKeyIsCachedAgainOnceItsResponseAllows(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		fleet := f.Start(t, rig.Config{Pods: 2, Handler: rig.First(1, rig.With(200, "Set-Cookie", "a=b"), rig.Numbered)})
		fleet.Pods[0].Get("/").OK("run 1")
		fleet.Pods[0].Get("/").OK("run 2")
		fleet.Pods[0].Get("/").OK("run 2").Because("memory")
		fleet.Pods[1].Get("/").OK("run 2").Because("redis")
	})
}

func TestUsersSeeTheirOwn(t *testing.T) {
	byToken := func(r *http.Request) string { return "user " + r.Header.Get("Authorization") }
	for name, partition := range map[string]func(*http.Request) string{"default": nil, "partition": byToken} {
		t.Run(name, func(t *testing.T) {
			rig.Each(t, func(t *testing.T, f rig.Framework) {
				gate := rig.NewGate(t)
				fleet := f.Start(t, rig.Config{Policy: policy{Partition: partition}, Handler: rig.Held(gate, 1, echo("Authorization"))})
				pod, tokens := fleet.Pods[0], []string{"a", "b", ""}
				var calls rig.Calls
				for _, token := range tokens {
					calls = append(calls, pod.Go(t.Context(), "/", "Authorization", token))
				}
				fleet.AwaitRuns(3) // none waits for another
				gate.Open()
				for i, token := range tokens {
					calls[i].Wait().OK("for " + token)
				}
				for _, token := range tokens {
					again := pod.Get("/", "Authorization", token).OK("for " + token)
					if partition != nil || token == "" {
						again.Because("memory")
					} else {
						again.Has("Cache-Status", "corral; fwd=bypass; detail=credentials")
					}
				}
			})
		})
	}
}

func TestEveryKindOfCredentialBypasses(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		pod := f.Start(t, rig.Config{Options: options{CredentialHeaders: []string{"x-badge"}}}).Pods[0]
		pod.Get("/").OK("run 1")
		marks := []func(*http.Request){
			func(r *http.Request) { r.URL.User = url.User("u") },
			func(r *http.Request) { r.TLS = &tls.ConnectionState{PeerCertificates: []*x509.Certificate{{}}} },
			func(r *http.Request) { r.Header["X-API-KEY"] = []string{"k"} },
			func(r *http.Request) { r.Header["cookie"] = []string{"a=b"} },
		}
		for _, name := range append(middleware.DefaultCredentialHeaders(), "X-Badge") {
			marks = append(marks, func(r *http.Request) { r.Header.Set(name, "secret") })
		}
		for i, mark := range marks {
			r := rig.NewRequest("GET", "/", "")
			mark(r)
			rig.Serve(t, pod.Handler, r).OK(fmt.Sprint("run ", i+2)).Because("credentials")
		}
		pod.Get("/").OK("run 1")
	})
}

func TestCredentialsShareWhatIsDeclaredPublic(t *testing.T) {
	for name, c := range map[string]rig.Config{
		"policy":   {Policy: policy{Public: true}},
		"public":   {Handler: rig.With(200, "Cache-Control", "public")},
		"s-maxage": {Handler: rig.With(200, "Cache-Control", "s-maxage=60")},
	} {
		t.Run(name, func(t *testing.T) {
			rig.Each(t, func(t *testing.T, f rig.Framework) {
				c, gate := c, rig.NewGate(t)
				if c.Handler == nil {
					c.Handler = rig.Numbered
				}
				c.Pods, c.Handler = 2, rig.Held(gate, 2, c.Handler)
				fleet := f.Start(t, c)
				fleet.Pods[0].Get("/items/1", "Authorization", "a").OK("run 1")
				fleet.Pods[1].Get("/items/1", "Cookie", "b=1").OK("run 1")
				fleet.Pods[1].Get("/items/1").OK("run 1")

				herd := fleet.Herd(6, "/items/2", "Authorization", "a")
				fleet.AwaitWaiting(5)
				gate.Open()
				herd.Want(200, "run 2")
			})
		})
	}
}

func TestRouteThatTurnsPublicIsNoticedAtOnce(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		pod := f.Start(t, rig.Config{Handler: rig.First(200, rig.Numbered, rig.With(200, "Cache-Control", "public"))}).Pods[0]
		for run := 1; run <= 201; run++ {
			pod.Get("/", "Authorization", "a").OK(fmt.Sprint("run ", run)).Because("credentials")
		}
		pod.Get("/", "Authorization", "a").OK("run 202").Because("cold")
		pod.Get("/", "Authorization", "b").OK("run 202")
	})
}

func TestPrivateAnswerOnAPublicRouteReachesNoWaiter(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		gate := rig.NewGate(t)
		fleet := f.Start(t, rig.Config{Handler: rig.First(1, rig.With(200, "Cache-Control", "public"), rig.Held(gate, 2, echo("Authorization")))})
		pod := fleet.Pods[0]
		pod.Get("/items/1").OK("run 1")
		a := pod.Go(t.Context(), "/items/2", "Authorization", "a")
		fleet.AwaitRuns(2)
		b, anonymous := pod.Go(t.Context(), "/items/2", "Authorization", "b"), fleet.Herd(5, "/items/2")
		fleet.AwaitWaiting(6)
		gate.Open()
		a.Wait().OK("for a")
		b.Wait().OK("for b")
		anonymous.Want(200, "for ")
		fleet.WantRuns(4) // the anonymous requests still collapse
	})
}

func TestIgnoredCookiesNeverReachASharedRun(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		pod := f.Start(t, rig.Config{Policy: policy{IgnoreCookies: []string{"_ga*", "theme"}}, Handler: echo("Cookie")}).Pods[0]
		pod.Get("/", "Cookie", "_ga_1=x; theme=dark").OK("for ")
		pod.Get("/", "Cookie", "_ga=y").OK("for ").Because("memory")
		pod.Get("/", "Cookie", "_ga=y; themes=1").OK("for _ga=y; themes=1").Because("credentials")
		pod.Get("/", "Cookie", "_ga=y", "Cookie", "login=1").Because("credentials")
	})
}

func TestFieldsInAnotherCaseCount(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		for name, value := range map[string]string{"set-cookie": "a=b", "CACHE-CONTROL": "private", "vary": "*"} {
			set := func(w http.ResponseWriter, _ *http.Request) { w.Header()[name] = []string{value} }
			inner := func(w http.ResponseWriter, r *http.Request, run int) { set(w, r); rig.Numbered(w, r, run) }
			for _, c := range []rig.Config{{Handler: inner}, {Outer: before(set)}} {
				pod := f.Start(t, c).Pods[0]
				pod.Get("/").OK("run 1")
				pod.Get("/").OK("run 2").Has(name, value)
			}
		}
	})
}

func TestDifferentRequestsNeverShare(t *testing.T) {
	requests := [][]string{
		{"/?a=1&b=2"}, {"/?a=1%26b%3D2"}, {"/?s=x&s=y"}, {"/?s=y&s=x"}, {"/?s=x&%73=z"}, {"/?%73=z&s=x"}, {"/?s"}, {"/?s="},
		{"/Ab"}, {"/ab"}, {"/a/b"}, {"/a%2Fb"}, {"/v1/same"}, {"/v2/same"}, {"/", "Rewrite", "/x"}, {"/", "Rewrite", "/y"},
		{"/"}, {"https://" + rig.Host + "/"}, {"/", "Host", "other.example"}, {"/", "Host", rig.Host + ":8080"},
		{"/", "X-Forwarded-Host", "a"}, {"/", "X-Forwarded-Host", "b"}, {"/", "X-Forwarded-Proto", "https"},
		{"/", "Forwarded", "host=a"}, {"/", "Forwarded", "for=x;proto=a"}, {"/", "Origin", "https://a.example"},
		{"/", "Accept-Language", "de"}, {"/", "Accept-Language", ""}, {"/?old=1"}, {"/?old=2"}, {"/?new=0"},
	}
	rewrite := before(func(_ http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/same") {
			r.URL.Path = "/same"
		} else if path := r.Header.Get("Rewrite"); path != "" {
			r.URL.Path = path
		} else if r.URL.Query().Has("old") {
			r.URL.RawQuery = "new=0"
		}
	})
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		gate := rig.NewGate(t)
		fleet := f.Start(t, rig.Config{Pods: 2, Outer: rewrite, Policy: policy{Vary: []string{"accept-language"}}, Handler: rig.Held(gate, 1, rig.Numbered)})
		var calls rig.Calls
		for _, r := range requests {
			calls = append(calls, fleet.Pods[0].Go(t.Context(), r[0], r[1:]...))
		}
		fleet.AwaitRuns(len(requests))
		gate.Open()
		for i, reply := range calls.Wait() {
			fleet.Pods[1].Get(requests[i][0], requests[i][1:]...).OK(reply.Body).Because("redis")
		}
	})
}

func TestOtherSpellingsShare(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		pod := f.Start(t, rig.Config{Policy: policy{Vary: []string{"Accept-Language"}}}).Pods[0]
		pod.Get("/?a=1&b=2", "Accept-Language", "en, de", "Forwarded", "for=one;host=a").OK("run 1")
		pod.Get("/?b=2&a=1&", "Accept-Language", "EN", "Accept-Language", "de", "Forwarded", `For=two; Host="A"`,
			"Host", strings.ToUpper(rig.Host)).OK("run 1")
	})
}

func TestKeyIgnoreHostSkipAndEmptyPartition(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		pod := f.Start(t, rig.Config{Policy: policy{
			IgnoreHost: true,
			Key:        func(r *http.Request) string { return r.URL.Query().Get("page") },
			Skip:       func(r *http.Request) bool { return r.URL.Query().Has("live") },
			Partition:  func(r *http.Request) string { return r.Header.Get("Team") },
		}}).Pods[0]
		pod.Get("/a?page=1&x=1", "Team", "red").OK("run 1")
		pod.Get("/a?page=1&x=2", "Team", "red", "Host", "other.example", "X-Forwarded-Host", "third.example").OK("run 1")
		pod.Get("/b?page=1", "Team", "red").OK("run 2")
		pod.Get("/a?page=2", "Team", "red").OK("run 3")
		pod.Get("/a?page=1&live", "Team", "red").OK("run 4").Because("skip")
		pod.Get("/a?page=1").OK("run 5").Because("no-partition")
		pod.Get("/a?page=1", "Team", "blue").OK("run 6")
	})
}

func TestInnerPolicyWinsOverOuter(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		fleet := f.Start(t, rig.Config{Policy: policy{Partition: func(r *http.Request) string { return r.Header.Get("Team") }}, Handler: echo("Team")})
		pod := fleet.Pods[0]
		pod.Handler = pod.Cache.Handler(policy{TTL: fleet.Policy.TTL, Public: true})(pod.Handler)
		for _, team := range []string{"", "red", "blue", "red", "blue"} { // the first bypasses the inner one
			pod.Get("/", "Team", team).OK("for " + team)
		}
		fleet.WantRuns(3)
	})
}

func TestNoSecretInRedisKeysLogsOrLabels(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		var log rig.Log
		fleet := f.Start(t, rig.Config{
			Options: options{Logger: log.Logger()}, Handler: rig.With(200, "Vary", "Authorization"),
			Policy: policy{Partition: func(r *http.Request) string { return r.Header.Get("Authorization") }},
		})
		pod := fleet.Pods[0]
		pod.Get("/items/hunter2?token=hunter2", "Authorization", "hunter2").OK("run 1")
		keys := pod.Client.Keys(t.Context(), fleet.Options.Namespace+":*").Val()
		rig.Equal(t, "keys (the log, a signpost, a variant)", len(keys), 3)
		rig.Equal(t, "a secret shows", strings.Contains(fmt.Sprint(keys, log.String(), pod.Stats()), "hunter2"), false)
	})
}
