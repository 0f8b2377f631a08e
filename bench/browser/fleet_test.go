package browser_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/redis/go-redis/v9"

	"github.com/corral/corral/internal/scenarios/redistest"
	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
)

// balanced serves the pods' admin handlers in turn.
func balanced(t *testing.T, pods ...*rig.Pod) string {
	var backends []http.Handler
	for _, pod := range pods {
		backends = append(backends, adminOf(t, pod))
	}
	var turn atomic.Int64
	return serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		backends[int(turn.Add(1))%len(backends)].ServeHTTP(w, r)
	}))
}

// showsTheFleet is what the page must do for two pods behind a load balancer, on any Redis.
func showsTheFleet(b tab, connect func() redis.UniversalClient) {
	t := b.t
	fleet := rig.Frameworks[0].Start(t, rig.Config{Pods: 2, Connect: connect, Handler: shop, Options: middleware.Options{Version: "v7"}})
	for i := range 8 {
		fleet.Pods[min(i, 1)].Get("/items/1")
	}
	b.open(balanced(t, fleet.Pods...))
	b.see("summary", "2 instances · Redis connected")
	b.see("routes", "/items/{id} 8 87.5% 1 7")
	b.see("instances", "v7")
	evaluate[chromedp.Void](b, `var looks = new Set(); document.addEventListener("polled", () => looks.add(
		[...["summary", "notice", "ratio", "requests", "routes"].map((id) => $(id).innerText), $("purge").getBoundingClientRect().y].join()))`)
	b.awaitPolls(4)
	b.is("the page is steady", "looks.size === 1")

	b.inspect("http://"+rig.Host+"/items/1", "")
	b.see("inspect-result", "A hit")
	b.purge("item:1", "")
	b.see("purge-result", "Purged Tags item:1 Confirmed by 2")
	fleet.Pods[1].Get("/items/1").OK("run 2")
	rig.Must(t, fleet.Add().Close())
	fleet.Add()
	b.see("summary", "3 instances")
}

func TestFleetBehindALoadBalancer(t *testing.T) { showsTheFleet(newTab(t), nil) }

func TestFleetUnderSentinel(t *testing.T) {
	b := newTab(t)
	sentinel := rig.OwnRedis(t, "sentinel monitor main "+strings.Replace(rig.OwnRedis(t, "").Addr, ":", " ", 1)+" 1", "--sentinel")
	showsTheFleet(b, func() redis.UniversalClient {
		return redis.NewFailoverClient(&redis.FailoverOptions{MasterName: "main", SentinelAddrs: []string{sentinel.Addr}})
	})
}

func TestFleetUnderCluster(t *testing.T) {
	b := newTab(t)
	var nodes []*redis.Client
	var addresses []string
	for i := range 3 {
		server := rig.OwnRedis(t, "cluster-enabled yes\ncluster-port FREE_PORT")
		node := server.Client()
		t.Cleanup(func() { _ = node.Close() })
		rig.Must(t, node.ClusterAddSlotsRange(t.Context(), i*16384/3, (i+1)*16384/3-1).Err())
		host, port, _ := strings.Cut(server.Addr, ":")
		for _, earlier := range nodes {
			rig.Must(t, earlier.Do(t.Context(), "cluster", "meet", host, port, node.ConfigGet(t.Context(), "cluster-port").Val()["cluster-port"]).Err())
		}
		nodes, addresses = append(nodes, node), append(addresses, server.Addr)
	}
	for _, node := range nodes {
		rig.Until(t, "the cluster has formed", func() bool { return strings.Contains(node.ClusterInfo(t.Context()).Val(), "state:ok") })
	}
	showsTheFleet(b, func() redis.UniversalClient { return redis.NewClusterClient(&redis.ClusterOptions{Addrs: addresses}) })
}

