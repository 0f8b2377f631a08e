package main

import (
	"fmt"
	"html"
	"slices"
	"strings"

	"github.com/corral/corral/bench/compare/day"
)

// chart draws each contestant's rows a second in a strip of its own, all on one scale, over the least possible.
func (d *dayReport) chart() string {
	const left, width, top, strip, gap = 190, 672, 76, 52, 10
	const step = float64(width) / float64(len(day.Load{}))
	most := slices.Max(d.least[:])
	for _, r := range d.results {
		most = max(most, slices.Max(r.Rows[:]))
	}
	bottom := top + len(d.results)*(strip+gap)

	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="13" fill="#1c2330">
<rect width="100%%" height="100%%" fill="#fff"/><text x="16" y="24" font-weight="bold">Rows read from the database in each second of a shop's day</text>
<text x="16" y="42" fill="#667" font-size="12">Every strip runs from 0 to %d rows a second. The dark line is the least possible.</text>
`, left+width+16, bottom+16, most)
	for i, p := range day.Phases {
		from, to := left+p.From.Seconds()*step, left+p.To.Seconds()*step
		fmt.Fprintf(&svg, `<rect x="%.0f" y="%d" width="%.0f" height="%d" fill="%s"/><text x="%.0f" y="%d" text-anchor="middle" font-size="11">%s</text>`+
			`<text x="%.0[1]f" y="%[9]d" text-anchor="middle" fill="#667" font-size="11">%.0[10]f s</text>`+"\n",
			from, top-22, to-from, bottom-top+16, []string{"#f1f3f6", "#fff"}[i%2], (from+to)/2, top-8, p.Name, bottom+8, p.From.Seconds())
	}
	for i, r := range d.results {
		base := top + i*(strip+gap) + strip
		steps := func(load day.Load) string {
			path := fmt.Sprintf("M%d %d", left, base)
			for _, rows := range load {
				path += fmt.Sprintf("V%.1fh%g", float64(base)-float64(strip*rows)/float64(most), step)
			}
			return path
		}
		colour := "#a3adbb"
		if r.Ours {
			colour = "#4f8bf0"
		}
		fmt.Fprintf(&svg, `<text x="16" y="%d">%s</text><text x="16" y="%d" fill="#667" font-size="12">%s rows</text>`+
			`<path d="%sV%[3]dz" fill="%[6]s"/><path d="%s" fill="none" stroke="#1c2330" stroke-width="0.8"/>`+"\n",
			base-16, html.EscapeString(r.Name), base, number(wholeDay.of(r)), steps(r.Rows), colour, steps(d.least))
	}
	return svg.String() + "</svg>\n"
}
