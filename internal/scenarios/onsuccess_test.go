package scenarios

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/gin-gonic/gin"

	"github.com/corral/corral/adapters/gincache"
	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
	"github.com/corral/corral/values"
)

// purgeEvents gathers what purges have named.
type purgeEvents struct {
	mu   sync.Mutex
	seen []middleware.Purged
}

func (p *purgeEvents) observe(_ context.Context, e middleware.Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if e.Kind == middleware.PurgeEvent {
		p.seen = append(p.seen, *e.Purged)
	}
}

func (p *purgeEvents) take() (seen []middleware.Purged) {
	p.mu.Lock()
	defer p.mu.Unlock()
	seen, p.seen = p.seen, nil
	return seen
}

// listAnd serves a page with the tag "t" at /list, and hands any other request on.
func listAnd(other http.HandlerFunc) rig.Handler {
	return func(w http.ResponseWriter, r *http.Request, run int) {
		if r.URL.Path == "/list" {
			rig.Tagged(rig.Numbered)(w, r, run)
		} else {
			other(w, r)
		}
	}
}

// mutations are handlers that call PurgeOnSuccess, and whether each succeeds.
var mutations = map[string]struct {
	handle   func(w http.ResponseWriter, purge func())
	succeeds bool
}{
	"before its status": {func(w http.ResponseWriter, purge func()) { purge(); w.WriteHeader(201) }, true},
	"after its body":    {func(w http.ResponseWriter, purge func()) { fmt.Fprint(w, "done"); purge() }, true},
	"after a flush":     {func(w http.ResponseWriter, purge func()) { w.(http.Flusher).Flush(); purge() }, true},
	"with no answer":    {func(_ http.ResponseWriter, purge func()) { purge() }, true},
	"from goroutines": {func(_ http.ResponseWriter, purge func()) {
		var all sync.WaitGroup
		all.Go(purge)
		all.Go(purge)
		all.Wait()
	}, true},
	"a panic after a flushed 200": {func(w http.ResponseWriter, purge func()) { w.(http.Flusher).Flush(); purge(); panic("late") }, true},
	"a refusal":                   {func(w http.ResponseWriter, purge func()) { purge(); w.WriteHeader(409) }, false},
	"a panic":                     {func(_ http.ResponseWriter, purge func()) { purge(); panic("early") }, false},
}

// checkMutations sends each of mutations as a POST.
func checkMutations(t *testing.T, f rig.Framework, p policy, header ...string) {
	fleet := f.Start(t, rig.Config{Pods: 2, Policy: p, Handler: listAnd(func(w http.ResponseWriter, r *http.Request) {
		mutations[r.Header.Get("Case")].handle(w, func() { middleware.PurgeOnSuccess(r.Context(), "t") })
	})})
	for name, m := range mutations {
		for range 2 {
			purged := gone(fleet.Pods[1], "/list", func() { fleet.Pods[0].Do("POST", "/items/1", "x", append([]string{"Case", name}, header...)...) })
			rig.Equal(t, name+" purges", purged != "", m.succeeds)
		}
	}
}

func TestPurgeOnSuccess(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) { checkMutations(t, f, policy{}) })
}

func TestPurgeOnSuccessJoinsTheWritesPurgeOrFollowsIt(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		var events purgeEvents
		var ctx context.Context
		pod := f.Start(t, rig.Config{Options: options{Observe: events.observe}, Handler: listAnd(func(w http.ResponseWriter, r *http.Request) {
			ctx = r.Context()
			middleware.PurgeOnSuccess(ctx, "t", "a", "t")
			w.Header().Set("Cache-Group-Invalidation", `"g"`)
		})}).Pods[0]
		var before []middleware.Purged
		pod.Handler.ServeHTTP(watcher{rig.Discard{}, func() { before = events.take() }}, rig.NewRequest("PUT", "/items/1", ""))
		rig.Equal(t, "the purges", fmt.Sprint(append(before, events.take()...)), "[{[a g t] [/items/1 /items/1/] [] false false}]")
		rig.Equal(t, "after the handler", gone(pod, "/list", func() { middleware.PurgeOnSuccess(ctx, "t") }), "/list")
	})
}

