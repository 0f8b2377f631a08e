package main

import (
	"context"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/corral/corral/internal/purge"
	"github.com/corral/corral/middleware"
)

// redisTimeout allows for a shell that is further from Redis than the fleet is.
const redisTimeout = 2 * time.Second

// errBadURL stands for the parsers' own errors, which may quote the password.
const errBadURL = usageError("REDIS_URL must be like redis://[user:password@]host:port[/db], with the password percent-encoded")

// open returns a cache with the fleet's own settings, so that it neither
// shortens the purge log nor waits less than they would. Its client ends with the process.
func open(ctx context.Context, address, namespace string) (*middleware.Cache, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*redisTimeout)
	defer cancel()
	o := middleware.Options{Namespace: namespace, RedisTimeout: redisTimeout, MemoryBytes: -1, Logger: slog.New(slog.DiscardHandler)}
	for cluster := false; ; cluster = true {
		rdb, err := connect(strings.TrimSpace(address), cluster)
		if err != nil {
			return nil, err
		}
		// All that a purge touches is in one slot, so a node that has it will do for its Cluster.
		switch o.OfflineTTL, o.PurgeLogSize, err = purge.Settings(ctx, rdb, namespace); {
		case err == nil:
			return middleware.New(rdb, o)
		case redis.HasErrorPrefix(err, "unknown command"):
			return nil, fmt.Errorf("the server at REDIS_URL holds no data; if it is a Sentinel, add ?master_name=NAME: %w", err)
		case cluster || !redis.HasErrorPrefix(err, "MOVED"):
			return nil, fmt.Errorf("cannot use the Redis at REDIS_URL: %w", err)
		}
	}
}

func connect(address string, cluster bool) (redis.UniversalClient, error) {
	u, err := url.Parse(address)
	// A password with a bare /, ? or # would be read as a host, and errors name hosts.
	if err != nil || u.User == nil && strings.Contains(address, "@") || u.Host == "" && u.Scheme != "unix" || strings.Contains(u.Path+u.Fragment, "@") {
		return nil, errBadURL
	}
	switch query := u.Query(); {
	case query.Has("master_name"):
		if o, err := redis.ParseFailoverURL(address); err == nil {
			o.ContextTimeoutEnabled = true
			return redis.NewFailoverClient(o), nil
		}
	case cluster || query.Has("addr"):
		if o, err := redis.ParseClusterURL(address); err == nil {
			o.ContextTimeoutEnabled = true
			return redis.NewClusterClient(o), nil
		}
	default:
		if o, err := redis.ParseURL(address); err == nil {
			o.ContextTimeoutEnabled = true
			return redis.NewClient(o), nil
		}
	}
	return nil, errBadURL
}

// withoutSecrets returns an error's text. A server may quote a command that it refuses, AUTH included.
func withoutSecrets(err error, address string) string {
	text := strings.TrimPrefix(err.Error(), "corral: ")
	if u, err := url.Parse(strings.TrimSpace(address)); err == nil {
		password, _ := u.User.Password()
		for _, secret := range append(u.Query()["password"], password) {
			if secret != "" {
				text = strings.ReplaceAll(text, secret, "***")
			}
		}
	}
	return text
}
