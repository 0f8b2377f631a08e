// Package demo is the plumbing that lets each example run with one command. A
// real service has redis.NewClient and a server of its own in its place.
package demo

import (
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
)

// Redis returns a client of the server at REDIS_URL, or else of an embedded
// one, and prints which. It ends the program if it can do neither.
func Redis() *redis.Client {
	parseFlags()
	options, name, err := FindRedis(os.Getenv("REDIS_URL"))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("Using", name)
	return redis.NewClient(options)
}

// FindRedis returns the client options for url, and a name for the server that
// is safe to print. For "" it starts a miniredis, which ends with the process.
func FindRedis(url string) (options *redis.Options, name string, err error) {
	if url != "" {
		if options, err = redis.ParseURL(url); err != nil {
			// The parser's own error may quote the password.
			return nil, "", errors.New("bad Redis URL: use redis://[user:password@]host:port[/db], with the password percent-encoded")
		}
		return options, "Redis at " + options.Addr, nil
	}
	mini, err := miniredis.Run()
	if err != nil {
		return nil, "", fmt.Errorf("cannot start miniredis: %w", err)
	}
	mini.ClockTTL(true) // or its keys would never expire
	return &redis.Options{Addr: mini.Addr()}, "an embedded miniredis at " + mini.Addr() + " (set REDIS_URL for a real Redis)", nil
}
