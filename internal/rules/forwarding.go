package rules

// ForwardingHeaders returns the headers in which proxies put parts of the original URL.
func ForwardingHeaders() []string { return append([]string{"Forwarded"}, forwardingHeaders[:]...) }
