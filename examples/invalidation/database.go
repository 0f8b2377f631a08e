package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"

	"github.com/redis/go-redis/v9"
)

type note struct {
	ID    string `json:"id"`
	Owner string `json:"owner"`
	Text  string `json:"text"`
}

// refusal is an error that the client may see.
type refusal struct {
	status int
	text   string
}

func (r *refusal) Error() string { return r.text }

var (
	errNoID     = &refusal{http.StatusBadRequest, "a note needs an id"}
	errNotOwner = &refusal{http.StatusForbidden, "the note is another user's"}
	errNotFound = &refusal{http.StatusNotFound, "no such note"}
	errExists   = &refusal{http.StatusConflict, "the id is taken"}
)

const table = "example-invalidation-notes"

// database stands in for yours, and has no transactions. It is a Redis hash only
// so that two instances of the example see the same notes.
type database struct{ rdb *redis.Client }

func (d database) all(ctx context.Context) ([]note, error) {
	rows, err := d.rdb.HVals(ctx, table).Result()
	notes := make([]note, len(rows))
	for i, row := range rows {
		err = errors.Join(err, json.Unmarshal([]byte(row), &notes[i]))
	}
	slices.SortFunc(notes, func(a, b note) int { return cmp.Compare(a.ID, b.ID) })
	return notes, err
}

func (d database) get(ctx context.Context, id string) (n note, err error) {
	row, err := d.rdb.HGet(ctx, table, id).Bytes()
	if errors.Is(err, redis.Nil) {
		return n, errNotFound
	}
	if err == nil {
		err = json.Unmarshal(row, &n)
	}
	return n, err
}

func (d database) insert(ctx context.Context, n note) error {
	if n.ID == "" {
		return errNoID
	}
	added, err := d.rdb.HSetNX(ctx, table, n.ID, n.row()).Result()
	if err == nil && !added {
		return errExists
	}
	return err
}

func (d database) update(ctx context.Context, n note) error {
	if err := d.checkOwner(ctx, n); err != nil {
		return err
	}
	return d.rdb.HSet(ctx, table, n.ID, n.row()).Err()
}

func (d database) remove(ctx context.Context, n note) error {
	if err := d.checkOwner(ctx, n); err != nil {
		return err
	}
	return d.rdb.HDel(ctx, table, n.ID).Err()
}

func (d database) checkOwner(ctx context.Context, n note) error {
	old, err := d.get(ctx, n.ID)
	if err == nil && old.Owner != n.Owner {
		return errNotOwner
	}
	return err
}

func (n note) row() []byte {
	row, _ := json.Marshal(n) // strings always encode
	return row
}
