package scenarios

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const modulePath = "github.com/corral/corral"

// goCommand runs go in this module, and returns its output.
func goCommand(t *testing.T, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Dir, cmd.Stderr = "../..", &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s", cmd, err, &stderr)
	}
	return string(out)
}

func TestNetHTTPUserLinksNothingOptional(t *testing.T) {
	optional := []string{"github.com/gin-", "github.com/prometheus/", "go.opentelemetry.io/", "github.com/alicebob/miniredis"}
	for name, unwanted := range map[string][]string{"middleware": optional, "locks": append(optional, modulePath)} {
		deps := strings.Fields(goCommand(t, "list", "-buildvcs=false", "-f", `{{join .Deps " "}}`, "./"+name))
		if !slices.Contains(deps, "github.com/redis/go-redis/v9") {
			t.Fatalf("these are not the dependencies of %s: %v", name, deps)
		}
		for _, dep := range deps {
			if slices.ContainsFunc(unwanted, func(prefix string) bool { return strings.HasPrefix(dep, prefix) }) {
				t.Errorf("%s links %s", name, dep)
			}
		}
	}
}

// Go gives an app the highest version that any module asks for, so whatever
// go.mod names is forced on users, even on those who import no adapter. A tidy
// go.mod also shows what another requirement has raised.
func TestInstallingUpgradesNoFramework(t *testing.T) {
	want := map[string]string{
		"github.com/gin-gonic/gin":            "v1.10.0", // before it, Copy loses the route
		"github.com/prometheus/client_golang": "v1.17.0",
		"go.opentelemetry.io/otel":            "v1.20.0", // before it, a histogram cannot name its buckets
		"github.com/quic-go/quic-go":          "nothing", // its releases break each other's users
	}
	var file struct {
		Require []struct{ Path, Version string }
	}
	if err := json.Unmarshal([]byte(goCommand(t, "mod", "edit", "-json")), &file); err != nil || len(file.Require) == 0 {
		t.Fatalf("go.mod has %d requirements: %v", len(file.Require), err)
	}
	for _, required := range file.Require {
		for family, version := range want {
			if strings.HasPrefix(required.Path+"/", family+"/") && required.Version != version {
				t.Errorf("go.mod asks for %s %s, want %s; newer versions belong in bench/go.mod", required.Path, required.Version, version)
			}
		}
	}
}

func TestReadmeProgramsCompile(t *testing.T) {
	readme, err := os.ReadFile("../../README.md")
	if err != nil {
		t.Fatal(err)
	}
	programs := regexp.MustCompile("(?ms)^```go\\s+(package main\\s.*?)^```").FindAllSubmatch(readme, -1)
	if len(programs) == 0 {
		t.Fatal("README.md has no go block that starts with package main")
	}
	for _, program := range programs {
		// Outside the module, as a user's program is, so that internal packages are refused.
		file := filepath.Join(t.TempDir(), "main.go")
		if err := os.WriteFile(file, program[1], 0o600); err != nil {
			t.Fatal(err)
		}
		goCommand(t, "build", "-buildvcs=false", "-o", os.DevNull, file)
	}
}
