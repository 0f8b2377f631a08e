//go:build unix

package examples_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/corral/corral/middleware"
)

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

// findings lists a shop's mismatches, and counts its comparisons.
func (s *server) findings(t *testing.T) (found []string, verified uint64) {
	var stats struct {
		Routes []struct {
			Name     string
			Verified uint64
			Findings []middleware.Mismatch
		}
	}
	must(t, json.Unmarshal([]byte(s.curl(t, "curl $URL/admin/stats -u ann:demo").body), &stats))
	for _, route := range stats.Routes {
		verified += route.Verified
		for _, m := range route.Findings {
			found = append(found, fmt.Sprint(route.Name, ": ", m.Kind, " at ", m.Where, " ", m.Headers))
		}
	}
	return found, verified
}

func TestShopNamesItsMistakesAndIsOtherwiseQuiet(t *testing.T) {
	right, forgetful, leaky := start(t, "shop", ""), start(t, "shop", "", "-forget-purge"), start(t, "shop", "", "-public-cart")
	dice, began := rand.New(rand.NewPCG(1, 1)), time.Now()
	pick := func(choices ...string) string { return choices[dice.IntN(len(choices))] }
	for named := false; !named; {
		lines := []string{fmt.Sprint("curl $URL/products/1 -u ann:demo -X PUT -d cents=", dice.IntN(5000))}
		for range 50 {
			lines = append(lines, fmt.Sprintf("curl $URL%s -u %s:demo -H 'User-Agent: %s'",
				pick("/products", "/products/1", "/products/2", "/products/3", "/cart"), pick("ann", "bob"), pick("firefox", "safari")))
		}
		for _, shop := range []*server{right, forgetful, leaky} {
			for _, line := range lines {
				shop.curl(t, line)
			}
		}
		forgot, _ := forgetful.findings(t)
		leaks, _ := leaky.findings(t)
		named = slices.Contains(forgot, "values/product: outdated at value.Cents []") &&
			slices.Contains(leaks, "GET /cart: depends-on-client at body, line 1, byte 1 [Authorization]")
		if time.Since(began) > time.Minute {
			t.Fatalf("the mistakes were not named; found %q and %q", forgot, leaks)
		}
	}
	if found, verified := right.findings(t); len(found) > 0 || verified == 0 {
		t.Errorf("the right shop has found %q in %d comparisons", found, verified)
	}
	t.Log("named after", time.Since(began))
}
