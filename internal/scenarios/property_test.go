package scenarios

import (
	"flag"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/corral/corral/internal/scenarios/rig"
)

// behaviour describes a handler whose answer depends only on what its headers admit.
type behaviour struct {
	Status                                      int
	Control, Vary                               string
	Chunks                                      []int
	Cookie, Flushes, Validators, Typed, Trailer bool
}

var behaviours = rapid.Custom(func(t *rapid.T) behaviour {
	return behaviour{
		Status:  rapid.SampledFrom([]int{200, 200, 200, 201, 204, 301, 302, 400, 404, 500}).Draw(t, "status"),
		Control: rapid.SampledFrom([]string{"", "", "max-age=60", "Public", "private", "no-store", "no-cache", "max-age=0", "s-maxage=9"}).Draw(t, "control"),
		Vary:    rapid.SampledFrom([]string{"", "", "Accept-Language", "theme", "*"}).Draw(t, "vary"),
		Chunks:  rapid.SliceOfN(rapid.SampledFrom([]int{0, 1, 30, 400}), 0, 3).Draw(t, "chunks"),
		Cookie:  rapid.IntRange(0, 5).Draw(t, "cookie") == 0, Trailer: rapid.IntRange(0, 9).Draw(t, "trailer") == 0,
		Flushes: rapid.Bool().Draw(t, "flushes"), Validators: rapid.Bool().Draw(t, "validators"), Typed: rapid.Bool().Draw(t, "typed"),
	}
})

func (b behaviour) serve(w http.ResponseWriter, r *http.Request, _ int) {
	h := w.Header()
	identity := fmt.Sprint(r.Host, r.URL.Path, r.URL.Query(), r.Header.Get(b.Vary))
	if b.Control != "Public" && b.Control != "s-maxage=9" {
		identity += r.Header.Get("Authorization") + r.Header.Get("Cookie")
	}
	if b.Cookie || b.Control == "private" || b.Control == "no-store" || b.Vary == "*" {
		identity += r.Header.Get("Nonce")
	}
	for name, value := range map[string]string{"Cache-Control": b.Control, "Vary": b.Vary} {
		if value != "" {
			h.Set(name, value)
		}
	}
	h["Link"] = []string{"</a>", identity}
	if b.Cookie {
		h.Set("Set-Cookie", "a=b")
	}
	if b.Typed || b.Flushes {
		h.Set("Content-Type", "text/x-test")
	}
	var chunks []string
	for _, n := range b.Chunks {
		chunks = append(chunks, strings.Repeat(identity, n))
	}
	if b.Validators {
		h.Set("Etag", `"v1"`)
		http.ServeContent(w, r, "a.txt", modified, strings.NewReader(strings.Join(chunks, "")+"the end"))
		return
	}
	if b.Trailer {
		h.Set("Trailer", "Sum")
		defer h.Set("Sum", identity)
	}
	w.WriteHeader(b.Status)
	for _, chunk := range chunks {
		if b.Status != 204 && r.Method != "HEAD" {
			io.WriteString(w, chunk)
		}
		if b.Flushes {
			w.(http.Flusher).Flush()
		}
	}
}

func drawRequest(t *rapid.T, b behaviour) (method, target string, header []string) {
	choices := [][]string{
		{"Authorization", "a"}, {"Authorization", "b"}, {"Cookie", "c=1"}, {"Accept-Language", "en"}, {"Accept-Language", "de"},
		{"Theme", "dark"}, {"Accept-Encoding", "gzip"}, {"Accept-Encoding", "zstd"}, {"Host", "other.example"}, {"Cache-Control", "no-cache"},
	}
	if b.Validators { // a cache may answer these where a handler would ignore them
		choices = slices.Insert(choices, 0, []string{"If-None-Match", `"v1"`}, []string{"If-None-Match", `"v0"`},
			[]string{"Range", "bytes=1-3"}, []string{"Range", "bytes=-2"}, []string{"If-Range", `"v0"`})
	}
	header = slices.Concat(rapid.SliceOfNDistinct(rapid.SampledFrom(choices), 0, 3, func(pair []string) string { return pair[0] }).Draw(t, "header")...)
	method = rapid.SampledFrom([]string{"GET", "GET", "GET", "GET", "HEAD", "POST"}).Draw(t, "method")
	if i := slices.Index(header, "Range"); i >= 0 && method != "GET" { // ranges are defined for GET only
		header = slices.Delete(header, i, i+2)
	}
	return method, rapid.SampledFrom([]string{"/a", "/a", "/A", "/a?x=1&y=2", "/a?y=2&x=1", "/a?x=1&x=2"}).Draw(t, "target"), header
}

// essence is what must not differ with the cache, which may add validators and codings.
func essence(t *testing.T, method string, reply rig.Reply) string {
	h := reply.Header.Clone()
	body := reply.Body
	if method == "HEAD" {
		body = ""
		h.Del("Content-Type") // of a body that is guessed at, or never written
	} else if reply.Status != 304 {
		body = decoded(t, reply)
	}
	if body == "" && method != "HEAD" {
		h.Del("Content-Type")
	}
	h["Vary"] = slices.DeleteFunc(h["Vary"], func(name string) bool { return name == "Accept-Encoding" })
	for _, name := range []string{"Cache-Status", "Age", "Etag", "Content-Length", "Content-Encoding", "Last-Modified", "Accept-Ranges"} {
		h.Del(name)
	}
	if h.Get("Content-Type") == "text/plain; charset=utf-8" { // net/http's guess, which a recorder may not make
		h.Del("Content-Type")
	}
	return fmt.Sprintf("%d %q %q", reply.Status, h, body)
}

func TestAnswersAgreeWithAndWithoutTheCache(t *testing.T) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		rig.Must(t, flag.Set("rapid.seed", "2027"))
	}
	rig.Must(t, flag.Set("rapid.nofailfile", "true"))
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		rapid.Check(t, func(rt *rapid.T) {
			b := behaviours.Draw(rt, "handler")
			fleet := f.Start(t, rig.Config{Pods: 2, Handler: b.serve, NoTTL: rapid.Bool().Draw(rt, "no TTL"), Policy: policy{
				Compress: rapid.Bool().Draw(rt, "compress"), ClientControl: rapid.Bool().Draw(rt, "client control"), MaxBodyBytes: 4000,
			}})
			defer fleet.Stop()
			bare := fleet.Bare()
			for i := range 30 {
				method, target, header := drawRequest(rt, b)
				header = append(header, "Nonce", fmt.Sprint(i))
				got := fleet.Pods[rapid.IntRange(0, 1).Draw(rt, "pod")].Do(method, target, "", header...)
				want := bare.Do(method, target, "", header...)
				if got.Header.Get("Content-Encoding") != "" && slices.Contains(header, `"v1"`) {
					continue // that tag names the plain form
				}
				if essence(t, method, got) != essence(t, method, want) {
					rt.Fatalf("%s\n got %.300s\nwant %.300s", got.Header.Get("Cache-Status"), essence(t, method, got), essence(t, method, want))
				}
			}
		})
	})
}
