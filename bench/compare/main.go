// Compare measures corral beside its peers, interleaved in one run on loopback.
//
//	go run ./compare -docs ../docs
//	go run ./compare -only day -who 'corral|rueidis' -day.seed 2 -day.detail
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"runtime"
	"runtime/pprof"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/corral/corral/bench/compare/day"
	"github.com/corral/corral/internal/scenarios/redistest"
)

var (
	only    = flag.String("only", "", "run only the sections whose names match this expression")
	who     = flag.String("who", "", "run only the contestants whose names match this expression, as for a profile")
	rounds  = flag.Int("rounds", 7, "interleaved rounds, of which the median counts")
	docs    = flag.String("docs", "", "folder whose performance.md, benchmarks.md and day.svg to rewrite")
	profile = flag.String("cpuprofile", "", "write a CPU profile to this file")
)

var sections = []struct {
	name string
	run  func(*bench)
}{
	{"day", shopDay}, {"memory", memoryHit}, {"http", overHTTP}, {"redis", redisHits}, {"herd", herd}, {"miss", misses},
	{"zipf", zipf}, {"wide", wide}, {"purge", purges}, {"instances", instances}, {"keys", manyKeys},
	{"bytes", redisBytes}, {"values", typedValues},
}

func main() {
	flag.Parse()
	log.SetFlags(0)
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() (err error) {
	gin.SetMode(gin.ReleaseMode)
	redistest.Quiet()
	wanted, err := regexp.Compile(*only)
	if err != nil {
		return err
	}
	if _, err := regexp.Compile(*who); err != nil {
		return err
	}
	if *docs != "" && (*who != "" || *only != "" && *only != "day" || mix != day.Usual) {
		return errors.New("-docs needs a whole run or -only day, with every contestant and the usual mix")
	}
	server, err := redistest.Start("")
	if err != nil {
		return err
	}
	defer server.Close()
	if *profile != "" {
		file, err := os.Create(*profile)
		if err != nil {
			return err
		}
		must(pprof.StartCPUProfile(file))
		defer pprof.StopCPUProfile()
	}
	b := &bench{redis: server, admin: server.Client()}
	defer b.tidy()
	b.about = fmt.Sprintf("%s, %s/%s, %d cores, %s, medians of %d rounds",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), server.Name, *rounds)
	began := time.Now()
	for i, s := range sections {
		if wanted.MatchString(s.name) {
			log.Printf("[%d/%d at %v] %s", i+1, len(sections), time.Since(began).Round(time.Second), s.name)
			s.run(b)
			b.tidy()
		}
	}
	if b.day != nil {
		fmt.Println(b.day.markdown() + b.day.diagnosis())
	}
	if b.tables.Len() > 0 {
		fmt.Println(b.markdown())
	}
	if *docs != "" {
		return b.writeDocs(*docs)
	}
	return nil
}

// must ends the run, by way of the deferred calls that stop its servers.
func must(err error) {
	if err != nil {
		panic(err)
	}
}
