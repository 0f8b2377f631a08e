package main

import (
	"cmp"
	"flag"
	"fmt"
	"log"
	"maps"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/corral/corral/bench/compare/day"
)

var (
	mix    = day.Usual
	detail = flag.Bool("day.detail", false, "also print each contestant's day phase by phase, with corral's reasons")
)

func init() {
	flag.Uint64Var(&mix.Seed, "day.seed", mix.Seed, "the seed of the shop and its requests")
	flag.Float64Var(&mix.Rate, "day.rate", mix.Rate, "requests a second, which the flash crowd doubles")
	flag.Float64Var(&mix.SignedIn, "day.signed-in", mix.SignedIn, "the share of requests from signed-in visitors")
	flag.Float64Var(&mix.Writes, "day.writes", mix.Writes, "the share of requests that write")
	flag.Float64Var(&mix.Zipf, "day.zipf", mix.Zipf, "the exponent of the pages' popularity")
	flag.DurationVar(&mix.Lifetime, "day.lifetime", mix.Lifetime, "how long every contestant may keep a copy fresh")
}

// dayReport is a day's results.
type dayReport struct {
	about   string
	least   day.Load
	results []*day.Result
}

func shopDay(b *bench) {
	trace, err := day.NewTrace(mix)
	must(err)
	b.day = &dayReport{least: trace.Least(), about: fmt.Sprintf(
		"Measured with %s, %d cores and %s. Seed %d: %d requests in %v, %g%% signed in, %g%% writes, Zipf exponent %g, lifetimes of %v.",
		runtime.Version(), runtime.NumCPU(), b.redis.Name, mix.Seed, trace.Requests(), day.Length, 100*mix.SignedIn, 100*mix.Writes, mix.Zipf, mix.Lifetime)}
	for _, c := range day.Contestants {
		if !regexp.MustCompile(*who).MatchString(c.Name) {
			continue
		}
		if _, err := exec.LookPath(c.Program); c.Program != "" && err != nil {
			log.Println(c.Program, "is not installed")
			continue
		}
		log.Println(" ", c.Name)
		runtime.GC()
		result, err := trace.Run(c)
		must(err)
		b.day.results = append(b.day.results, result)
	}
}

// measure is a column of the day's table, in which less is better.
type measure struct {
	name string
	of   func(*day.Result) float64
}

func counting(name string, keep func(day.Answer) bool) measure {
	return measure{name, func(r *day.Result) float64 { return float64(len(r.Answers.Where(keep))) }}
}

var (
	steady = day.Phases[day.Steady]

	wholeDay    = measure{"rows, whole day", func(r *day.Result) float64 { return float64(r.Rows.Total()) }}
	steadyRows  = measure{"rows, steady stretch", func(r *day.Result) float64 { return float64(r.Rows.In(steady)) }}
	worstSecond = measure{"rows, worst second after the cold start", func(r *day.Result) float64 { return float64(r.Rows.Worst()) }}
	median      = measure{"p50, ms", func(r *day.Result) float64 { return r.Answers.Milliseconds(0.5) }}
	tail        = measure{"p99, ms", func(r *day.Result) float64 { return r.Answers.Milliseconds(0.99) }}
	failures    = counting("failed", func(a day.Answer) bool { return a.Failed })
	redisMemory = measure{"MiB in Redis", func(r *day.Result) float64 { return float64(r.RedisBytes) / (1 << 20) }}
)

// markdown returns the manual's tables.
func (d *dayReport) markdown() string {
	var out report
	d.tabulate(&out, "Load and latency", wholeDay, steadyRows, worstSecond, median, tail, redisMemory)
	out.row("the least possible", number(float64(d.least.Total())), strconv.Itoa(d.least.In(steady)), strconv.Itoa(d.least.Worst()), "", "", "")

	var rows []measure
	least := []string{"the least possible"}
	for _, p := range day.Phases {
		rows = append(rows, measure{p.Name, func(r *day.Result) float64 { return float64(r.Rows.In(p)) }})
		least = append(least, number(float64(d.least.In(p))))
	}
	d.tabulate(&out, "Rows in each phase", rows...)
	out.row(least...)

	d.tabulate(&out, "Wrong answers",
		counting("outdated, Redis up", func(a day.Answer) bool { return a.Outdated && !a.RedisAway }),
		counting("outdated, Redis away", func(a day.Answer) bool { return a.Outdated && a.RedisAway }),
		counting("another's, or damaged", func(a day.Answer) bool { return a.Foreign }),
		failures)
	return d.about + "\n" + out.tables.String()
}