func TestPurgeOnSuccessTakesAGinContextAndReachesNestedCaches(t *testing.T) {
	outer, inner := onNetHTTP(t, rig.Config{Handler: listAnd(nil)}).Pods[0], rig.Frameworks[1].Start(t, rig.Config{Handler: listAnd(nil)}).Pods[0]
	router := gin.New()
	router.PUT("/", gincache.New(inner.Cache, policy{}), func(c *gin.Context) { middleware.PurgeOnSuccess(c, "t") })
	write := func() { rig.Serve(t, outer.Cache.Handler(policy{})(router), rig.NewRequest("PUT", "/", "")) }
	rig.Equal(t, "the outer cache", gone(outer, "/list", write), "/list")
	rig.Equal(t, "the inner cache", gone(inner, "/list", write), "/list")
}

func TestPurgeOnSuccessOutsideAWriteSaysSoOnce(t *testing.T) {
	var log rig.Log
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(log.Logger())
	pod := rig.Frameworks[0].Start(t, rig.Config{Handler: func(w http.ResponseWriter, r *http.Request, run int) {
		middleware.PurgeOnSuccess(r.Context(), "t")
		rig.Numbered(w, r, run)
	}}).Pods[0]
	pod.Get("/").OK("run 1").Because("no-store")
	pod.Get("/").OK("run 2")
	if !toldOfStrayPurge { // which lasts as long as the process
		rig.Equal(t, "lines", strings.Count(log.String(), "onsuccess_test.go"), 1)
		rig.Equal(t, "the mend", strings.Contains(log.String(), "Cache.Purge"), true)
	}
	toldOfStrayPurge = true
}

var toldOfStrayPurge bool

func TestAWriteLeavesItsFormAndMatchOnTheServersRequest(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /items/{id}", func(_ http.ResponseWriter, r *http.Request) { r.FormValue("a") })
	r := rig.NewRequest("POST", "/items/7", "--b\r\nContent-Disposition: form-data; name=a\r\n\r\n1\r\n--b--", "Content-Type", "multipart/form-data; boundary=b")
	rig.Serve(t, onNetHTTP(t, rig.Config{}).Pods[0].Cache.Handler(policy{})(mux), r)
	rig.Equal(t, "the id", r.PathValue("id"), "7")
	rig.Equal(t, "the form, whose files the server removes", r.MultipartForm != nil, true)
}

func TestAPurgeEventSaysWhatWasPurged(t *testing.T) {
	var events purgeEvents
	pod, ctx := onNetHTTP(t, rig.Config{Options: options{Observe: events.observe}}).Pods[0], t.Context()
	group, err := values.New(pod.Cache, "n", values.Policy{TTL: rig.Patience}, func(context.Context, int) (int, error) { return 1, nil })
	rig.Must(t, err)
	tags := []string{"b", "a"}
	for _, err := range []error{
		pod.Purge(ctx, tags...), pod.Expire(ctx, "a"), pod.PurgePath(ctx, "https://x.example/a%20b"), pod.PurgePrefix(ctx, "/docs"), pod.PurgeAll(ctx),
	} {
		rig.Must(t, err)
	}
	rig.Equal(t, "the events", fmt.Sprint(events.take()),
		"[{[a b] [] [] false false} {[a] [] [] false true} {[] [/a b /a b/] [] false false} {[] [] [/docs] false false} {[] [] [] true false}]")
	rig.Equal(t, "the caller's tags", fmt.Sprint(tags), "[b a]")
	rig.Must(t, group.Expire(ctx, 1))
	e := events.take()[0]
	rig.Equal(t, "a value's", e.Expire && strings.HasPrefix(e.Tags[0], "n#"), true)
}
