package main

import (
	"errors"
	"fmt"
	"html"
	"math"
	"os"
	"path/filepath"
	"strings"
)

// report gathers a run's tables, and its ratios against the targets.
type report struct {
	about   string
	targets []target
	tables  strings.Builder
}

// target is a ratio that should reach a bar, where more is better.
type target struct {
	work, against string
	ratio, bar    float64
	// charted is the name under which the chart shows a lead over a peer.
	charted string
}

func (r *report) target(t target) { r.targets = append(r.targets, t) }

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

func (r *report) markdown() string {
	var summary report
	summary.table("Targets", "Work", "Compared with", "Ratio", "Target", "Met")
	for _, t := range r.targets {
		summary.row(t.work, t.against, fmt.Sprintf("%.2f×", t.ratio), fmt.Sprintf("%.2f×", t.bar), map[bool]string{true: "yes", false: "**no**"}[t.ratio >= t.bar])
	}
	return "Measured with " + r.about + ".\n" + summary.tables.String() + r.tables.String()
}

func (r *report) writeDocs(folder string) error {
	const begin, end = "<!-- begin figures -->\n", "<!-- end figures -->"
	file := filepath.Join(folder, "performance.md")
	page, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	head, rest, _ := strings.Cut(string(page), begin)
	_, tail, found := strings.Cut(rest, end)
	if !found {
		return errors.New(file + " lacks the marks around its figures")
	}
	return errors.Join(
		os.WriteFile(file, []byte(head+begin+r.markdown()+end+tail), 0o644),
		os.WriteFile(filepath.Join(folder, "speed.svg"), []byte(r.chart()), 0o644))
}

// chart draws the leads as bars on a doubling scale that starts at the peer.
func (r *report) chart() string {
	const left, step, doubling, top = 330, 30, 44, 44
	var bars strings.Builder
	y := top
	for _, t := range r.targets {
		if t.charted == "" {
			continue
		}
		width := math.Log2(t.ratio) * doubling
		fmt.Fprintf(&bars, `<text x="%d" y="%d" text-anchor="end">%s</text><rect x="%.0f" y="%d" width="%.0f" height="18" rx="2" fill="#2f6fde"/><text x="%.0f" y="%[2]d">%.1[8]f×</text>`+"\n",
			left-10, y+14, html.EscapeString(t.charted), left+min(width, 0), y, math.Abs(width), left+max(width, 0)+6, t.ratio)
		y += step
	}
	var grid strings.Builder
	for i := range 10 {
		fmt.Fprintf(&grid, `<path d="M%d %dV%d" stroke="#d8dde3"/><text x="%[1]d" y="%[4]d" text-anchor="middle" fill="#667" font-size="11">%d×</text>`+"\n", left+i*doubling, top-6, y-4, y+10, 1<<i)
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 800 %d" font-family="sans-serif" font-size="13" fill="#1c2330">
<rect width="100%%" height="100%%" fill="#fff"/><text x="16" y="24" font-weight="bold">corral's speed over the named peer, in one run (doubling scale)</text>
%s%s</svg>
`, y+22, grid.String(), bars.String())
}
