package rules

import (
	"net"
	"net/http"
	"slices"
	"strings"
)

// tellingHeaders are the harmless headers by which a handler could still tell clients apart.
var tellingHeaders = Patterns{
	"Accept-Language", "User-Agent", "Sec-Ch-Ua*", "Save-Data", "Dnt", "Sec-Gpc", "Referer",
	"X-Forwarded-For", "X-Real-Ip", "Cf-Connecting-Ip", "True-Client-Ip",
}

// askingHeaders say what a client already has, and nothing about who it is.
var askingHeaders = Patterns{"If-*", "Range", "Cache-Control", "Pragma"}

// Telling is one thing by which a handler could tell a request from another.
type Telling struct {
	// Name is a header's, or else in parentheses. Part is a cookie's name.
	Name, Part, Value string
}

// Tellings returns all that tells of r's client, in a fixed order. That leaves out
// what is new in each request, such as its ID.
func Tellings(r *http.Request) []Telling {
	address, _, _ := net.SplitHostPort(r.RemoteAddr)
	all := []Telling{{Name: "(address)", Value: address}, {Name: "(query)", Value: r.URL.RawQuery}, {Name: "Host", Value: strings.ToLower(r.Host)}}
	for name, lines := range r.Header {
		if name != "Cookie" && (tellingHeaders.Match(name) || !askingHeaders.Match(name) && !Patterns(harmlessHeaders).Match(name)) {
			all = append(all, Telling{Name: name, Value: strings.Join(lines, ", ")})
		}
	}
	for _, cookie := range r.Cookies() {
		all = append(all, Telling{"Cookie", cookie.Name, cookie.Value})
	}
	slices.SortFunc(all, func(a, b Telling) int { return strings.Compare(a.Name+";"+a.Part, b.Name+";"+b.Part) })
	return all
}
