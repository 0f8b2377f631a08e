package values_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/corral/corral/middleware"
	"github.com/corral/corral/values"
)

func Example() {
	cache, err := middleware.New(nil, middleware.Options{}) // pass a Redis client to share it
	if err != nil {
		log.Fatal(err)
	}
	database := map[string]int{"kettle": 30}
	prices, err := values.New(cache, "price", values.Policy{TTL: time.Hour},
		func(_ context.Context, name string) (int, error) { return database[name], nil })
	if err != nil {
		log.Fatal(err)
	}
	defer cache.Close()

	page := cache.Handler(middleware.Policy{TTL: time.Hour})(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		price, _ := prices.Get(r.Context(), "kettle") // ties the page to the price
		fmt.Fprint(w, "A kettle costs ", price)
	}))
	show := func() {
		w := httptest.NewRecorder()
		page.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
		fmt.Println(w.Body)
	}

	show()
	database["kettle"] = 25
	show()
	if err := prices.Purge(context.Background(), "kettle"); err != nil {
		log.Print(err)
	}
	show()
	// Output:
	// A kettle costs 30
	// A kettle costs 30
	// A kettle costs 25
}
