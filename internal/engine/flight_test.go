package engine

import (
	"os/exec"
	"strings"
	"testing"
)

func TestRefreshThatEndsLateLeavesItsSuccessorsKey(t *testing.T) {
	var table flights
	key := []byte("key")
	late := table.beginRefresh(key)
	table.finish(late, outcome{}) // as at FillTimeout, with the handler still running
	next := table.beginRefresh(key)
	table.finish(late, outcome{})
	if isClosed(next.done) || table.beginRefresh(key) != nil {
		t.Error("the successor has lost its key")
	}
}

func TestEngineKnowsNoHTTP(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-buildvcs=false", "-deps", "-f", `{{if .Module}}{{if .Module.Main}}{{.Imports}}{{end}}{{end}}`, ".").Output()
	if imports := string(out); err != nil || !strings.Contains(imports, "singleflight") || strings.Contains(imports, "net/http") {
		t.Errorf("%v: the engine and corral's packages beneath it import %s", err, imports)
	}
}
