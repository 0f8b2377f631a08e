package store

import (
	"context"
	_ "embed"
	"slices"
	"time"

	"github.com/corral/corral/internal/link"
)

const (
	wakeTopic link.Topic = 'w'
	// maxSleep bounds what a lost notification costs under a long LockTTL.
	maxSleep = 2 * time.Second
	// pollInterval stands in for notifications on a Redis that has none.
	pollInterval = 50 * time.Millisecond
)

var (
	//go:embed wait.lua
	waitSource string
	waitScript = link.NewScript(waitSource)
)

// Wait returns when the lock on key is free or has changed hands. It is
// notified, and otherwise looks again when the lease would end.
func (s *Store) Wait(ctx context.Context, key Key) error {
	woken := s.register(key) // before the script, so that no notification falls between
	defer s.unregister(key, woken)
	for {
		reply, err := s.link.Eval(ctx, waitScript, []string{key.lock(), key.waiters()},
			s.link.Channel(s.link.ID), (2 * maxSleep).Milliseconds())
		if err != nil {
			return err
		}
		left, err := reply.Int64()
		if left == 0 {
			return err
		}
		sleep := min(time.Duration(left)*time.Millisecond, maxSleep)
		if s.link.Has(link.NoChannels) {
			sleep = min(sleep, pollInterval)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case _, afterGap := <-woken:
			if !afterGap {
				return nil
			}
		case <-time.After(sleep):
		}
	}
}

// register returns a channel that is closed when key's lock is freed, and sent
// to when that news may have been missed.
func (s *Store) register(key Key) chan struct{} {
	woken := make(chan struct{}, 1)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiting[key] = append(s.waiting[key], woken)
	return woken
}

func (s *Store) unregister(key Key, woken chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiting[key] = slices.DeleteFunc(s.waiting[key], func(c chan struct{}) bool { return c == woken })
	if len(s.waiting[key]) == 0 {
		delete(s.waiting, key)
	}
}

func (s *Store) wake(key Key) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, woken := range s.waiting[key] {
		close(woken)
	}
	delete(s.waiting, key)
}

func (s *Store) wakeAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, waiters := range s.waiting {
		for _, woken := range waiters {
			select {
			case woken <- struct{}{}:
			default:
			}
		}
	}
}
