//go:build unix

package main

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/corral/corral/internal/scenarios/rig"
)

const (
	// largeKeys are the keys that also have a large form, from 128 KiB to 4 MiB.
	largeKeys = 6
	// slowMiB allows for the large bodies that a sample of the heap may happen to catch.
	slowMiB = 12
)

// enlarge repeats a key's body on as many lines as fill its large form.
func enlarge(key int, body string) string {
	return strings.Repeat(body+"\n", (128<<10)<<key/len(body))
}

// readSlowly asks for large bodies, and stalls for up to 3 s before it reads each.
func (s *soak) readSlowly(until context.Context, random *rand.Rand) {
	for until.Err() == nil {
		key, p, began := random.IntN(largeKeys), s.pods[random.IntN(len(s.pods))], time.Now()
		body, err := stall(fmt.Sprint(p.url, "/items/", key, "?large"), time.Duration(random.Int64N(int64(3*time.Second))))
		s.slowReads.Add(1)
		if err != nil {
			s.complain(&s.failed, err, "a slow client")
			continue
		}
		line, _, _ := strings.Cut(body, "\n")
		if err = s.history.Check(key, began, line); err == nil && body != enlarge(key, line) {
			err = fmt.Errorf("key %d has a torn body of %d bytes", key, len(body))
		}
		if err != nil {
			s.complain(&s.wrong, err, "a slow client")
		}
	}
}

func stall(url string, pause time.Duration) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), client.Timeout)
	defer cancel()
	response, err := rig.Open(ctx, url)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	time.Sleep(pause)
	body, err := io.ReadAll(response.Body)
	return string(body), err
}
