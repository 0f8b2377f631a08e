package scenarios

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/corral/corral/internal/scenarios/rig"
)

// These tests are about what a refresh may take with it into the background.

type carriedKey struct{}

// reading is a handler that asks for a context value, and whose answer does not depend on it.
func reading(key any) rig.Handler {
	return func(w http.ResponseWriter, r *http.Request, run int) {
		r.Context().Value(key)
		rig.Numbered(w, r, run)
	}
}

// wantRefresh checks, in fake time, that a page is cached and where its refresh runs.
func wantRefresh(t *testing.T, f rig.Framework, c rig.Config, where string) {
	t.Helper()
	c.Policy.StaleWhileRevalidate = time.Hour
	fleet, pod := alone(t, f, c)
	pod.Get("/").OK("run 1")
	pod.Get("/").OK("run 1")
	time.Sleep(2 * time.Minute)
	pod.Get("/").OK(map[string]string{"background": "run 1", "foreground": "run 2"}[where])
	synctest.Wait()
	pod.Get("/").OK("run 2")
	fleet.WantRuns(2)
}

var (
	plainData = map[string]any{
		"text": "tenant", "a number": 7, "a named number": time.Second,
		"a struct": struct {
			name  string
			limit struct{ most float64 }
		}{name: "tenant"},
	}
	liveObjects = map[string]any{
		"a pointer": &account{}, "a map": map[string]string{}, "a function": func() {}, "a slice": []string{"a"},
		"a struct with a pointer": struct{ of *account }{&account{}}, "a struct with an interface": struct{ of any }{&account{}},
	}
)

func TestRefreshThatReadsPlainDataIsInTheBackground(t *testing.T) {
	eachCaseInBubble(t, plainData, func(t *testing.T, f rig.Framework, value any) {
		wantRefresh(t, f, rig.Config{Policy: policy{Public: true}, Outer: carrying(carriedKey{}, always(value)), Handler: func(w http.ResponseWriter, r *http.Request, run int) {
			rig.Equal(t, "the value", r.Context().Value(carriedKey{}), value)
			rig.Numbered(w, r, run)
		}}, "background")
	})
}

func TestRefreshThatReadsALiveObjectIsInTheForeground(t *testing.T) {
	eachCaseInBubble(t, liveObjects, func(t *testing.T, f rig.Framework, value any) {
		for _, p := range []policy{{Public: true}, {Partition: oneTenant}} {
			wantRefresh(t, f, rig.Config{Policy: p, Outer: carrying(carriedKey{}, always(value)), Handler: reading(carriedKey{})}, "foreground")
		}
	})
}

func TestLiveObjectThatIsNotReadLeavesTheRefreshInTheBackground(t *testing.T) {
	eachCaseInBubble(t, liveObjects, func(t *testing.T, f rig.Framework, value any) {
		wantRefresh(t, f, rig.Config{Outer: carrying(carriedKey{}, always(value))}, "background")
	})
}

func TestLiveObjectGoesIntoTheBackgroundOnTheUsersWord(t *testing.T) {
	eachCaseInBubble(t, map[string]rig.Config{
		"BackgroundRefresh": {Policy: policy{Public: true, BackgroundRefresh: true}},
		"SharedValues":      {Options: options{SharedValues: []any{carriedKey{}}}},
	}, func(t *testing.T, f rig.Framework, c rig.Config) {
		pool := &account{}
		c.Outer, c.Handler = carrying(carriedKey{}, always(pool)), func(w http.ResponseWriter, r *http.Request, run int) {
			rig.Equal(t, "the value", r.Context().Value(carriedKey{}), any(pool))
			rig.Numbered(w, r, run)
		}
		wantRefresh(t, f, c, "background")
	})
}

func TestStandardValuesAndLoggersAreSharedByDefault(t *testing.T) {
	eachCaseInBubble(t, map[string][2]any{
		"the server": {http.ServerContextKey, &http.Server{}}, "its address": {http.LocalAddrContextKey, &net.TCPAddr{}},
		"a logger": {carriedKey{}, slog.New(slog.DiscardHandler)}, "a logger under a string": {"log", slog.New(slog.DiscardHandler)},
	}, func(t *testing.T, f rig.Framework, pair [2]any) {
		wantRefresh(t, f, rig.Config{Outer: carrying(pair[0], always(pair[1])), Handler: reading(pair[0])}, "background")
	})
}

func TestDerivingContextsReadsNothingPersonal(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		pod := f.Start(t, rig.Config{Outer: timeLimit, Handler: func(w http.ResponseWriter, r *http.Request, run int) {
			ctx, cancel := context.WithTimeout(context.WithValue(r.Context(), carriedKey{}, &account{}), time.Hour)
			defer cancel()
			defer context.AfterFunc(r.Context(), func() {})()
			rig.Equal(t, "cause", context.Cause(r.Context()), nil)
			reading(carriedKey{})(w, r.WithContext(ctx), run)
		}}).Pods[0]
		for range 2 {
			rig.Fetch(t, pod.URL()).OK("run 1")
		}
	})
}

