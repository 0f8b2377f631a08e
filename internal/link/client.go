package link

import (
	"errors"
	"reflect"

	"github.com/redis/go-redis/v9"
)

// unwrap returns the go-redis client that a user's wrapper embeds, or rdb itself.
func unwrap(rdb redis.UniversalClient) redis.UniversalClient {
	v := reflect.Indirect(reflect.ValueOf(rdb))
	if v.Kind() != reflect.Struct || v.Type().PkgPath() == reflect.TypeFor[redis.Client]().PkgPath() {
		return rdb
	}
	for i := range v.NumField() {
		if field := v.Type().Field(i); field.Anonymous && field.IsExported() {
			if inner, ok := v.Field(i).Interface().(redis.UniversalClient); ok && !v.Field(i).IsZero() {
				return unwrap(inner)
			}
		}
	}
	return rdb
}

// vet returns why a client cannot keep corral's promises, or nil.
func vet(rdb redis.UniversalClient) error {
	var options any
	switch client := rdb.(type) {
	case *redis.Ring:
		return errors.New("a *redis.Ring moves keys between shards when one fails, so two instances " +
			"could hold one lock; use a standalone, Sentinel or Cluster client")
	case *redis.ClusterClient:
		o := client.Options()
		if o.ReadOnly || o.RouteByLatency || o.RouteRandomly {
			return errors.New("a *redis.ClusterClient with ReadOnly, RouteByLatency or RouteRandomly " +
				"reads from replicas, which lag behind locks and purges; use a client without them")
		}
		options = o
	case *redis.Client:
		options = client.Options()
	}
	// What follows goes by name, because older releases of go-redis lack it.
	if reflect.TypeOf(rdb).String() == "*redis.MultiDBClient" {
		return errors.New("a *redis.MultiDBClient moves between databases, and one that it returns to has " +
			"missed purges; use a standalone, Sentinel or Cluster client")
	}
	if isSet(options, "ClientSideCacheConfig") || isSet(options, "ClientSideCache") {
		return errors.New("a client with client-side caching answers from its own memory, " +
			"which lags behind locks; use a client without it")
	}
	return nil
}

// isSet reports whether options points to a struct in which the field is not zero.
func isSet(options any, field string) bool {
	if options == nil {
		return false
	}
	v := reflect.ValueOf(options).Elem().FieldByName(field)
	return v.IsValid() && !v.IsZero()
}
