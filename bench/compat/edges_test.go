package compat

import (
	"fmt"
	"slices"
)

// An edge gives the headers that proxies and tracers add to the nth request.
type edge func(n int) []string

func address(n int) string { return fmt.Sprint("203.0.113.", n%250) }
func traceID(n int) string { return fmt.Sprintf("%032x", n+1) }
func spanID(n int) string  { return fmt.Sprintf("%016x", n+1) }

var edges = map[string]edge{
	"Cloudflare": func(n int) []string {
		return []string{
			"CF-Ray", spanID(n) + "-FRA", "CF-Connecting-IP", address(n), "True-Client-IP", address(n),
			"CF-Visitor", `{"scheme":"https"}`, "CDN-Loop", "cloudflare; loops=1",
			"X-Forwarded-For", address(n), "X-Forwarded-Proto", "https", "Connection", "Keep-Alive",
		}
	},
	"CloudFront and ALB": func(n int) []string {
		return []string{
			"X-Amz-Cf-Id", traceID(n), "Via", "2.0 " + spanID(n) + ".cloudfront.example (CloudFront)",
			"CloudFront-Forwarded-Proto", "https", "CloudFront-Viewer-Address", fmt.Sprint(address(n), ":", 40000+n),
			"X-Amzn-Trace-Id", "Root=1-67891233-" + traceID(n)[8:], "X-Amzn-Tls-Version", fmt.Sprint("TLSv1.", 2+n%2),
			"X-Forwarded-For", address(n) + ", 198.51.100.1", "X-Forwarded-Port", "443", "X-Forwarded-Proto", "https",
		}
	},
	"Envoy and Zipkin": func(n int) []string {
		return []string{
			"X-Request-ID", traceID(n), "X-Envoy-External-Address", address(n), "X-Envoy-Attempt-Count", fmt.Sprint(1 + n%2),
			"X-Envoy-Expected-Rq-Timeout-Ms", fmt.Sprint(15000 - n), "X-Forwarded-For", address(n), "X-Forwarded-Proto", "https",
			"X-B3-TraceId", traceID(n), "X-B3-SpanId", spanID(n), "X-B3-Sampled", fmt.Sprint(n % 2),
		}
	},
	"tracers": func(n int) []string {
		return []string{
			"traceparent", "00-" + traceID(n) + "-" + spanID(n) + "-01", "tracestate", "dd=p:" + spanID(n),
			"sentry-trace", traceID(n) + "-" + spanID(n) + "-1", "baggage", "sentry-trace_id=" + traceID(n),
			"x-datadog-trace-id", fmt.Sprint(n + 1), "x-datadog-parent-id", fmt.Sprint(n + 2), "x-datadog-sampling-priority", "1",
			"uber-trace-id", traceID(n) + ":" + spanID(n) + ":0:1", "newrelic", traceID(n),
		}
	},
}

// browser gives the headers of the nth visitor's page load, or of a script's
// call to an API on another origin.
func browser(n int, api bool) []string {
	const page = "text/html,application/xhtml+xml,application/xml;q=0.9,"
	own := [][]string{{
		"Accept", page + "image/avif,image/webp,image/apng,*/*;q=0.8,application/signed-exchange;v=b3;q=0.7",
		"User-Agent", "Mozilla/5.0 (Linux; Android 10; K) Chrome/140.0.0.0 Mobile Safari/537.36", "Accept-Language", "en-US,en;q=0.9",
		"Sec-CH-UA", `"Chromium";v="140"`, "Sec-CH-UA-Mobile", "?1", "Sec-CH-UA-Platform", `"Android"`, "Save-Data", "on",
	}, {
		"Accept", page + "*/*;q=0.8", "User-Agent", "Mozilla/5.0 (X11; Linux x86_64; rv:143.0) Gecko/20100101 Firefox/143.0",
		"Accept-Language", "de,en;q=0.5", "DNT", "1", "Sec-GPC", "1", "TE", "trailers", "Cache-Control", "max-age=0",
	}}[n%2]
	kind := []string{"Sec-Fetch-Dest", "document", "Sec-Fetch-Mode", "navigate", "Sec-Fetch-User", "?1", "Upgrade-Insecure-Requests", "1"}
	if api {
		own[1] = "*/*"
		kind = []string{"Sec-Fetch-Dest", "empty", "Sec-Fetch-Mode", "cors", "Origin", origins[0]}
	}
	return slices.Concat(own, kind, []string{
		"Accept-Encoding", "gzip, deflate, br, zstd", "Sec-Fetch-Site", "cross-site",
		"Priority", fmt.Sprint("u=", n%3), "Referer", fmt.Sprint(origins[0], "/search?q=", n),
	})
}
