package compat

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/quic-go/quic-go/http3"

	"github.com/corral/corral/internal/scenarios/rig"
)

// quic-go gives every request a body of unknown length, unless the client states one.
func TestHTTP3(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		pod := f.Start(t, rig.Config{Handler: func(w http.ResponseWriter, r *http.Request, run int) {
			rig.Numbered(w, r, run)
			if _, err := io.Copy(w, r.Body); err != nil {
				t.Error(err)
			}
		}}).Pods[0]
		lender := httptest.NewTLSServer(nil) // of a certificate, and of a client that trusts it
		lender.Close()
		conn, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
		rig.Must(t, err)
		server := &http3.Server{Handler: pod.Handler, TLSConfig: lender.TLS}
		go func() { _ = server.Serve(conn) }() // a failure shows in the requests
		transport := &http3.Transport{TLSClientConfig: lender.Client().Transport.(*http.Transport).TLSClientConfig}
		t.Cleanup(func() { _, _, _ = transport.Close(), server.Close(), conn.Close() })

		get := func(body io.Reader, want, reason string) {
			t.Helper()
			r, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "https://"+conn.LocalAddr().String(), body)
			rig.Must(t, err)
			response, err := (&http.Client{Transport: transport, Timeout: rig.Patience}).Do(r)
			rig.Must(t, err)
			defer response.Body.Close()
			text, err := io.ReadAll(response.Body)
			rig.Must(t, err)
			rig.Equal(t, "the body", string(text), want)
			rig.Equal(t, "the reason", rig.Reply{Header: response.Header}.Detail(), reason)
		}
		get(nil, "run 1", "cold")
		get(nil, "run 1", "memory")
		get(io.MultiReader(strings.NewReader(" with a body")), "run 2 with a body", "request-body") // of no stated length
	})
}
