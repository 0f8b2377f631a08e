package locks_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/corral/corral/locks"
)

func ExampleLocker_TryLock() {
	server, err := miniredis.Run() // stands in for your Redis
	if err != nil {
		log.Fatal(err)
	}
	rdb := redis.NewClient(&redis.Options{Addr: server.Addr()})
	locker, err := locks.New(rdb, locks.Options{TTL: 10 * time.Second, Timeout: 5 * time.Second})
	if err != nil {
		log.Fatal(err)
	}

	ctx := context.Background()
	lease, err := locker.TryLock(ctx, "nightly-report")
	if err != nil {
		log.Fatal(err)
	}
	if _, err := locker.TryLock(ctx, "nightly-report"); errors.Is(err, locks.ErrHeld) {
		fmt.Println("another holder is at work")
	}
	if err := lease.Release(ctx); err == nil {
		fmt.Println("released")
	}

	_ = rdb.Close()
	server.Close()
	// Output:
	// another holder is at work
	// released
}

// A long job checks between its steps that it still holds the lock.
func ExampleLease_Lost() {
	locker, err := locks.New(redis.NewClient(&redis.Options{Addr: "localhost:6379"}), locks.Options{})
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()
	lease, err := locker.TryLock(ctx, "reindex")
	if err != nil {
		log.Print(err) // ErrHeld or ErrUnavailable
		return
	}
	for batch := range 100 {
		select {
		case <-lease.Lost():
			log.Print("stopping: another instance may have taken over")
			return
		default:
			fmt.Println("indexing batch", batch)
		}
	}
	if err := lease.Release(ctx); err != nil {
		log.Print(err)
	}
}
