// Stampede shows a cache stampede and its cure, measured over loopback HTTP.
//
//	go run ./examples/stampede
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/corral/corral/examples/internal/demo"
)

type config struct {
	clients, instances int
	delay              time.Duration
	redisURL           string
	json               bool
}

func main() {
	log.SetFlags(0)
	var c config
	flags := flag.NewFlagSet("stampede", flag.ExitOnError) // its own, to leave out demo's -addr
	flags.IntVar(&c.clients, "clients", 20, "concurrent clients")
	flags.IntVar(&c.instances, "instances", 4, "instances that share the Redis")
	flags.DurationVar(&c.delay, "delay", 200*time.Millisecond, "time that the database takes")
	flags.StringVar(&c.redisURL, "redis", "", "Redis `URL` (default: REDIS_URL, or else an embedded miniredis)")
	flags.BoolVar(&c.json, "json", false, "print only the table's rows, as a JSON array")
	_ = flags.Parse(os.Args[1:]) // exits on an error
	if err := run(c); err != nil {
		log.Fatal(err)
	}
}

func run(c config) error {
	if c.clients < 1 || c.instances < 1 || c.delay < 0 {
		return errors.New("-clients and -instances must be at least 1, and -delay cannot be negative")
	}
	options, name, err := demo.FindRedis(cmp.Or(c.redisURL, os.Getenv("REDIS_URL")))
	if err != nil {
		return err
	}
	// corral would carry on without Redis, and the figures would mislead.
	if err := redis.NewClient(options).Ping(context.Background()).Err(); err != nil {
		return fmt.Errorf("cannot use %s: %w", name, err)
	}
	if c.json {
		log.Println("Using", name)
	} else {
		fmt.Println("Using", name)
	}

	rows, err := compare(c, options)
	if err != nil {
		return err
	}
	if c.json {
		encoder := json.NewEncoder(os.Stdout)
		encoder.SetIndent("", "  ")
		return encoder.Encode(rows)
	}
	printRows(c, rows)

	printExpiryHeading()
	sweeps, err := watchExpiry()
	if err != nil {
		return err
	}
	printExpiry(sweeps)
	return nil
}
