package day

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

const accountPath = "/account"

var (
	chromium = "text/html,application/xhtml+xml,application/xml;q=0.9,image/avif,image/webp,image/apng,*/*;q=0.8,application/signed-exchange;v=b3;q=0.7"
	others   = "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"
	brands   = `"Chromium";v="150", "Google Chrome";v="150", "Not A Brand";v="24"`

	browsers = []http.Header{
		{
			"User-Agent": {"Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/150.0.0.0 Safari/537.36"},
			"Accept":     {chromium}, "Sec-Ch-Ua": {brands}, "Sec-Ch-Ua-Mobile": {"?0"}, "Sec-Ch-Ua-Platform": {`"Windows"`},
		},
		{
			"User-Agent": {"Mozilla/5.0 (Linux; Android 10; K) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/150.0.0.0 Mobile Safari/537.36"},
			"Accept":     {chromium}, "Sec-Ch-Ua": {brands}, "Sec-Ch-Ua-Mobile": {"?1"}, "Sec-Ch-Ua-Platform": {`"Android"`},
		},
		{
			"User-Agent": {"Mozilla/5.0 (iPhone; CPU iPhone OS 18_6 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) Version/26.0 Mobile/15E148 Safari/604.1"},
			"Accept":     {others},
		},
		{"User-Agent": {"Mozilla/5.0 (X11; Linux x86_64; rv:148.0) Gecko/20100101 Firefox/148.0"}, "Accept": {others}, "Dnt": {"1"}},
	}
	homes = []struct{ country, languages string }{
		{"GB", "en-GB,en;q=0.9"}, {"US", "en-US,en;q=0.5"}, {"DE", "de-DE,de;q=0.9,en;q=0.8"}, {"NL", "nl-NL,nl;q=0.9,en-US;q=0.8"}, {"IE", "en-IE,en;q=0.9"},
	}
)

// request is the visit as it reaches a shop behind Cloudflare and an AWS load balancer.
func (v visit) request(address string) *http.Request {
	random := rand.New(rand.NewPCG(uint64(v.at), uint64(v.visitor)))
	home, ip := homes[v.visitor%len(homes)], fmt.Sprint("203.0.113.", v.visitor%250)
	cookies := fmt.Sprintf("_ga=GA1.1.%d.1798000000; _ga_K7Q2M9=GS2.1.s%d; _fbp=fb.1.1798000000.%[1]d; consent=all", v.visitor, random.Uint32())
	if v.visitor < accountCount {
		cookies += "; session=" + session(v.visitor)
	}
	r := &http.Request{
		Method: http.MethodGet, Host: "shop.example", URL: &url.URL{Scheme: "http", Host: address, Path: "/" + v.row.String()},
		Header: http.Header{
			"Accept-Encoding": {"gzip, br"}, "Accept-Language": {home.languages}, "Cookie": {cookies}, "Priority": {"u=0, i"},
			"Referer": {fmt.Sprint("https://shop.example/lists/", random.IntN(listCount))}, "Upgrade-Insecure-Requests": {"1"},
			"Sec-Fetch-Dest": {"document"}, "Sec-Fetch-Mode": {"navigate"}, "Sec-Fetch-Site": {"same-origin"}, "Sec-Fetch-User": {"?1"},
			"Cdn-Loop": {"cloudflare; loops=1"}, "Cf-Connecting-Ip": {ip}, "Cf-Ipcountry": {home.country},
			"Cf-Ray": {fmt.Sprintf("%016x-AMS", random.Uint64())}, "Cf-Visitor": {`{"scheme":"https"}`},
			"X-Amzn-Trace-Id": {fmt.Sprintf("Root=1-6b2c41f0-%08x%016x", random.Uint32(), random.Uint64())},
			"X-Forwarded-For": {ip + ", 198.51.100.7"}, "X-Forwarded-Port": {"443"}, "X-Forwarded-Proto": {"https"},
		},
	}
	maps.Copy(r.Header, browsers[v.visitor%len(browsers)])
	if v.row.Table == accounts {
		r.URL.Path = accountPath
	}
	if v.write {
		r.Method = http.MethodPost
		r.Header.Set("Origin", "https://shop.example")
	}
	if v.campaign {
		r.URL.RawQuery = fmt.Sprintf("utm_source=mail&utm_medium=email&utm_campaign=winter-%d&gclid=%016x", random.IntN(8), random.Uint64())
		r.Header.Set("Sec-Fetch-Site", "cross-site")
		r.Header.Del("Referer")
	}
	return r
}

// session stands in for a signed cookie, which costs the database nothing.
func session(account int) string {
	id := strconv.Itoa(account)
	return fmt.Sprintf("%s.%x", id, sha256.Sum224([]byte(id)))
}

// rowOf returns the row that a request is about, if there is one.
func rowOf(r *http.Request) (row, bool) {
	if r.URL.Path == accountPath {
		cookie, err := r.Cookie("session")
		if err != nil {
			return row{}, false
		}
		name, _, _ := strings.Cut(cookie.Value, ".")
		id, err := strconv.Atoi(name)
		return row{accounts, id}, err == nil && cookie.Value == session(id)
	}
	kind, name, _ := strings.Cut(r.URL.Path[1:], "/")
	id, err := strconv.Atoi(name)
	if kind == tableNames[shelves] {
		return row{shelves, id}, err == nil
	}
	return row{products, id}, err == nil
}
