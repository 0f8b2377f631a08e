package rules

// These tables hold canonical names. A final * matches any rest.

// harmlessHeaders are the request headers that browsers, clients, proxies and
// tracers send of themselves. CDNs get no blanket prefix, because they also use
// theirs for a visitor's country, device and identity.
var harmlessHeaders = []string{
	// Browsers and HTTP clients
	"Accept-Charset", "Accept-Encoding", "Accept-Language", "Alt-Used", "Connect-Timeout-Ms",
	"Connection", "Content-Length", "Dnt", "Early-Data", "Expect", "Grpc-Timeout", "Host", "Http2-Settings", "If-Range",
	"Keep-Alive", "Max-Forwards", "Priority", "Proxy-Connection", "Purpose", "Referer", "Save-Data",
	"Sec-Ch-Ua", "Sec-Ch-Ua-Mobile", "Sec-Ch-Ua-Platform", "Sec-Fetch-*", "Sec-Gpc", "Sec-Purpose",
	"Sec-Speculation-Tags", "Te", "Upgrade-Insecure-Requests", "User-Agent", "X-Moz", "X-Purpose", "X-Sec-Purpose",
	"Amz-Sdk-Invocation-Id", "Amz-Sdk-Request", "Postman-Token", "X-Turbo-Request-Id",

	// Any proxy
	"Cdn-Loop", "Client-Ip", "Surrogate-Capability", "True-Client-Ip", "Via", "X-Client-Ip", "X-Cluster-Client-Ip",
	"X-Forwarded-For", "X-Original-Forwarded-For", "X-Queue-Start", "X-Real-Ip", "X-Request-Start", "X-Varnish",

	// Cloudflare
	"Cf-Connecting-Ip", "Cf-Connecting-Ipv6", "Cf-Connecting-O2o", "Cf-Ew-Via", "Cf-Pseudo-Ipv4", "Cf-Ray",
	"Cf-Request-Id", "Cf-Warp-Tag-Id", "Cf-Worker",
	// CloudFront and the ALB
	"Cloudfront-Viewer-Address", "Cloudfront-Viewer-Http-Version", "Cloudfront-Viewer-Tls", "X-Amz-Cf-Id",
	"X-Amzn-Tls-Cipher-Suite", "X-Amzn-Tls-Version", "X-Amzn-Trace-Id",
	// Fastly and Akamai
	"Fastly-Client", "Fastly-Client-Ip", "Fastly-Ff", "Fastly-Orig-Accept-Encoding", "Fastly-Temp-Xff", "X-Timer",
	"Akamai-Grn", "Akamai-Origin-Hop", "X-Akamai-Config-Log-Detail", "X-Akamai-Request-Id",
	// Google
	"Function-Execution-Id", "X-Appengine-Request-Log-Id", "X-Appengine-Timeout-Ms", "X-Appengine-User-Ip",
	"X-Cloud-Trace-Context",
	// Azure
	"Was-Default-Hostname", "X-Appgw-Trace-Id", "X-Arr-Log-Id", "X-Azure-Clientip", "X-Azure-Fdid",
	"X-Azure-Ja4-Fingerprint", "X-Azure-Ref", "X-Azure-Requestchain*", "X-Azure-Socketip", "X-Client-Port",
	"X-Fd-Healthprobe", "X-Forwarded-Tlsversion", "X-Site-Deployment-Id",
	// Envoy, Istio, Kong, Fly and Heroku
	"X-Envoy-Attempt-Count", "X-Envoy-Decorator-Operation", "X-Envoy-Expected-Rq-Timeout-Ms", "X-Envoy-External-Address",
	"X-Envoy-Force-Trace", "X-Envoy-Internal", "X-Envoy-Is-Timeout-Retry", "X-Envoy-Peer-Metadata*", "X-Kong-Request-Id",
	"Fly-Client-Ip", "Fly-Region", "Fly-Request-Id", "Fly-Traceparent", "Fly-Tracestate", "Connect-Time", "Total-Route-Time",

	// Request IDs and tracers
	"Correlation-Id", "Request-Context", "Request-Id", "X-Client-Trace-Id", "X-Correlation-Id", "X-Ms-Client-Request-Id",
	"X-Request-Id", "X-Trace-Id", "B3", "Baggage", "Elastic-Apm-Traceparent", "Grpc-Trace-Bin", "Newrelic", "Ot-Tracer-*",
	"Sentry-Trace", "Sw8", "Sw8-*", "Traceparent", "Tracestate", "Uber-Trace-Id", "X-B3-*", "X-Datadog-*", "X-Dynatrace",
	"X-Honeycomb-Trace", "X-Instana-*", "X-Newrelic-*", "X-Ot-Span-Context",
}

// formHeaders ask for another form of a resource. Handlers that obey them seldom
// send Vary, so they are in the key under every policy.
var formHeaders = []string{
	// A fragment or its data, instead of the page
	"Datastar-Request", "Hx-Boosted", "Hx-History-Restore-Request", "Hx-Prompt", "Hx-Request*", "Hx-Source", "Hx-Target",
	"Hx-Trigger*", "Next-Router-*", "Next-Url", "Rsc", "Turbo-Frame", "X-Alpine-*", "X-Inertia*", "X-Livewire*",
	"X-Middleware-Prefetch", "X-Nextjs-Data", "X-Pjax*", "X-Requested-With", "X-Up-*",

	// An API's version, shape or method
	"Accept-Api-Version", "Accept-Profile", "Accept-Version", "Api-Version", "Odata-Maxversion", "Odata-Version", "Prefer",
	"Stripe-Version", "X-Accept-Version", "X-Api-Version", "X-Github-Api-Version", "X-Http-Method", "X-Method-Override",
	"X-Ms-Version", "X-Version",

	// The scheme, host or path that the client used, from which handlers build links
	"Cf-Visitor", "Cloudfront-Forwarded-Proto", "Disguised-Host", "Fastly-Ssl", "Fly-Forwarded-*", "X-Appengine-Https",
	"X-Appservice-Proto", "X-Arr-Ssl", "X-Envoy-Original-Host", "X-Envoy-Original-Path", "X-Forwarded-Path",
	"X-Forwarded-Uri", "X-Original-Uri", "X-Replaced-Path", "X-Waws-Unencoded-Url",
}

// momentaryFields are the response fields that describe one request, and so
// would be false on any later one.
var momentaryFields = []string{
	// Request IDs and traces
	"Apigw-Requestid", "Cf-Ray", "Correlation-Id", "Request-Id", "X-Amz-Cf-Id", "X-Amz-Id-2", "X-Amz-Request-Id",
	"X-Amzn-Requestid", "X-Azure-Ref", "X-Correlation-Id", "X-Kong-Request-Id", "X-Ms-Request-Id", "X-Request-Id",
	"B3", "Sentry-Trace", "Trace-Id", "Traceparent", "Traceresponse", "Tracestate", "Uber-Trace-Id", "X-Amzn-Trace-Id",
	"X-B3-*", "X-Cloud-Trace-Context", "X-Datadog-*", "X-Span-Id", "X-Trace-Id",

	// Timings
	"Server-Timing", "X-Envoy-Upstream-Service-Time", "X-Kong-Proxy-Latency", "X-Kong-Upstream-Latency",
	"X-Process-Time", "X-Response-Time*", "X-Runtime", "X-Timer",

	// One client's rate limit
	"Ratelimit", "Ratelimit-*", "X-Rate-Limit-*", "X-Ratelimit-*",
}
