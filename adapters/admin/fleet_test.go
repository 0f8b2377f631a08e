package admin_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/corral/corral/internal/scenarios/redistest"
	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
)

func TestInstancesAndReceipts(t *testing.T) {
	type fleet struct {
		Instances []middleware.Instance
		Reasons   map[string]struct{ Meaning string }
		Warning   string
	}
	type receipt struct {
		OK, Queued        bool
		Confirmed, Silent []string
	}
	s := start(t, rig.Frameworks[0], rig.Config{Pods: 2, Proxied: true})
	s.Pods[1].Get("/items/1")
	all := decode[fleet](t, s.do("GET", "/instances", ""), http.StatusOK)
	rig.Equal(t, "the other's route, and its reason", fmt.Sprint(all.Instances[1].Stats.Routes[0].Name, all.Reasons["cold"].Meaning != ""), "itemstrue")

	got := decode[receipt](t, s.do("POST", "/purge-prefix?receipt", `{"paths": ["/items"]}`), http.StatusOK)
	rig.Equal(t, "ok, confirmed and silent", fmt.Sprint(got.OK, len(got.Confirmed), len(got.Silent)), "true 2 0")
	s.Pods[1].Get("/items/1").OK("run 2")

	s.Pods[0].Proxy.Set(redistest.Cut)
	got = decode[receipt](t, s.do("POST", "/purge-all?receipt", ""), http.StatusServiceUnavailable)
	rig.Equal(t, "queued", got.Queued && !got.OK, true)
	all = decode[fleet](t, s.do("GET", "/instances", ""), http.StatusOK)
	rig.Equal(t, "itself, with a warning", len(all.Instances) == 1 && all.Warning != "", true)
}

// The admin handler is on a port of its own here, so its request shows nothing of the proxy.
func TestInspectFindsWhatCameThroughAUsualProxy(t *testing.T) {
	s := start(t, rig.Frameworks[0], rig.Config{Pods: 2})
	for i, added := range [][]string{
		{},
		{"X-Forwarded-Proto", "https"},
		{"X-Forwarded-Proto", "https", "X-Forwarded-Host", rig.Host},
		{"X-Forwarded-Proto", "https", "X-Forwarded-Port", "443"},
	} {
		path := fmt.Sprint("/items/", i)
		s.Pods[1].Get(path, added...)
		rig.Equal(t, fmt.Sprint(added), s.inspect("https://"+rig.Host+path).Outcome, "hit")
	}
	s.Pods[1].Get("/items/curl?q=café")
	rig.Equal(t, "a query that was not escaped", s.inspect("/items/curl?q=café").Outcome, "hit")
}
