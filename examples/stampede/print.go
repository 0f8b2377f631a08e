package main

import (
	"fmt"
	"strings"
)

const barWidth = 20

func printRows(c config, rows []row) {
	fmt.Printf("\n%d clients ask %d instances for one page at once. The database takes %v.\n\n", c.clients, c.instances, c.delay)
	fmt.Printf("  %-12s  %-*s  %9s  %9s\n", "strategy", barWidth+5, "handler runs", "median", "slowest")
	for _, r := range rows {
		fmt.Printf("  %-12s  %s  %6.1f ms  %6.1f ms  %s\n", r.Strategy, bar(r.HandlerRuns, int64(r.Requests)), r.MedianMS, r.SlowestMS, r.note)
	}
}

func printExpiryHeading() {
	fmt.Printf("\n%d keys are filled together on one instance, with a TTL of %v. Watching them expire...\n\n", keys, ttl)
}

func printExpiry(sweeps []sweep) {
	fmt.Printf("  %5s  %-*s  with Jitter: %v\n", "after", barWidth+5, "without Jitter", jitter)
	var plain, jittered int64
	for _, s := range sweeps {
		fmt.Printf("  %4.1fs  %s  %s\n", s.at.Seconds(), bar(s.plain, keys), strings.TrimRight(bar(s.jittered, keys), " "))
		plain, jittered = max(plain, s.plain), max(jittered, s.jittered)
	}
	fmt.Printf("\nThe worst burst was %d handler runs without jitter, and %d with it.\n", plain, jittered)
}

// bar draws n out of full in a fixed width. Only zero has no bar.
func bar(n, full int64) string {
	length := (n*barWidth + full/2) / full
	return fmt.Sprintf("%4d %-*s", n, barWidth, strings.Repeat("█", int(max(length, min(n, 1)))))
}
