package day

import (
	"context"
	_ "embed" // for the VCL
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

const varnishd = "varnishd"

//go:embed shop.vcl
var vcl string

// behindVarnish is the shop behind one Varnish, which no deploy or fault touches. shop.vcl drops campaigns'
// queries and all cookies but the session's, which it hashes for the personal page. Each response names its
// rows for vmod_xkey, and a write purges its row. With ESI each product's tile is an object of its own.
func behindVarnish(esi bool) func(*pod) error {
	return func(p *pod) error {
		client := &http.Client{Transport: &http.Transport{}}
		p.release = client.CloseIdleConnections
		p.shop.includes = esi
		p.shop.shown = func(w http.ResponseWriter, _ *http.Request, rows []row) {
			w.Header().Set("Xkey", strings.Trim(fmt.Sprint(rows), "[]"))
			if esi && rows[0].Table != products {
				w.Header().Set("Surrogate-Control", `content="ESI/1.0"`)
			}
		}
		p.shop.changed = p.insisting(func(ctx context.Context, r row) error { return purge(ctx, client, p.front, r.String()) })
		p.Handler = p.shop.routes(uncached, uncached)
		return nil
	}
}

func purge(ctx context.Context, client *http.Client, address, key string) error {
	request, err := http.NewRequestWithContext(ctx, "PURGE", "http://"+address, nil)
	if err != nil {
		return err
	}
	request.Header.Set("Xkey", key)
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

// startVarnish gives objects the lifetime, and as long again of grace.
func startVarnish(address, backend string, lifetime time.Duration) (stop func(), err error) {
	folder, err := os.MkdirTemp("", "corral-varnish")
	if err != nil {
		return nil, err
	}
	_, port, _ := net.SplitHostPort(backend)
	file, seconds := filepath.Join(folder, "shop.vcl"), fmt.Sprint(lifetime.Seconds())
	command := exec.Command(varnishd, "-F", "-n", filepath.Join(folder, "work"), "-a", address, "-f", file, "-T", "none",
		"-s", "malloc,512m", "-p", "default_ttl="+seconds, "-p", "default_grace="+seconds, "-p", "thread_pool_min=250")
	var output strings.Builder
	command.Stderr = &output
	// Varnish compiles and runs as other users.
	err = errors.Join(os.Chmod(folder, 0o755), os.WriteFile(file, []byte(strings.Replace(vcl, "BACKEND_PORT", port, 1)), 0o644), command.Start())
	stop = func() {
		if command.Process != nil {
			_ = command.Process.Signal(syscall.SIGTERM)
			_ = command.Wait()
		}
		_ = os.RemoveAll(folder)
	}
	if err == nil {
		client := &http.Client{Timeout: time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
		err = await("Varnish did not start; it needs varnish-modules", func() bool { return purge(context.Background(), client, address, "nothing") == nil })
	}
	if err != nil {
		stop()
		return nil, fmt.Errorf("%w\n%s", err, &output)
	}
	return stop, nil
}
