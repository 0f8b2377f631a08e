package admin

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/corral/corral/internal/rules"
)

// arrival is one form in which the request that an operator has typed may reach the app.
type arrival struct {
	*http.Request
	// how is a sentence on what has been assumed, if anything has.
	how string
}

// originOf returns the scheme and the host that r's client has asked for.
func originOf(r *http.Request) string {
	if r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https" {
		return "https://" + hostOf(r)
	}
	return "http://" + hostOf(r)
}

func hostOf(r *http.Request) string {
	host, _, _ := strings.Cut(r.Header.Get("X-Forwarded-Host"), ",")
	return cmp.Or(host, r.Host)
}

// arrivals returns the forms of a probe, the likeliest first. The key holds what
// proxies do to a URL, and the admin request shows what this app's do, if it came through them.
func arrivals(probe, admin *http.Request, typedURL string) (all []arrival) {
	u, own := probe.URL, http.Header{}
	for _, name := range rules.ForwardingHeaders() {
		if lines := admin.Header[name]; lines != nil {
			own[name] = lines
		}
	}
	for _, name := range []string{"X-Original-Url", "X-Rewrite-Url"} {
		if own[name] != nil {
			own.Set(name, probe.RequestURI)
		}
	}
	all = []arrival{{Request: probe}}
	switch {
	case admin.TLS != nil:
	case len(own) > 0 && strings.EqualFold(u.Scheme+"://"+u.Host, originOf(admin)):
		all[0] = proxied(probe, cmp.Or(typedHost(probe), admin.Host), own)
	default:
		for _, added := range usualHeaders(u) {
			all = append(all, proxied(probe, probe.Host, added))
		}
	}
	// curl sends a query as it is typed.
	if typed, err := url.Parse(strings.TrimSpace(typedURL)); err == nil && typed.RawQuery != u.RawQuery {
		raw := all[0].Clone(probe.Context())
		raw.URL.RawQuery = typed.RawQuery
		raw.RequestURI = raw.URL.RequestURI()
		all = append(all, arrival{raw, "The query is taken as it is typed, and not as a browser would escape it."})
	}
	return all
}

// typedHost returns the Host that the operator gave beside the URL, if any.
func typedHost(probe *http.Request) string {
	if probe.Host == probe.URL.Host {
		return ""
	}
	return probe.Host
}

// usualHeaders returns what common proxies add: nginx, Caddy and Go's own, an AWS load balancer, ingress-nginx, and a plain TLS tunnel.
func usualHeaders(u *url.URL) []http.Header {
	proto, host, port := []string{u.Scheme}, []string{u.Host}, []string{cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])}
	return []http.Header{
		{"X-Forwarded-Proto": proto},
		{"X-Forwarded-Proto": proto, "X-Forwarded-Host": host},
		{"X-Forwarded-Proto": proto, "X-Forwarded-Port": port},
		{"X-Forwarded-Proto": proto, "X-Forwarded-Host": host, "X-Forwarded-Port": port, "X-Forwarded-Scheme": proto, "X-Scheme": proto},
		{},
	}
}

// proxied returns the probe as a proxy would pass it on over plain HTTP. Typed headers stay as they are.
func proxied(probe *http.Request, host string, added http.Header) arrival {
	r, lines := probe.Clone(probe.Context()), []string{"Host: " + host}
	r.URL.Scheme, r.Host = "http", host
	for _, name := range slices.Sorted(maps.Keys(added)) {
		if r.Header[name] == nil {
			r.Header[name], lines = added[name], append(lines, name+": "+strings.Join(added[name], ", "))
		}
	}
	return arrival{r, "The request is taken as a proxy passes it on: plain HTTP, with " + strings.Join(lines, "; ") + "."}
}
