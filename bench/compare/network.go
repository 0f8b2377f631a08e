package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"
	"time"

	gingzip "github.com/gin-contrib/gzip"
	"github.com/gin-gonic/gin"

	"github.com/corral/corral/internal/scenarios/redistest"
	"github.com/corral/corral/middleware"
)

const hotKeys = 16

// wrkScript cycles through the hot keys.
var wrkScript = fmt.Sprintf(`local requests, n = {}, 0
function init() for i = 1, %d do requests[i] = wrk.format(nil, "/items/" .. i .. "?%s") end end
function request() n = n %% #requests + 1; return requests[n] end
`, hotKeys, template.URL.RawQuery)

const nginxConfig = `daemon off; worker_processes auto; pid %[1]s/nginx.pid; error_log stderr;
events {}
http {
  access_log off; keepalive_requests 1000000; open_file_cache max=100;
  proxy_cache_path %[1]s/cache keys_zone=hot:1m; proxy_temp_path %[1]s/proxy; client_body_temp_path %[1]s/body;
  fastcgi_temp_path %[1]s/fastcgi; uwsgi_temp_path %[1]s/uwsgi; scgi_temp_path %[1]s/scgi;
  server { listen %[2]s; location / { proxy_pass http://%[3]s; proxy_cache hot; proxy_cache_valid 1h; } }
}`

func (b *bench) listen(h http.Handler) string {
	server := httptest.NewServer(h)
	b.later(server.Close)
	return server.Listener.Addr().String()
}

func (b *bench) folder() string {
	folder, err := os.MkdirTemp("", "corral-bench")
	must(err)
	must(os.Chmod(folder, 0o755)) // the proxies' workers run as other users
	b.later(func() { _ = os.RemoveAll(folder) })
	return folder
}

// proxy starts nginx or Varnish before origin, and returns "" if it is not installed.
func (b *bench) proxy(name, origin string) string {
	folder, address := b.folder(), "127.0.0.1:"+redistest.FreePort()
	command := exec.Command("varnishd", "-F", "-n", filepath.Join(folder, "work"), "-a", address, "-b", origin, "-T", "none", "-t", "3600")
	if name == "nginx" {
		config := filepath.Join(folder, "nginx.conf")
		must(os.WriteFile(config, fmt.Appendf(nil, nginxConfig, folder, address, origin), 0o644))
		command = exec.Command("nginx", "-c", config)
	}
	if command.Start() != nil {
		log.Println(name, "is not installed")
		return ""
	}
	b.later(func() {
		_ = command.Process.Signal(syscall.SIGTERM)
		_ = command.Wait()
	})
	return address
}

// loading is a trial with wrk. Its figure is requests a second.
func (b *bench) loading(name, address string, want []byte, gzip bool) trial {
	script := filepath.Join(b.folder(), "keys.lua")
	must(os.WriteFile(script, []byte(wrkScript), 0o644))
	header := template.Header.Clone()
	if gzip {
		header.Set("Accept-Encoding", "gzip")
	}
	args := []string{"-t1", "-c64", "-d1s", "-s", script, "http://" + address}
	for name, values := range header {
		args = append(args, "-H", name+": "+values[0])
	}
	return trial{name, func() []float64 {
		check(address, want, gzip)
		output, err := exec.Command("wrk", args...).Output()
		must(err)
		if bytes.Contains(output, []byte("Non-2xx")) || bytes.Contains(output, []byte("Socket errors")) {
			wrongAnswers.Add(1)
		}
		rate, err := strconv.ParseFloat(string(regexp.MustCompile(`Requests/sec:\s*(\S+)`).FindSubmatch(output)[1]), 64)
		must(err)
		return []float64{rate}
	}}
}

// check reads every hot key whole, which also fills it, and waits for a proxy to start.
func check(address string, want []byte, gzip bool) {
	client := http.Client{Transport: &http.Transport{DisableCompression: !gzip, DisableKeepAlives: true}}
	for key, deadline := 1, time.Now().Add(20*time.Second); key <= hotKeys; {
		r := item(key).Clone(context.Background())
		r.URL.Scheme, r.URL.Host, r.Host, r.RequestURI = "http", address, address, ""
		r.Header.Del("Accept-Encoding") // the transport's own lets it unpack
		response, err := client.Do(r)
		if err != nil && time.Now().Before(deadline) {
			time.Sleep(50 * time.Millisecond)
			continue
		}
		must(err)
		if got, err := io.ReadAll(response.Body); err != nil || !bytes.Equal(got, want) || response.Uncompressed != gzip {
			wrongAnswers.Add(1)
		}
		must(response.Body.Close())
		key++
	}
}

func overHTTP(b *bench) {
	if _, err := exec.LookPath("wrk"); err != nil {
		log.Println("wrk is not installed")
		return
	}
	names := []string{corralHTTP, corralGin, peerMemory, peerRedis, textbook, floorHTTP, bare, "nginx", "Varnish"}
	var results []figures
	for _, n := range []int{1 << 10, 64 << 10} {
		body := document(n)
		// The best that a bare handler can do is to state its length.
		h := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Length", strconv.Itoa(len(body)))
			serving(body)(w, r)
		})
		var trials []trial
		for _, name := range names {
			address := b.listen(b.one(name, setting{policy: longLived}, h))
			if name == "nginx" || name == "Varnish" {
				address = b.proxy(name, address)
			}
			if address != "" {
				trials = append(trials, b.loading(name, address, body, false))
			}
		}
		results = append(results, interleave(*rounds+4, trials...))
		b.tidy()
	}
	results = append(results, gzipOverHTTP(b))
	b.table("Hot keys over HTTP, requests a second", "", "1 KiB", "64 KiB", "64 KiB to gzip clients")
	for _, name := range names {
		cells := []string{name}
		for _, f := range results {
			cells = append(cells, map[bool]string{true: number(f.of(name, 0)), false: ""}[f[name] != nil])
		}
		b.row(cells...)
	}
}

func gzipOverHTTP(b *bench) figures {
	body := document(64 << 10)
	compressing := setting{policy: middleware.Policy{TTL: time.Hour, Compress: true}}
	var trials []trial
	for name, s := range map[string]setting{
		corralHTTP: compressing, corralGin: compressing,
		peerMemory: {policy: longLived, outer: []gin.HandlerFunc{gingzip.Gzip(gingzip.DefaultCompression)}},
	} {
		trials = append(trials, b.loading(name, b.listen(b.one(name, s, serving(body))), body, true))
	}
	return interleave(*rounds, trials...)
}
