package middleware

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/textproto"
	"reflect"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/corral/corral/internal/rules"
)

// Options configures a [Cache]. The zero value is ready to use.
type Options struct {
	// Namespace is the prefix of every Redis key and channel. Instances share
	// entries and purges if they share it. The default is "corral".
	Namespace string

	// Version names the app's release. Versions keep separate entries, and
	// purges reach them all.
	Version string

	// MemoryBytes bounds the memory tier, and large bodies in flight get three
	// quarters as much again. The default is 64 MiB, and a negative value turns the tier off.
	MemoryBytes int64

	// RedisTimeout is the longest that a request waits on one Redis call,
	// whatever the client is set to. The default is 250 ms.
	RedisTimeout time.Duration

	// LockTTL is the lease of a key's lock, which is renewed while the handler
	// runs. A holder that dies is replaced after it. The default is 2 s.
	LockTTL time.Duration

	// OfflineTTL bounds how long an instance that cannot hear purges trusts its
	// memory: a response is fresh this long after its run began or after the
	// last heartbeat. Older ones serve StaleIfError only. The default is 2 s.
	OfflineTTL time.Duration

	// PurgeLogSize is how many purged tags are remembered; a path counts as two. A
	// Redis entry that is older than all of them is a miss. The default is 100,000.
	PurgeLogSize int

	// PurgeHoldOff covers late commits and lagging replicas: what a run makes within
	// this time after a purge that names it is fresh only until this time has
	// passed. The default is 1 s, and a negative value turns it off.
	PurgeHoldOff time.Duration

	// MaxFills is [Policy.MaxFills] over all the routes of this cache.
	MaxFills int

	// SharedValues lists the context keys and gin keys whose values say nothing
	// about the client and outlive its request, such as a database pool's. An
	// element is the key, or its name as the log prints it.
	SharedValues []any

	// IgnoreHeaders names request headers that no handler's answer depends on, such
	// as "X-Device-*", to keep them out of the key. "*" is plain RFC 9111.
	// Credentials, Vary, Origin and the forwarded URL still count.
	IgnoreHeaders []string

	// CredentialHeaders names request headers that identify a user, besides
	// those of [DefaultCredentialHeaders].
	CredentialHeaders []string

	// ControlHeaders names targeted fields (RFC 9213) that override a response's
	// Cache-Control here, strongest first. Corral-Cache-Control comes before
	// them unless it is listed, and is never sent on.
	ControlHeaders []string

	// TagHeaders names response headers whose words are tags, such as "Surrogate-Key".
	// They are sent on with the response's other tags added, for a CDN in front,
	// whose purges [Purged.HeaderTags] can drive. Change Version when you change it.
	TagHeaders []string

	// Logger is told of state changes and faults, never of single requests. The
	// default is [slog.Default].
	Logger *slog.Logger

	// Observe is called once for each request, refresh, purge and Redis error,
	// with the context of the request or call behind it. It must be quick and
	// safe for concurrent use.
	Observe func(context.Context, Event)
}

// DefaultCredentialHeaders returns the request headers that count as
// credentials: the standard ones, and those that API gateways and identity
// proxies use to name a user or a tenant.
func DefaultCredentialHeaders() []string { return rules.CredentialHeaders() }

// normalized returns o with its defaults filled in, or all that is wrong with it.
func (o Options) normalized() (Options, error) {
	v := validation{of: "Options"}
	v.check(!strings.ContainsAny(o.Namespace, "{}"), "Namespace", "has a brace, which Redis Cluster reads as a hash tag; remove it")
	v.duration("RedisTimeout", o.RedisTimeout, time.Millisecond)
	v.duration("LockTTL", o.LockTTL, 10*time.Millisecond)
	v.duration("OfflineTTL", o.OfflineTTL, 10*time.Millisecond)
	v.count("PurgeLogSize", int64(o.PurgeLogSize))
	v.duration("PurgeHoldOff", max(o.PurgeHoldOff, 0), time.Millisecond)
	v.count("MaxFills", int64(o.MaxFills))
	for _, key := range o.SharedValues {
		v.check(key != nil && reflect.ValueOf(key).Comparable(), "SharedValues", fmt.Sprintf("has a %T, which cannot be a key; give the key or its name", key))
	}
	o.IgnoreHeaders = v.patterns("IgnoreHeaders", o.IgnoreHeaders)
	for i, pattern := range o.IgnoreHeaders {
		o.IgnoreHeaders[i] = v.header("IgnoreHeaders", pattern)
	}
	o.CredentialHeaders = v.headers("CredentialHeaders", slices.Concat(DefaultCredentialHeaders(), o.CredentialHeaders))
	o.ControlHeaders = v.headers("ControlHeaders", o.ControlHeaders)
	if !slices.Contains(o.ControlHeaders, rules.OwnControl) {
		o.ControlHeaders = slices.Insert(o.ControlHeaders, 0, rules.OwnControl)
	}
	o.TagHeaders = v.headers("TagHeaders", o.TagHeaders)
	o.Namespace = cmp.Or(o.Namespace, "corral")
	o.MemoryBytes = cmp.Or(o.MemoryBytes, 64<<20)
	o.RedisTimeout = cmp.Or(o.RedisTimeout, 250*time.Millisecond)
	o.LockTTL = cmp.Or(o.LockTTL, 2*time.Second)
	o.OfflineTTL = cmp.Or(o.OfflineTTL, 2*time.Second)
	o.PurgeHoldOff = cmp.Or(o.PurgeHoldOff, time.Second)
	o.PurgeLogSize = cmp.Or(o.PurgeLogSize, 100_000)
	o.Logger = cmp.Or(o.Logger, slog.Default())
	return o, errors.Join(v.faults...)
}

// validation gathers faults, each of which names its field and its mend.
type validation struct {
	of     string
	faults []error
}

func (v *validation) check(ok bool, field, fault string) {
	if !ok {
		v.faults = append(v.faults, fmt.Errorf("corral: %s.%s %s", v.of, field, fault))
	}
}

// duration also catches a bare number, which Go reads as nanoseconds.
func (v *validation) duration(field string, d, least time.Duration) {
	v.check(d == 0 || least <= d && d <= rules.MaxDuration, field, fmt.Sprintf(
		"is %v; use a duration from %v to 68 years, such as 2*time.Second, or 0 for the default", d, least))
}

func (v *validation) count(field string, n int64) {
	v.check(n >= 0, field, fmt.Sprintf("is %d; use a positive number, or 0 for the default", n))
}

// headers returns the names in their canonical form.
func (v *validation) headers(field string, names []string) []string {
	canonical := make([]string, len(names))
	for i, name := range names {
		canonical[i] = v.header(field, name)
		v.check(!strings.Contains(name, "*"), field, fmt.Sprintf("has %q; give whole header names", name))
	}
	return canonical
}

func (v *validation) header(field, name string) string {
	canonical := textproto.CanonicalMIMEHeaderKey(strings.TrimSpace(name))
	v.check(httpguts.ValidHeaderFieldName(canonical), field, fmt.Sprintf("has %q; give one header name in each element", name))
	return canonical
}

func (v *validation) patterns(field string, patterns []string) []string {
	for _, pattern := range patterns {
		v.check(pattern != "" && !strings.Contains(strings.TrimSuffix(pattern, "*"), "*"), field,
			fmt.Sprintf("has %q; give a name, or a prefix that ends in *", pattern))
	}
	return slices.Clone(patterns)
}
