package promcache_test

import (
	"maps"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/corral/corral/internal/scenarios/rig"
)

func TestPromtoolAcceptsAlerts(t *testing.T) {
	promtool, err := exec.LookPath("promtool")
	if err != nil && os.Getenv("CI") != "true" {
		t.Skip("needs promtool")
	}
	rig.Must(t, err)
	if out, err := exec.CommandContext(t.Context(), promtool, "check", "rules", "alerts.yml").CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestAlertsNameRealMetrics(t *testing.T) {
	exposed := map[string]bool{}
	all := scrape(t, afterHerd(t, rig.Frameworks[0]).registry)
	maps.Copy(all, scrape(t, afterMismatch(t, rig.Frameworks[0]).registry))
	for series := range all {
		name, _, _ := strings.Cut(series, "{")
		exposed[name] = true
	}
	rules, err := os.ReadFile("alerts.yml")
	rig.Must(t, err)
	names := regexp.MustCompile(`corral_\w+`).FindAllString(string(rules), -1)
	rig.Equal(t, "the rules name metrics", len(names) > 0, true)
	for _, name := range names {
		rig.Equal(t, name+" exists", exposed[name], true)
	}
}
