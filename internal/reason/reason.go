// Package reason names why a request was answered the way it was. The same
// name appears in Cache-Status, in metrics and in notes stored in Redis.
package reason

import "slices"

// Code is one reason. docs/operations.md explains each to operators.
type Code uint8

// The reasons. Only their names are stored, so the order is free to change.
const (
	None Code = iota

	// A stored or shared response was used.
	Memory
	Redis
	Collapsed
	Refreshing
	StaleIfError
	MaxStale
	StaleIfOffline

	// No usable copy was found.
	Cold
	Expired
	Purged
	Unvouched
	Unreadable
	Reload
	Revalidated
	RedisDown
	FirstRun
	Verify

	// The handler's response was not stored.
	Private
	NoStore
	NoCache
	SetCookie
	Nonce
	Redirect
	VaryAll
	Status
	NoFreshness
	TooLarge
	MemoryFull
	Stream
	Trailers
	Partial
	TagLimit
	BadGroups
	Nested
	Unanswered
	Superseded

	// The run failed, or never began.
	HandlerError
	Panic
	Timeout
	Incomplete
	Overloaded
	ClientGone
	OnlyIfCached

	// The request did not use the cache.
	Method
	Write
	Skip
	Credentials
	ContextValue
	NoPartition
	Upgrade
	Precondition
	RequestTooLarge
	RequestBody
	Closed
	Shadow

	// Count is the number of codes.
	Count
)

var names = [Count]string{
	Memory: "memory", Redis: "redis", Collapsed: "collapsed", Refreshing: "stale-while-revalidate",
	StaleIfError: "stale-if-error", MaxStale: "max-stale", StaleIfOffline: "stale-if-offline",

	Cold: "cold", Expired: "expired", Purged: "purged", Unvouched: "older-than-purge-log",
	Unreadable: "unreadable", Reload: "reload", Revalidated: "revalidated", RedisDown: "redis-error", FirstRun: "first-run",
	Verify: "verify",

	Private: "private", NoStore: "no-store", NoCache: "no-cache", SetCookie: "set-cookie", Nonce: "csp-nonce",
	Redirect: "redirect", VaryAll: "vary-all", Status: "status", NoFreshness: "no-freshness", TooLarge: "too-large",
	MemoryFull: "memory-full", Stream: "stream", Trailers: "trailers", Partial: "partial", TagLimit: "tag-limit",
	BadGroups: "bad-cache-groups", Nested: "nested", Unanswered: "unanswered", Superseded: "superseded",

	HandlerError: "handler-error", Panic: "panic", Timeout: "timeout", Incomplete: "incomplete",
	Overloaded: "overloaded", ClientGone: "client-gone", OnlyIfCached: "only-if-cached",

	Method: "method", Write: "write", Skip: "skip", Credentials: "credentials", ContextValue: "context-value",
	NoPartition: "no-partition", Upgrade: "upgrade", Precondition: "precondition",
	RequestTooLarge: "request-too-large", RequestBody: "request-body", Closed: "closed", Shadow: "shadow",
}

// String returns the reason's name, which is a Structured Fields token.
func (c Code) String() string { return names[c] }

// Parse returns the code with the given name, or None if there is none.
func Parse(name string) Code {
	return Code(max(0, slices.Index(names[:], name)))
}