// busySite has a route of each sort: a good one, a cold one, a long-named one, one in shadow, and some with mismatches.
func busySite(t *testing.T) *rig.Fleet {
	var price atomic.Int64
	routed := rig.Framework{Mount: func(cache *middleware.Cache, p middleware.Policy, h http.Handler) http.Handler {
		mux, shadow := http.NewServeMux(), middleware.Policy{TTL: time.Minute, Shadow: true, Public: true}
		for pattern, p := range map[string]middleware.Policy{
			"/items/{id}": p, "/search": p, "/cart": p, "/clock": shadow, "/me": shadow, "/price": shadow,
			"/long": {TTL: time.Minute, Name: "GET /api/v2/" + strings.Repeat("organisations_", 12)},
		} {
			mux.Handle(pattern, cache.Handler(p)(h))
		}
		return mux
	}}
	fleet := routed.Start(t, rig.Config{Pods: 2, Options: middleware.Options{Version: "v1.4.2"}, Handler: func(w http.ResponseWriter, r *http.Request, run int) {
		switch r.URL.Path {
		case "/me":
			fmt.Fprint(w, "hello ", r.Header.Get("Authorization"))
		case "/price":
			fmt.Fprint(w, price.Load())
		case "/long":
			for i := range 3000 {
				middleware.Tag(w, fmt.Sprint("product:", i))
			}
			fallthrough
		default:
			shop(w, r, run)
		}
	}})
	for i := range 30 {
		pod := fleet.Pods[i%2]
		price.Store(int64(i / 15))
		for _, target := range []string{"/items/1", "/items/2", fmt.Sprint("/search?q=", i), "/clock", "/price", "/long"} {
			pod.Get(target)
		}
		pod.Get("/me", "Authorization", fmt.Sprint("user", i%3))
	}
	fleet.Pods[0].Get("/cart", "X-Device", "tv")
	return fleet
}

func TestWorstRouteAndGravestMismatchStandOut(t *testing.T) {
	b := newTab(t)
	wantQuiet := b.watchConsole()
	b.open(balanced(t, busySite(t).Pods...))
	b.see("routes", "Mean run /search most misses 30 0.0% 30 0")
	b.see("routes", "cold ×30 Nothing is stored under the request's key")
	b.see("routes", "/price shadow")
	b.see("routes", "what would have happened")
	b.see("requests", "90 in shadow")
	b.see("summary", "mismatches found")
	b.see("findings", "Where body, line 1, byte 11 Path /me Headers Authorization Mend Remove Policy.Public")
	b.see("findings", "outdated /price")
	b.is("the gravest is first", `/^depends-on-client \/me ×\d+[^]*outdated \/price/.test($("findings").innerText)`)
	b.see("noise", "1 route changes on every run")
	b.is("it is folded away", `!$("findings-section").innerText.includes("changes-every-run")`)
	b.inspect("http://"+rig.Host+"/price", "")
	b.see("inspect-result", "in shadow")
	b.purge("item:1", "/items/2")
	b.see("purge-result", "Confirmed by 2")
	b.inspect("http://"+rig.Host+"/items/1", "Cookie: a=1")
	b.see("inspect-result", "A bypass")
	b.screenshot("wide")
	wantQuiet()
}

func TestOnAPhoneAndByKeyboard(t *testing.T) {
	b := newTab(t)
	pod := busySite(t).Pods[0]
	b.do(chromedp.EmulateViewport(390, 700))
	b.open(balanced(t, pod))
	b.see("routes", "organisations_")
	const inView = `((id) => $(id).getBoundingClientRect().top >= 0 && $(id).getBoundingClientRect().bottom <= innerHeight + 1)`

	evaluate[chromedp.Void](b, `$("url").focus()`)
	b.do(chromedp.KeyEvent("http://" + rig.Host + "/long" + kb.Tab + kb.Tab + kb.Enter))
	b.see("stored", "and 2,990 more")
	b.is("the button keeps the focus", `document.activeElement.id === "inspect"`)
	b.is("the result is in view", inView+`("inspect-result")`)
	b.is("the page is short", "document.documentElement.scrollHeight < 4000")
	b.is("nothing is off to the side", `[...document.querySelectorAll("main *")].every((e) => e.getBoundingClientRect().right <= innerWidth)`)
	b.screenshot("narrow")

	evaluate[chromedp.Void](b, `$("tags").focus()`)
	b.do(chromedp.KeyEvent("a" + kb.Tab + kb.Tab + kb.Tab + kb.Enter))
	b.see("purge-result", "Purged")
	b.is("the button keeps the focus", `document.activeElement.id === "purge"`)
	b.is("the result is in view", inView+`("purge-result")`)

	evaluate[chromedp.Void](b, `getSelection().selectAllChildren($("routes").querySelector("td.n"))`)
	pod.Get("/search?q=another")
	b.see("requests", "of 212 requests")
	b.is("the selection is kept", `String(getSelection()).trim() === "30"`)

	evaluate[chromedp.Void](b, `getSelection().empty()`)
	for i := range 20 {
		rig.Serve(t, pod.Cache.Handler(middleware.Policy{Name: fmt.Sprintf("spare%02d", i)})(http.NotFoundHandler()), rig.NewRequest(http.MethodGet, "/", ""))
	}
	b.see("more-routes", "Show all 27 routes")
	b.is("the list is cut short", `$("routes").tBodies.length === 15`)
	b.click("all-routes")
	b.see("routes", "spare19")
}

