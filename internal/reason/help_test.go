package reason

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestEveryReasonHasHelpAndItsRowInTheManual(t *testing.T) {
	manual, err := os.ReadFile("../../docs/operations.md")
	if err != nil {
		t.Fatal(err)
	}
	for c := None + 1; c < Count; c++ {
		row := fmt.Sprintf("| `%s` | %s | %s |", c, c.Help().Meaning, c.Help().Mend)
		if row = strings.ReplaceAll(row, "|  |", "| |"); c.Help().Meaning == "" || !strings.Contains(string(manual), row) {
			t.Errorf("help.go or docs/operations.md lacks:\n%s", row)
		}
	}
}
