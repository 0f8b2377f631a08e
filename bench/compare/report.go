package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
)

// report gathers a run's tables.
type report struct {
	about  string
	tables strings.Builder
}

func (r *report) table(title string, columns ...string) {
	fmt.Fprintf(&r.tables, "\n### %s\n\n", title)
	r.row(columns...)
	r.tables.WriteString("|---" + strings.Repeat("|--:", len(columns)-1) + "|\n")
}

func (r *report) row(cells ...string) {
	r.tables.WriteString("| " + strings.Join(cells, " | ") + " |\n")
}

// number gives about three digits.
func number(v float64) string {
	switch {
	case v >= 10_000:
		return fmt.Sprintf("%.1fk", v/1000)
	case v >= 100 || v == math.Trunc(v):
		return fmt.Sprintf("%.0f", v)
	case v >= 10:
		return fmt.Sprintf("%.1f", v)
	}
	return fmt.Sprintf("%.2f", v)
}

func size(bytes int) string {
	switch {
	case bytes >= 1<<20:
		return fmt.Sprint(bytes>>20, " MiB")
	case bytes >= 1<<10:
		return fmt.Sprint(bytes>>10, " KiB")
	}
	return fmt.Sprint(bytes, " B")
}

func (r *report) markdown() string { return "Measured with " + r.about + ".\n" + r.tables.String() }

// writeDocs puts what has been measured into the manual, and draws the day beside it.
func (b *bench) writeDocs(folder string) error {
	var errs []error
	if b.tables.Len() > 0 {
		errs = append(errs, splice(filepath.Join(folder, "benchmarks.md"), "figures", b.markdown()))
	}
	if b.day != nil {
		errs = append(errs, splice(filepath.Join(folder, "performance.md"), "day", b.day.markdown()),
			os.WriteFile(filepath.Join(folder, "day.svg"), []byte(b.day.chart()), 0o644))
	}
	return errors.Join(errs...)
}

// splice replaces the text between a file's two marks of a name.
func splice(file, name, text string) error {
	begin, end := "<!-- begin "+name+" -->\n", "<!-- end "+name+" -->"
	page, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	head, rest, _ := strings.Cut(string(page), begin)
	_, tail, found := strings.Cut(rest, end)
	if !found {
		return fmt.Errorf("%s lacks the marks around its %s", file, name)
	}
	return os.WriteFile(file, []byte(head+begin+text+end+tail), 0o644)
}