func TestPurgeSaysWhatWent(t *testing.T) {
	b := newTab(t)
	fleet := rig.Frameworks[0].Start(t, rig.Config{Pods: 2, Handler: shop})
	pod, other := fleet.Pods[0], fleet.Pods[1]
	b.open(balanced(t, pod))
	for _, pattern := range []string{"/items/*", "/items/{id}"} {
		other.Get("/items/1")
		b.purge("", pattern)
		b.see("purge-result", "Nothing is purged yet A path cannot be a pattern. Press Purge to purge /items")
		other.Get("/items/1").Because("memory")
		b.click("purge")
		b.see("purge-result", "Purged At and beneath /items Confirmed by 2")
		other.Get("/items/1").Because("purged")
	}
	b.purge("a, b", "")
	b.see("purge-result", "looks like a list")
	rig.Equal(t, "purges", pod.Stats().Purges, 2)
	b.click("purge")
	b.see("purge-result", "Purged Tags a, b")

	b.fill("paths", "/items/9")
	b.click("purge")
	b.see("purge-result", "Purged Paths /items/9")
	rig.Equal(t, "purges, of which none sent the tag again", pod.Stats().Purges, 4)
}

func TestRedisTroubleInPlainWords(t *testing.T) {
	b := newTab(t)
	server := rig.OwnRedis(t, "maxmemory-policy noeviction")
	proxy, err := redistest.NewProxy(server.Addr)
	rig.Must(t, err)
	t.Cleanup(proxy.Close)
	fleet := rig.Frameworks[0].Start(t, rig.Config{Options: middleware.Options{OfflineTTL: time.Second, RedisTimeout: 500 * time.Millisecond},
		Connect: func() redis.UniversalClient { return redis.NewClient(&redis.Options{Addr: proxy.Addr}) }})
	pod := fleet.Pods[0]
	b.open(balanced(t, pod))
	b.see("summary", "Redis connected")

	proxy.Set(redistest.Cut)
	b.see("summary", "Redis cannot be used")
	b.see("notice", "Requests there still succeed")
	b.purge("a", "")
	b.see("purge-result", "Purged on one instance only")
	b.screenshot("outage")
	proxy.Set(redistest.Forward)
	b.see("purge-result", "Redis is back, and has been given the purge")
	b.is("it is green", `!!$("purge-result").querySelector(".verdict.good")`)

	client := server.Client()
	t.Cleanup(func() { _ = client.Close() })
	b.fill("tags", "b")
	rig.Must(t, client.HSet(t.Context(), fleet.Options.Namespace+":{log}", "@FROZEN", time.Now().Add(2*time.Second).UnixMicro()).Err())
	b.click("purge")
	b.see("purge-result", "No word from FROZEN")
	rig.Must(t, client.ConfigSet(t.Context(), "maxmemory", "1").Err())
	pod.Get("/")
	b.see("notice", "Redis is full")
	b.purge("c", "")
	b.see("purge-result", "Purged Tags c Confirmed by 1")
}

func TestAppTroubleInPlainWords(t *testing.T) {
	b := newTab(t)
	working := adminOf(t, rig.Frameworks[0].Start(t, rig.Config{}).Pods[0])
	var app atomic.Pointer[http.HandlerFunc]
	app.Store(new(http.HandlerFunc(working.ServeHTTP)))
	b.open(serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { (*app.Load())(w, r) })))
	b.see("summary", "Redis connected")
	evaluate[chromedp.Void](b, `var haste = 1; { const limit = AbortSignal.timeout.bind(AbortSignal); AbortSignal.timeout = (ms) => limit(ms / haste) }`)
	for words, broken := range map[string]http.HandlerFunc{
		"It may be frozen":    func(http.ResponseWriter, *http.Request) { <-t.Context().Done() },
		"It may have stopped": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"with status 502":     func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) },
	} {
		evaluate[int](b, fmt.Sprintf(`haste = %s.includes("frozen") ? 40 : 1`, quote(words)))
		app.Store(&broken)
		b.see("notice", words)
		b.see("summary", "out of date")
		b.purge("a", "")
		b.see("purge-result", "The purge may not have happened")
		b.see("purge-result", words)
		b.is("the form keeps the tag", `$("tags").value === "a"`)
	}
	evaluate[int](b, "haste = 1")
	app.Store(new(http.HandlerFunc(working.ServeHTTP)))
	b.see("summary", "Redis connected")
	b.is("the notice is gone", `$("notice").innerText === ""`)
}
