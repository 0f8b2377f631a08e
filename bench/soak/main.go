//go:build unix

// Soak runs four processes under mixed load, slow clients, purges and random
// faults on loopback, and checks every body.
//
//	go run ./soak -for 10m
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/corral/corral/internal/scenarios/redistest"
	"github.com/corral/corral/internal/scenarios/rig"
)

// keys is over ten times what fits in a pod's memory, at about 2 KB an entry.
const keys = 30_000

type soak struct {
	pods    []*pod
	history *rig.History

	reads, slowReads, hits, runs, purges, refusedPurges, faults, wrong, failed atomic.Int64
	lastFault                                                                  atomic.Pointer[string]
}

func main() {
	length := flag.Duration("for", 10*time.Minute, "how long to run")
	seed := flag.Uint64("seed", 2027, "picks the load and the faults")
	flag.Parse()
	gin.SetMode(gin.ReleaseMode)
	redistest.Quiet()
	var err error
	if flag.Arg(0) == "pod" {
		err = servePod(flag.Arg(1), flag.Arg(2), flag.Arg(3))
	} else {
		err = run(*length, *seed)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func run(length time.Duration, seed uint64) error {
	server, err := redistest.Start("")
	if err != nil {
		return err
	}
	defer server.Close()
	s := &soak{history: rig.NewHistory(keys, offlineTTL)}
	s.lastFault.Store(new("none"))
	database := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		key, _ := strconv.Atoi(strings.TrimPrefix(r.URL.Path, "/items/"))
		s.runs.Add(1)
		body := s.history.Body(key)
		time.Sleep(2 * time.Millisecond) // lets purges fall inside runs
		io.WriteString(w, body)
	}))
	defer database.Close()
	for i := range 4 {
		p, err := startPod(i, server.Addr, database.URL)
		if err != nil {
			return err
		}
		defer p.stop()
		s.pods = append(s.pods, p)
	}
	interruptible, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	ctx, cancel := context.WithTimeout(interruptible, length)
	defer cancel()
	var all sync.WaitGroup
	for worker := range uint64(32) {
		all.Go(func() { s.load(ctx, rand.New(rand.NewPCG(seed, worker))) })
	}
	for worker := range uint64(8) {
		all.Go(func() { s.readSlowly(ctx, rand.New(rand.NewPCG(seed, 50+worker))) })
	}
	all.Go(func() { s.breakThings(ctx, server, rand.New(rand.NewPCG(seed, 99))) })
	samples := s.watch(ctx, length/20)
	all.Wait()
	return s.judge(samples)
}

var client = http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{MaxIdleConnsPerHost: 32}}

func fetch(ctx context.Context, method, url string) (body string, header http.Header, err error) {
	r, err := http.NewRequestWithContext(ctx, method, url, nil)
	if err != nil {
		return "", nil, err
	}
	r.Host = rig.Host
	response, err := client.Do(r)
	if err != nil {
		return "", nil, err
	}
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", response.Status, content)
	}
	return string(content), response.Header, err
}

// load is 2% writes with purges, on keys that are 70% Zipf and 30% uniform.
func (s *soak) load(until context.Context, random *rand.Rand) {
	popular, ctx := rand.NewZipf(random, 1.2, 1, keys-1), context.Background()
	for until.Err() == nil {
		key, p := int(popular.Uint64()), s.pods[random.IntN(len(s.pods))]
		if random.IntN(10) < 3 {
			key = random.IntN(keys)
		}
		if random.IntN(50) == 0 {
			s.history.Write(key, func() error {
				_, _, err := fetch(ctx, http.MethodPost, fmt.Sprint(p.url, "/purge/", key))
				if s.purges.Add(1); err != nil {
					s.refusedPurges.Add(1) // as it must be, without Redis
				}
				return err
			})
			continue
		}
		began := time.Now()
		body, header, err := fetch(ctx, http.MethodGet, fmt.Sprint(p.url, "/items/", key))
		count := &s.failed
		if err == nil {
			count, err = &s.wrong, s.history.Check(key, began, body)
		}
		s.reads.Add(1)
		if err != nil {
			s.complain(count, err, header.Get("Cache-Status"))
		}
		if strings.Contains(header.Get("Cache-Status"), "; hit") {
			s.hits.Add(1)
		}
	}
}

// complain counts a bad answer, and logs the first few of its kind.
func (s *soak) complain(count *atomic.Int64, err error, about string) {
	if count.Add(1) <= 20 {
		log.Printf("%v (%s; after %s)", err, about, *s.lastFault.Load())
	}
}

// watch shows progress, and returns the worst pod's vitals at each step.
func (s *soak) watch(ctx context.Context, step time.Duration) (samples []vitals) {
	for began, tick := time.Now(), time.Tick(step); ; {
		select {
		case <-ctx.Done():
			return samples
		case <-tick:
		}
		var worst vitals
		for _, p := range s.pods {
			var v vitals
			if body, _, err := fetch(context.Background(), http.MethodGet, p.url+"/vitals"); err != nil || json.Unmarshal([]byte(body), &v) != nil {
				s.failed.Add(1)
			}
			worst = worst.max(v)
		}
		samples = append(samples, worst)
		fmt.Printf("%6v  %s  heap %.1f MiB  goroutines %d  last fault: %s\n",
			time.Since(began).Round(time.Second), s, worst.HeapMiB, worst.Goroutines, *s.lastFault.Load())
	}
}

func (s *soak) String() string {
	return fmt.Sprintf("reads %d (%d hits)  slow reads %d  runs %d  purges %d (%d refused)  faults %d  wrong %d  failed %d",
		s.reads.Load(), s.hits.Load(), s.slowReads.Load(), s.runs.Load(), s.purges.Load(), s.refusedPurges.Load(), s.faults.Load(), s.wrong.Load(), s.failed.Load())
}

// judge compares the peaks of the run's two halves.
func (s *soak) judge(samples []vitals) error {
	var peaks [2]vitals
	for i, v := range samples {
		half := &peaks[2*i/len(samples)]
		*half = half.max(v)
	}
	fmt.Printf("%s\npeak heap %.1f then %.1f MiB, peak goroutines %d then %d, most queries at once %d\n",
		s, peaks[0].HeapMiB, peaks[1].HeapMiB, peaks[0].Goroutines, peaks[1].Goroutines, peaks[1].Queries)
	switch {
	case s.wrong.Load()+s.failed.Load() > 0:
		return errors.New("some answers were wrong or failed")
	case peaks[1].Queries > maxFills:
		return errors.New("a pod went past MaxFills")
	case peaks[1].HeapMiB > 1.5*peaks[0].HeapMiB+slowMiB || peaks[1].Goroutines > 2*peaks[0].Goroutines:
		return errors.New("the heap or the goroutines grew")
	}
	return nil
}
