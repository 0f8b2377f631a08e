package main

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/corral/corral/middleware"
)

// print writes a success as text.
func (r result) print(w io.Writer) {
	if r.Command != "status" {
		fmt.Fprintf(w, "%s confirmed in namespace %q\n", r.Command, r.Namespace)
		return
	}
	fmt.Fprintf(w, "live instances in namespace %q: %d\n", r.Namespace, len(r.Instances))
	if len(r.Instances) == 0 {
		return
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ID\tHOST\tVERSION\tUP\tREQUESTS\tRUNS SAVED\tMISMATCHES\tSTATE")
	for _, in := range r.Instances {
		if in.Stats == nil {
			fmt.Fprintf(table, "%s\t-\t-\t-\t-\t-\t-\tno answer: frozen, just gone, or of an earlier release\n", cell(in.ID))
			continue
		}
		var requests, saved, mismatches uint64
		for _, route := range in.Stats.Routes {
			saved, mismatches = saved+route.RunsSaved, mismatches+route.Mismatches
			for _, counted := range route.Requests {
				requests += counted.Count
			}
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%v\t%d\t%d\t%d\t%s\n", cell(in.ID), cell(in.Host), cell(in.Version),
			time.Since(in.Started).Round(time.Second), requests, saved, mismatches, cell(state(in.Stats)))
	}
	_ = table.Flush() // there is nowhere left to tell
}

func state(s *middleware.Stats) string {
	troubles := s.RedisProblems
	if s.Offline {
		troubles = append(troubles, "cannot hear purges")
	}
	if s.BreakerOpen {
		troubles = append(troubles, "cannot reach Redis or one of its shards")
	}
	if s.PurgeBacklog > 0 {
		troubles = append(troubles, "has purges to deliver")
	}
	return cmp.Or(strings.Join(troubles, "; "), "ok")
}

// cell keeps another process's text from steering the terminal or the table.
func cell(text string) string {
	if strings.ContainsFunc(text, func(c rune) bool { return !strconv.IsPrint(c) }) {
		return strconv.Quote(text)
	}
	return cmp.Or(text, "-")
}