// diagnosis returns the tables that help with tuning.
func (d *dayReport) diagnosis() string {
	var out report
	d.ratios(&out)
	var tails []measure
	for i, p := range day.Phases {
		tails = append(tails, measure{p.Name, func(r *day.Result) float64 {
			return r.Answers.Where(func(a day.Answer) bool { return a.Phase == i }).Milliseconds(0.99)
		}})
	}
	d.tabulate(&out, "p99 in each phase, ms", tails...)
	d.tabulate(&out, "Room on the machine",
		measure{"CPU seconds of the pods and the clients", func(r *day.Result) float64 { return r.CPU.Seconds() }},
		counting("requests sent over 10 ms late", func(a day.Answer) bool { return a.Late }))
	if *detail {
		for _, r := range d.results {
			phaseByPhase(&out, r)
		}
	}
	return out.tables.String()
}

func (d *dayReport) tabulate(out *report, title string, measures ...measure) {
	columns := []string{""}
	for _, m := range measures {
		columns = append(columns, m.name)
	}
	out.table(title, columns...)
	for _, r := range d.results {
		cells := []string{r.Name}
		for _, m := range measures {
			cells = append(cells, number(m.of(r)))
		}
		out.row(cells...)
	}
}

// ratios sets corral against the peer that is best at each measure.
func (d *dayReport) ratios(out *report) {
	those := func(keep func(*day.Result) bool) []*day.Result {
		return slices.DeleteFunc(slices.Clone(d.results), func(r *day.Result) bool { return !keep(r) })
	}
	ours := those(func(r *day.Result) bool { return r.Ours })
	// A peer that left over one request in a hundred unanswered has saved its rows unfairly.
	peers := those(func(r *day.Result) bool { return r.Peer && 100*failures.of(r) <= float64(len(r.Answers)) })
	if len(ours) == 0 {
		return
	}
	columns := []string{"", "compared with"}
	for _, r := range ours {
		columns = append(columns, r.Name)
	}
	out.table("corral's share, where less is better", columns...)
	compare := func(m measure, against string, figure float64) {
		cells := []string{m.name, against}
		for _, r := range ours {
			cells = append(cells, fmt.Sprintf("%.2f", m.of(r)/figure))
		}
		out.row(cells...)
	}
	for _, m := range []measure{wholeDay, worstSecond, tail} {
		if len(peers) > 0 {
			best := slices.MinFunc(peers, func(a, b *day.Result) int { return cmp.Compare(m.of(a), m.of(b)) })
			compare(m, best.Name+", the best peer", m.of(best))
		}
	}
	compare(steadyRows, "the least possible", float64(d.least.In(steady)))
}

func phaseByPhase(out *report, r *day.Result) {
	out.table(r.Name+", phase by phase", "", "rows", "unchanged since last read", "of those, just after a write",
		"reads: p50, p99, most ms", "writes: p50, most ms", "slower than the day's p99", "sent late", "outdated", "reasons")
	var before map[string]uint64
	slow := tail.of(r)
	for i, p := range day.Phases {
		all := r.Answers.Where(func(a day.Answer) bool { return a.Phase == i })
		times := func(write bool, quantiles ...float64) string {
			var cells []string
			for _, q := range quantiles {
				cells = append(cells, number(all.Where(func(a day.Answer) bool { return a.Write == write }).Milliseconds(q)))
			}
			return strings.Join(cells, ", ")
		}
		count := func(keep func(day.Answer) bool) string { return strconv.Itoa(len(all.Where(keep))) }
		var reasons []string
		for _, name := range slices.Sorted(maps.Keys(r.Reasons[i])) {
			if n := r.Reasons[i][name] - before[name]; n > 0 {
				reasons = append(reasons, fmt.Sprint(name, " ", n))
			}
		}
		before = r.Reasons[i]
		out.row(p.Name, strconv.Itoa(r.Rows.In(p)), strconv.Itoa(r.Again.In(p)), strconv.Itoa(r.AfterWrite.In(p)), times(false, 0.5, 0.99, 1), times(true, 0.5, 1),
			count(func(a day.Answer) bool { return a.Took.Seconds()*1000 > slow }), count(func(a day.Answer) bool { return a.Late }),
			count(func(a day.Answer) bool { return a.Outdated }), strings.Join(reasons, "; "))
	}
}
