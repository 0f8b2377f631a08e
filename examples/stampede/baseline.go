package main

import (
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/singleflight"
)

// loader returns the page, the way a service without corral would.
type loader func(context.Context) (string, error)

// cacheAside reads Redis, and on a miss queries the database and stores the result.
func (f *fleet) cacheAside(rdb *redis.Client, name string) loader {
	key := f.namespace + ":" + name
	return func(ctx context.Context) (string, error) {
		body, err := rdb.Get(ctx, key).Result()
		if errors.Is(err, redis.Nil) {
			body = f.query()
			err = rdb.Set(ctx, key, body, f.lifetime).Err()
		}
		return body, err
	}
}

// collapsed shares one call of load among one instance's concurrent requests.
func collapsed(load loader) loader {
	var flights singleflight.Group
	return func(ctx context.Context) (string, error) {
		body, err, _ := flights.Do("page", func() (any, error) { return load(ctx) })
		return body.(string), err
	}
}

func serve(load loader) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, err := load(r.Context())
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		io.WriteString(w, body)
	}
}
