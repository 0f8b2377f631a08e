package store

import (
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/corral/corral/internal/link"
)

// plainPeriod is how long reads do without GETRANGE and STRLEN once Redis has refused them.
const plainPeriod = 3 * time.Second

// foreign stands for a value of another type. It is unreadable as an entry.
var foreign = []byte("?")

// Get returns the value under key, or nil if there is none.
func (s *Store) Get(key Key) ([]byte, error) {
	var value [1][]byte
	err := s.read(value[:], key)
	return value[0], err
}

// GetWithNote returns the value under key and the note beside it. Either may be empty.
func (s *Store) GetWithNote(key Key) (value, note []byte, err error) {
	var values [2][]byte
	err = s.read(values[:], key, key.Note())
	return values[0], values[1], err
}

// read fetches keys of one slot into values. A user who may not read
// ranges gets plain GETs, which cannot set large values apart.
func (s *Store) read(values [][]byte, keys ...Key) error {
	if !s.mayReadRanges() {
		return s.fetch(values, keys, whole)
	}
	err := s.fetch(values, keys, beginning)
	for i := 0; i < len(keys) && err == nil; i++ {
		if len(values[i]) == link.Large {
			values[i], err = s.fetchLarge(keys[i])
		}
	}
	if link.Forbidden(err) {
		now := time.Now()
		s.rangesRefused.Store(&now)
		err = s.fetch(values, keys, whole)
	}
	if err != nil {
		clear(values)
	}
	return err
}

func (s *Store) mayReadRanges() bool {
	refusal := s.rangesRefused.Load()
	return refusal == nil || time.Since(*refusal) >= plainPeriod
}

// fetch sends one command for each key, in one round trip.
func (s *Store) fetch(values [][]byte, keys []Key, command func(Key) valueCmd) error {
	cmds := make([]redis.Cmder, 0, 2)
	for _, key := range keys {
		cmds = append(cmds, command(key))
	}
	if err := s.link.Do(context.Background(), string(keys[0]), cmds...); !answered(err) {
		return err
	}
	for i, cmd := range cmds {
		values[i] = cmd.(valueCmd).value()
	}
	return nil
}

// fetchLarge reads from the start again, because the value may have been replaced.
func (s *Store) fetchLarge(key Key) ([]byte, error) {
	size := redis.NewIntCmd(context.Background(), "strlen", string(key))
	if err := s.link.Do(context.Background(), string(key), size); !answered(err) {
		return nil, err
	}
	cmd := whole(key)
	if err := s.link.Transfer(string(key), int(size.Val()), cmd); !answered(err) {
		return nil, err
	}
	return cmd.value(), nil
}

func answered(err error) bool { return err == nil || errors.Is(err, redis.Nil) || link.WrongType(err) }

// valueCmd reads a value, and keeps it out of what the client's hooks print.
type valueCmd struct{ *redis.StringCmd }

func whole(key Key) valueCmd {
	return valueCmd{redis.NewStringCmd(context.Background(), "get", string(key))}
}

// beginning reads all of a small value, and so little of a large one that it holds up no pipeline.
func beginning(key Key) valueCmd { return prefix(key, link.Large) }

func prefix(key Key, size int) valueCmd {
	return valueCmd{redis.NewStringCmd(context.Background(), "getrange", string(key), 0, size-1)}
}

func (c valueCmd) String() string { return redis.NewCmd(context.Background(), c.Args()...).String() }

func (c valueCmd) value() []byte {
	value, err := c.Bytes()
	if link.WrongType(err) {
		return foreign
	}
	if len(value) == 0 {
		return nil
	}
	return value
}