func TestGinKeysDecideWhereTheRefreshRuns(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		value  any
		config rig.Config
		where  string
	}{
		"plain data":        {"tenant", rig.Config{Policy: policy{Public: true}}, "background"},
		"a logger":          {slog.New(slog.DiscardHandler), rig.Config{}, "background"},
		"a live object":     {&account{}, rig.Config{Policy: policy{Public: true}}, "foreground"},
		"a shared object":   {&account{}, rig.Config{Options: options{SharedValues: []any{"held"}}}, "background"},
		"BackgroundRefresh": {&account{}, rig.Config{Policy: policy{Public: true, BackgroundRefresh: true}}, "background"},
	} {
		t.Run(name, func(t *testing.T) {
			c.config.Handler = onGin(func(ctx *gin.Context, run int) {
				rig.Equal(t, "the key", ctx.MustGet("held"), c.value)
				ctx.String(200, "run %d", run)
			})
			synctest.Test(t, func(t *testing.T) {
				wantRefresh(t, ginBehind(func(ctx *gin.Context) { ctx.Set("held", c.value) }), c.config, c.where)
			})
		})
	}
}

// pooling is a router that keeps the path in one object, which it uses again for the next request.
func pooling() wrapper {
	pooled := &account{}
	return carrying(carriedKey{}, func(r *http.Request) any { pooled.name = r.URL.Path; return pooled })
}

func readsPooled(w http.ResponseWriter, r *http.Request, _ int) {
	fmt.Fprint(w, "page ", r.Context().Value(carriedKey{}))
}

func TestRefreshNeverReadsAPooledObjectOfALaterRequest(t *testing.T) {
	eachCaseInBubble(t, everyPolicy, func(t *testing.T, f rig.Framework, p policy) {
		p.StaleWhileRevalidate = time.Hour
		_, pod := alone(t, f, rig.Config{Policy: p, Outer: pooling(), Handler: taking(time.Second, readsPooled)})
		for _, pause := range []time.Duration{2 * time.Minute, 5 * time.Second, 0} {
			pod.Get("/a").OK("page /a")
			pod.Get("/b").OK("page /b")
			time.Sleep(pause)
		}
	})
}

func TestRefreshThatBeginsToReadAPooledObjectStoresNoWrongPage(t *testing.T) {
	eachCaseInBubble(t, everyPolicy, func(t *testing.T, f rig.Framework, p policy) {
		p.StaleWhileRevalidate = time.Hour
		_, pod := alone(t, f, rig.Config{Policy: p, Outer: pooling(), Handler: taking(time.Second, rig.First(1, text("page /a"), readsPooled))})
		for _, pause := range []time.Duration{2 * time.Minute, 5 * time.Second, 5 * time.Second, 0} {
			pod.Get("/a").OK("page /a")
			pod.Get("/b").OK("page /b")
			time.Sleep(pause)
		}
	})
}

func TestPodThatNeverRanARouteKnowsWhereToRefreshIt(t *testing.T) {
	type refresh struct {
		value any
		want  string
	}
	eachCase(t, map[string]refresh{"a live object": {&account{}, "run 2"}, "plain data": {"tenant", "run 1"}}, func(t *testing.T, f rig.Framework, c refresh) {
		fleet := f.Start(t, rig.Config{
			Policy: policy{Public: true, StaleWhileRevalidate: time.Hour},
			Outer:  carrying(carriedKey{}, always(c.value)), Handler: rig.Tagged(reading(carriedKey{})),
		})
		fleet.Pods[0].Get("/").OK("run 1")
		makeStale(t, fleet.Pods[0])
		fleet.Add().Get("/").OK(c.want)
		fleet.Pods[0].AwaitBody("/", "run 2")
	})
}

type (
	// accessLogWriter holds what the context holds too.
	accessLogWriter struct {
		http.ResponseWriter
		log     *slog.Logger
		request *http.Request
	}
	// sessionLogWriter only has a suspicious name.
	sessionLogWriter struct {
		http.ResponseWriter
		cookies int
	}
	// lockedWriter has the fields of a timeout's writer.
	lockedWriter struct {
		http.ResponseWriter
		h   http.Header
		mu  sync.Mutex
		err chan error
	}
)

func (w *lockedWriter) Header() http.Header { return w.h }

func (w *lockedWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	maps.Copy(w.ResponseWriter.Header(), w.h)
	return w.ResponseWriter.Write(p)
}

func TestOuterWritersNamesAndFieldsChangeNothing(t *testing.T) {
	type wrap = func(http.ResponseWriter, *http.Request) http.ResponseWriter
	eachCaseInBubble(t, map[string]wrap{
		"it holds the logger": func(w http.ResponseWriter, r *http.Request) http.ResponseWriter {
			return &accessLogWriter{w, r.Context().Value(carriedKey{}).(*slog.Logger), r}
		},
		"it is named for a session": func(w http.ResponseWriter, _ *http.Request) http.ResponseWriter { return &sessionLogWriter{w, 0} },
		"it has a header and a lock": func(w http.ResponseWriter, _ *http.Request) http.ResponseWriter {
			return &lockedWriter{ResponseWriter: w, h: http.Header{}, err: make(chan error)}
		},
	}, func(t *testing.T, f rig.Framework, wrap wrap) {
		logging := carrying(carriedKey{}, func(*http.Request) any { return slog.New(slog.DiscardHandler) })
		for _, between := range []wrapper{func(h http.Handler) http.Handler { return h }, timeLimit} {
			wantRefresh(t, f, rig.Config{Handler: reading(carriedKey{}), Outer: func(h http.Handler) http.Handler {
				return logging(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { between(h).ServeHTTP(wrap(w, r), r) }))
			}}, "background")
		}
	})
}
