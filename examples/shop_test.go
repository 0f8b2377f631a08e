//go:build unix

package examples_test

import "testing"

func TestShopsPagesFollowAWriteOnAnotherInstance(t *testing.T) {
	_, url := startRedis(t)
	writer, reader := start(t, "shop", url), start(t, "shop", url)
	pages := []string{"/products", "/products/1", "/cart -u ann:demo"}
	for _, page := range pages {
		contains(t, page, reader.curl(t, "curl $URL"+page).body, "kettle   30.00")
	}
	writer.curl(t, "curl $URL/products/1 -u ann:demo -X PUT -d cents=1999")
	for _, page := range pages {
		contains(t, page, reader.curl(t, "curl $URL"+page).body, "kettle   19.99")
	}
}
