package main

import (
	"flag"
	"strings"

	"github.com/corral/corral/middleware"
)

type config struct {
	upstream string
	options  middleware.Options
	policy   middleware.Policy
}

func parseFlags() config {
	var c config
	flag.StringVar(&c.upstream, "upstream", "", "`URL` of the origin (default: a built-in one)")

	o := &c.options
	flag.StringVar(&o.Namespace, "namespace", "example-proxy", "`prefix` of the Redis keys; give each upstream its own")
	flag.Int64Var(&o.MemoryBytes, "memory-bytes", 0, "size of the memory tier; negative turns it off (default 64 MiB)")
	listVar(&o.ControlHeaders, "control-headers", "response headers that override Cache-Control, such as CDN-Cache-Control")
	listVar(&o.IgnoreHeaders, "ignore-headers", "request headers that no answer depends on; * is plain RFC 9111")

	p := &c.policy
	flag.DurationVar(&p.TTL, "ttl", 0, "lifetime of a response that states none (default: RFC 9111 alone)")
	flag.DurationVar(&p.Jitter, "jitter", 0, "spread expiries by up to this")
	flag.DurationVar(&p.StaleWhileRevalidate, "stale-while-revalidate", 0, "how long an expired copy answers while it is refreshed")
	flag.DurationVar(&p.StaleIfError, "stale-if-error", 0, "how long an expired copy stands in for a failure")
	flag.DurationVar(&p.StaleIfOffline, "stale-if-offline", 0, "how long copies are served while Redis is away")
	flag.DurationVar(&p.NotFoundTTL, "not-found-ttl", 0, "lifetime of a 404 or 410 that states none")
	flag.Int64Var(&p.MaxBodyBytes, "max-body-bytes", 0, "largest body to store (default 8 MiB)")
	flag.BoolVar(&p.ClientControl, "client-control", false, "obey the request's Cache-Control")
	flag.BoolVar(&p.Compress, "compress", false, "keep gzip and zstd forms, and negotiate")
	flag.BoolVar(&p.IgnoreHost, "ignore-host", false, "keep one entry for all hosts and ports")
	flag.BoolVar(&p.Public, "public", false, "share responses whatever credentials came; hits skip the upstream's authentication")
	listVar(&p.IgnoreQuery, "ignore-query", "parameters to leave out of the key, such as utm_*")
	listVar(&p.IgnoreCookies, "ignore-cookies", "cookies that are not credentials, such as _ga*")
	flag.Parse()
	return c
}

func listVar(list *[]string, name, usage string) {
	flag.Func(name, "comma-separated `list` of "+usage, func(value string) error {
		*list = append(*list, strings.Fields(strings.ReplaceAll(value, ",", " "))...)
		return nil
	})
}
