package browser_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/gin-gonic/gin"

	"github.com/corral/corral/adapters/admin"
	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
)

// markup would make an element if the page took it for HTML.
const markup = `<b id="bold">"sale" & more</b>`

func shop(w http.ResponseWriter, r *http.Request, run int) {
	middleware.Tag(w, "item:"+r.PathValue("id"), markup)
	if r.URL.Path == "/cart" {
		http.SetCookie(w, &http.Cookie{Name: "cart", Value: "1"})
	}
	rig.Numbered(w, r, run)
}

func adminOf(t *testing.T, pod *rig.Pod) http.Handler {
	h, err := admin.New(pod.Cache, admin.Options{Authorize: func(*http.Request) bool { return true }})
	rig.Must(t, err)
	return h
}

func serve(t *testing.T, h http.Handler) string {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server.URL
}

func TestShowsFigures(t *testing.T) {
	b := newTab(t)
	wantQuiet := b.watchConsole()
	pod := rig.Frameworks[0].Start(t, rig.Config{Handler: shop}).Pods[0]
	b.open(serve(t, adminOf(t, pod)))
	b.see("routes", "No requests yet")
	b.see("summary", "1 instance · Redis connected")

	for range 16 {
		pod.Get("/items/1")
	}
	for range 3 {
		pod.Get("/cart")
	}
	pod.Get("/cart", "Authorization", "Bearer x")
	b.see("requests", "of 20 requests")
	b.see("ratio", "75.0%")
	b.see("saved", "15")
	b.see("routes", "/items/{id} 16 93.8% 1 15")
	b.see("routes", "set-cookie ×3credentials ×1")

	n := 0
	rig.Until(t, "both charts have a line", func() bool {
		n++
		pod.Get(fmt.Sprint("/items/", n/5))
		return evaluate[bool](b, `[...document.querySelectorAll(".line")].filter((line) => line.getBBox().width > 1 && line.getBBox().y < 50).length === 2`)
	})
	b.fill("url", "http://"+rig.Host+"/items/1")
	b.click("inspect")
	b.see("stored", "item:1")
	wantQuiet()
}

func TestForms(t *testing.T) {
	b := newTab(t)
	pod := rig.Frameworks[0].Start(t, rig.Config{Handler: shop, Policy: middleware.Policy{Name: markup, StaleWhileRevalidate: time.Hour}}).Pods[0]
	for id := range 4 {
		pod.Get(fmt.Sprint("/items/", id))
	}
	b.open(serve(t, adminOf(t, pod)))
	inspect := func(target, id, want string) {
		t.Helper()
		b.inspect("http://"+rig.Host+target, "")
		b.see(id, want)
	}

	inspect("/items/0", "stored", markup)
	b.see("routes", markup)
	rig.Equal(t, "text became markup", evaluate[bool](b, `!!document.getElementById("bold")`), false)

	b.click("purge")
	b.see("purge-result", "Name a tag or a path")
	b.fill("paths", markup)
	b.click("purge")
	b.see("purge-result", `</b>": a path must begin with /`)

	b.fill("tags", "item:0\n\nunknown\n")
	b.fill("paths", "/items/1")
	b.click("purge")
	b.see("purge-result", "Purged")
	rig.Equal(t, "left of the purged", len(pod.Stored("/items/0"))+len(pod.Stored("/items/1")), 0)
	inspect("/items/0", "inspect-result", "A miss")

	b.fill("tags", "item:2")
	b.fill("paths", "")
	b.click("expire")
	b.see("purge-result", "Expired")
	inspect("/items/2", "stored", "stale for")

	b.clickAndConfirm("purge-all", false)
	inspect("/items/3", "stored", "fresh for")
	b.clickAndConfirm("purge-all", true)
	b.see("purge-result", "Purged What everything")
	rig.Equal(t, "left of everything", len(pod.Stored("/items/3")), 0)
}

func TestWorksUnderAnyMount(t *testing.T) {
	b := newTab(t)
	pod := rig.Frameworks[0].Start(t, rig.Config{Connect: rig.NoRedis}).Pods[0]
	h := adminOf(t, pod)
	mux, router := http.NewServeMux(), gin.New()
	mux.Handle("/tree/", h)
	mux.Handle("/stripped/", http.StripPrefix("/stripped", h))
	mux.Handle("/exact", h)
	mux.Handle("/gin/", router)
	router.Any("/gin/tree/*rest", gin.WrapH(h))
	router.Any("/gin/exact", gin.WrapH(h))
	url := serve(t, mux)
	for _, path := range []string{"/tree", "/tree/", "/stripped", "/exact", "/gin/tree", "/gin/exact"} {
		b.do(chromedp.Navigate(url + path))
		b.see("summary", "no Redis")
		b.fill("tags", "a")
		b.click("purge")
		b.see("purge-result", "Purged")
	}
}

func TestBehindBasicAuth(t *testing.T) {
	b := newTab(t)
	pod := rig.Frameworks[0].Start(t, rig.Config{}).Pods[0]
	h, err := admin.New(pod.Cache, admin.Options{Challenge: `Basic realm="cache"`, Authorize: func(r *http.Request) bool {
		_, password, _ := r.BasicAuth()
		return password == "secret"
	}})
	rig.Must(t, err)
	b.do(chromedp.Navigate(strings.Replace(serve(t, h), "://", "://admin:secret@", 1)))
	b.see("summary", "1 instance · Redis connected")
}
