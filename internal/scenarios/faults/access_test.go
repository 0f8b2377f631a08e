//go:build unix

package faults

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
)

// fromManual returns the ACL rules that follow some words in docs/failures.md, on one line.
func fromManual(t *testing.T, words string) string {
	manual, err := os.ReadFile("../../../docs/failures.md")
	rig.Must(t, err)
	_, rest, _ := strings.Cut(string(manual), words)
	rules, _, _ := strings.Cut(rest, "`")
	return strings.Join(strings.Fields(rules), " ")
}

// startTLS starts a server, and returns a client of it, its address for TLS and what trusts it there.
func startTLS(t *testing.T, config string) (client *redis.Client, address string, trust *tls.Config) {
	issuer := httptest.NewTLSServer(http.NotFoundHandler()) // only for its certificate, which names 127.0.0.1
	issuer.Close()
	key, err := x509.MarshalPKCS8PrivateKey(issuer.TLS.Certificates[0].PrivateKey)
	rig.Must(t, err)
	file := filepath.Join(t.TempDir(), "redis.pem")
	rig.Must(t, os.WriteFile(file, append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issuer.Certificate().Raw}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), 0o600))
	client = admin(t, rig.OwnRedis(t, fmt.Sprintf("tls-port FREE_PORT\ntls-cert-file %q\ntls-key-file %[1]q\ntls-auth-clients no\n%s", file, config)))
	return client, "127.0.0.1:" + client.ConfigGet(t.Context(), "tls-port").Val()["tls-port"], issuer.Client().Transport.(*http.Transport).TLSClientConfig
}

func TestTLSWithTheManualsACLUser(t *testing.T) {
	t.Parallel()
	client, address, trust := startTLS(t, "user "+fromManual(t, "ACL SETUSER"))
	gate := rig.NewGate(t)
	fleet := mixed().Start(t, rig.Config{Pods: 2, Options: middleware.Options{Namespace: "corral", LockTTL: 3 * time.Second},
		Connect: func() redis.UniversalClient {
			return redis.NewClient(&redis.Options{Addr: address, Username: "corral", Password: "PASSWORD", TLSConfig: trust.Clone()})
		},
		Handler: func(w http.ResponseWriter, r *http.Request, run int) {
			gate.Pass()
			w.Header().Set("Vary", "Theme")
			if r.URL.Path == "/large" {
				w.Write(make([]byte, 1<<20))
			}
			rig.Numbered(w, r, run)
		}})
	herd := fleet.Herd(4, "/")
	fleet.AwaitWaiting(3)
	rig.Until(t, "the lease has been renewed", func() bool {
		return strings.Contains(client.Info(t.Context(), "commandstats").Val(), "cmdstat_sadd:calls=2") // a waiter's second look comes later
	})
	gate.Open()
	herd.Want(200, "run 1")
	rig.Must(t, fleet.Pods[0].PurgeAll(t.Context()))
	fleet.Add().Get("/").OK("run 2")
	fleet.Pods[0].Get("/large")
	fleet.Pods[1].Get("/large").Because("redis")
	fleet.Stop()
	for _, denial := range client.ACLLog(t.Context(), 100).Val() {
		if !strings.HasPrefix(denial.Object, "client") { // go-redis offers optional features, and does without
			t.Errorf("the user may not use %s %s", denial.Reason, denial.Object)
		}
	}
}
