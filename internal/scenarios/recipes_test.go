package scenarios

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
)

func TestEachLineOfARecipeIsInTestedCode(t *testing.T) {
	read := func(name string) string {
		text, err := os.ReadFile(name)
		rig.Must(t, err)
		return string(text)
	}
	code := read("recipes_test.go") + read("../../bench/compat/recipes_test.go") + read("../../examples/internal/demo/serve.go") + read("../../examples/nethttp/main.go")
	for _, block := range regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(read("../../docs/recipes.md"), -1) {
		for line := range strings.Lines(block[1]) {
			if line, _, _ = strings.Cut(line, "// "); !strings.Contains(code, strings.TrimSpace(line)) {
				t.Errorf("no test has %q", line)
			}
		}
	}
}

func TestRecipeRollout(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		var db database
		deploy := func(stage string) *rig.Fleet {
			policy := middleware.Policy{TTL: time.Minute}
			switch stage {
			case "on":
				policy.Verify = 0.01
			case "shadow":
				policy.Shadow = true
			default:
				policy.Skip = func(*http.Request) bool { return true }
			}
			return f.Start(t, rig.Config{Policy: policy, Handler: db.read})
		}
		pod := deploy("shadow").Pods[0]
		pod.Get("/").OK("value 0")
		pod.Get("/").OK("value 0")
		db.Add(1) // and nobody purges
		pod.Get("/").OK("value 1")
		rig.Until(t, "the forgotten purge is reported", func() bool { return pod.Stats().Routes[0].Mismatches > 0 })
		rig.Equal(t, "runs saved", pod.Stats().Routes[0].RunsSaved, 2)

		pod = deploy("on").Pods[0]
		pod.Get("/").OK("value 1")
		db.Add(1)
		pod.AwaitBody("/", "value 2") // a sample has found it

		deploy("off").Pods[0].Get("/").Because("skip")
	})
}

func TestRecipeSynctest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var runs atomic.Int64
		handler := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			time.Sleep(time.Second)
			fmt.Fprint(w, runs.Add(1))
		})

		cache, err := middleware.New(nil, middleware.Options{})
		if err != nil {
			t.Fatal(err)
		}
		defer cache.Close()
		app := cache.Handler(middleware.Policy{TTL: time.Hour, StaleWhileRevalidate: time.Hour})(handler)
		expect := func(want string) {
			w := httptest.NewRecorder()
			app.ServeHTTP(w, httptest.NewRequest("GET", "/", nil))
			if w.Body.String() != want {
				t.Errorf("got %s (%s), want %s", w.Body, w.Header().Get("Cache-Status"), want)
			}
		}

		var herd sync.WaitGroup
		for range 100 {
			herd.Go(func() { expect("1") })
		}
		herd.Wait()
		time.Sleep(61 * time.Minute)
		expect("1")
		time.Sleep(2 * time.Second)
		expect("2")

		rig.Must(t, cache.PurgePath(t.Context(), "/"))
		expect("3")
	})
}

func TestRecipeCDN(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var row atomic.Int64
		var app http.Handler
		var copyAtCDN atomic.Pointer[rig.Reply]
		viaCDN := func() rig.Reply {
			if copyAtCDN.Load() == nil {
				copyAtCDN.Store(new(rig.Serve(t, app, rig.NewRequest("GET", "/", ""))))
			}
			return *copyAtCDN.Load()
		}
		purgeCDN := func(all bool, tags, _ []string) {
			if all || slices.Contains(tags, viaCDN().Header.Get("Surrogate-Key")) {
				copyAtCDN.Store(nil)
			}
		}

		options := middleware.Options{
			TagHeaders: []string{"Surrogate-Key"},
			Observe: func(_ context.Context, e middleware.Event) {
				if p := e.Purged; p != nil {
					tell := func() { purgeCDN(p.All || len(p.Prefixes) > 0, p.HeaderTags(), p.Paths) }
					go tell()
					time.AfterFunc(3*time.Second, tell)
				}
			},
		}

		cache, err := middleware.New(nil, options)
		rig.Must(t, err)
		defer cache.Close()
		app = cache.Handler(policy{TTL: time.Hour})(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			middleware.Tag(w, "café, large")
			fmt.Fprint(w, row.Load())
		}))
		viaCDN().OK("0")
		row.Add(1)
		viaCDN().OK("0")
		rig.Must(t, cache.Purge(t.Context(), "café, large"))
		synctest.Wait()
		viaCDN().OK("1")
		row.Add(1) // as a replica catches up
		time.Sleep(4 * time.Second)
		viaCDN().OK("2")
	})
}

func TestRecipeReplicasAndTransactions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var replica atomic.Int64
		transactions := func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				next.ServeHTTP(w, r)
				time.Sleep(10 * time.Second) // a slow commit
				time.AfterFunc(4*time.Second, func() { replica.Add(1) })
			})
		}
		cache, err := middleware.New(nil, middleware.Options{PurgeHoldOff: 5 * time.Second})
		rig.Must(t, err)
		defer cache.Close()
		cached, mux := cache.Handler(policy{TTL: time.Hour}), http.NewServeMux()
		mux.Handle("GET /products", cached(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			middleware.Tag(w, "products")
			fmt.Fprint(w, replica.Load())
		})))
		update := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			middleware.PurgeOnSuccess(r.Context(), "products")
		})
		mux.Handle("PUT /products/{id}", cached(transactions(update)))

		list := func() rig.Reply { return rig.Serve(t, mux, rig.NewRequest("GET", "/products", "")) }
		list().OK("0")
		rig.Serve(t, mux, rig.NewRequest("PUT", "/products/1", ""))
		list().OK("0").Because("purged")
		time.Sleep(5 * time.Second)
		list().OK("1")
		time.Sleep(time.Minute)
		list().Because("memory")
	})
}
