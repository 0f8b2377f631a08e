package scenarios

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
)

// The digests are those of format 1. A change would orphan what running instances have stored.
func TestRedisKeysAreThoseOfFormat1(t *testing.T) {
	user := func(r *http.Request) string { return r.Header.Get("X-User") }
	cases := []struct {
		digests, method, target, body string
		header                        []string
		policy                        middleware.Policy
	}{
		{digests: "{Na2IkzZ53INh_HIklRRtEDgZ}", target: "/a"},
		{digests: "{ubjxq6xa98HHlaw_diWd96pq}", target: "https://other.example/a%2Fb/%41", header: []string{"Host", "Other.Example:8443"}},
		{digests: "{K0EsCj3GF0u4U-3WkZE_fdQf}", target: "/a?z=1&b=2&&%62=1&a+b&b=3"},
		{digests: "{_Z6FqUv5nfixpHXklHHPOmqG}", target: "/a?" + strings.Repeat("k=9&j=8&", 20) + "long=" + strings.Repeat("x", 300)},
		{digests: "{lCzS5HrZzT9Z7i4Q-Vn47XL3}", target: "/a?utm_id=1&page=2&utm_x=1;y=2", policy: middleware.Policy{IgnoreQuery: []string{"utm_*"}}},
		{digests: "{AjH1hzsS3E_t97KN6_-XQAFc}", target: "/a?x", header: []string{"X-User", "7"}, policy: middleware.Policy{Key: user, Partition: user, Compress: true}},
		{digests: "{QBVIB4Np37uylH-JuDNbZQ5z}", target: "/a", header: []string{"X-Forwarded-Proto", "https", "X-Original-Host", "b, c", "X-Forwarded-Host", "a", "X-Http-Method-Override", "GET"}},
		{digests: "{6Psj6APICnem5UnanJZTxo6l}", target: "/a", header: []string{"X-Forwarded-Host", "a", "Forwarded", "for=x;Proto=HTTPS;host=b"}, policy: middleware.Policy{IgnoreHost: true, Public: true}},
		{digests: "{SeU__mlMwzDEWMWiT5d_lXQI}", target: "/a", header: []string{"Origin", "https://a.example", "X-A", ` 1 ,"2,3",`, "X-A", "4"}, policy: middleware.Policy{Vary: []string{"X-A", "X-B"}}},
		{digests: "{EdKxY3NMLCEBlPajitO0kdCX} {EdKxY3NMLCEBlPajitO0kdCX}:9AEhikIHgRvGwUoUUzYmvabG", target: "/vary", header: []string{"Accept-Language", "en-GB, DE;q=0.5"}},
		{digests: "{O0lvPR3mcZumhvMVDJG1nc98}", target: "/a", header: []string{"X-Forwarded-Proto", "https", "X-Forwarded-Prefix", ""}},
		{digests: "{7Lyk4jU5LTb5ErwGY-6H6UQh}", method: "HEAD", target: "/a"},
		{digests: "{erGjF8KuMLvDEtFg-QcMGB9w}", method: "POST", target: "/a", body: "{}", header: []string{"Content-Type", "application/json"}, policy: middleware.Policy{Methods: []string{"POST"}}},
	}
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		for _, c := range cases {
			fleet := f.Start(t, rig.Config{Options: middleware.Options{Version: "v1"}, Policy: c.policy, Handler: func(w http.ResponseWriter, r *http.Request, run int) {
				if r.URL.Path == "/vary" {
					w.Header().Set("Vary", "Accept-Language")
				}
				rig.Numbered(w, r, run)
			}})
			pod, namespace := fleet.Pods[0], fleet.Options.Namespace+":"
			pod.Do(cmp.Or(c.method, "GET"), c.target, c.body, c.header...).Because("cold")
			keys, err := pod.Client.Keys(t.Context(), namespace+"*").Result()
			rig.Must(t, err)
			keys = slices.DeleteFunc(keys, func(key string) bool { return strings.Contains(key, "{log}") })
			slices.Sort(keys)
			rig.Equal(t, "keys of "+c.target, strings.ReplaceAll(strings.Join(keys, " "), namespace, ""), c.digests)
		}
	})
}
