package scenarios

import (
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
func goCommand(t *testing.T, verb string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), "go", append([]string{verb, "-buildvcs=false"}, args...)...)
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
		deps := strings.Fields(goCommand(t, "list", "-f", `{{join .Deps " "}}`, "./"+name))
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
		goCommand(t, "build", "-o", os.DevNull, file)
	}
}
