package middleware_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/corral/corral/middleware"
)

// Instances on the same Redis share responses, locks and purges.
func Example() {
	rdb := redis.NewClient(&redis.Options{Addr: "localhost:6379"})
	cache, err := middleware.New(rdb, middleware.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer cache.Close()
	cached := cache.Handler(middleware.Policy{TTL: time.Minute, StaleWhileRevalidate: time.Minute, Jitter: 10 * time.Second})

	mux := http.NewServeMux()
	mux.Handle("GET /products/{id}", cached(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "product", r.PathValue("id"))
	})))
	log.Print(http.ListenAndServe("localhost:8080", mux))
}

// Concurrent requests for one URL cause one run of the handler.
func ExampleCache_Handler() {
	cache, err := middleware.New(nil, middleware.Options{}) // nil: this process only
	if err != nil {
		log.Fatal(err)
	}
	defer cache.Close()

	var runs atomic.Int32
	handler := cache.Handler(middleware.Policy{TTL: time.Minute})(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		runs.Add(1)
		io.WriteString(w, "the report")
	}))

	var clients sync.WaitGroup
	for range 100 {
		clients.Go(func() { handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest("GET", "/report", nil)) })
	}
	clients.Wait()
	fmt.Println("handler runs:", runs.Load())
	// Output: handler runs: 1
}

// A read tags its response, and a write purges the tag once it has committed.
func ExampleCache_Purge() {
	cache, err := middleware.New(nil, middleware.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer cache.Close()

	price := 10
	handler := cache.Handler(middleware.Policy{TTL: time.Hour})(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		middleware.Tag(w, "product:1")
		fmt.Fprint(w, price)
	}))
	get := func() {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest("GET", "/products/1", nil))
		fmt.Println(w.Body)
	}

	get()
	price = 12
	get()
	if err := cache.Purge(context.Background(), "product:1"); err != nil {
		log.Print("other instances may serve the old price for now: ", err)
	}
	get()
	// Output:
	// 10
	// 10
	// 12
}

// Partition keeps an entry for each user. Authentication goes around the cache,
// so that it runs for hits too.
func ExamplePolicy_partition() {
	cache, err := middleware.New(nil, middleware.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer cache.Close()

	type userKey struct{}
	user := func(r *http.Request) string {
		name, _ := r.Context().Value(userKey{}).(string)
		return name
	}
	cached := cache.Handler(middleware.Policy{TTL: time.Minute, Partition: user})
	inbox := cached(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "inbox of ", user(r))
	}))
	authenticated := func(w http.ResponseWriter, r *http.Request) {
		users := map[string]string{"Bearer token1": "user1", "Bearer token2": "user2"}
		name, ok := users[r.Header.Get("Authorization")]
		if !ok {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		inbox.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), userKey{}, name)))
	}

	for _, token := range []string{"token1", "token2", "token1"} {
		w, r := httptest.NewRecorder(), httptest.NewRequest("GET", "/inbox", nil)
		r.Header.Set("Authorization", "Bearer "+token)
		authenticated(w, r)
		fmt.Printf("%s (%s)\n", w.Body, w.Header().Get("Cache-Status"))
	}
	// Output:
	// inbox of user1 (corral; fwd=uri-miss; stored; detail=cold)
	// inbox of user2 (corral; fwd=uri-miss; stored; detail=cold)
	// inbox of user1 (corral; hit; detail=memory)
}

// Observe is told how each request was answered, and why.
func ExampleOptions_observe() {
	cache, err := middleware.New(nil, middleware.Options{
		Observe: func(_ context.Context, e middleware.Event) {
			if e.Kind == middleware.RequestEvent {
				fmt.Println(e.Route, e.Outcome, e.Reason)
			}
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer cache.Close()

	handler := cache.Handler(middleware.Policy{Name: "home", TTL: time.Minute})(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		io.WriteString(w, "hello")
	}))
	for range 2 {
		handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest("GET", "/", nil))
	}
	// Output:
	// home miss cold
	// home hit memory
}
