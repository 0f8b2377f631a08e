package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
)

var client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 1000}}

// get fails unless the server answers with the page.
func get(server *httptest.Server, path string) error {
	request, err := http.NewRequest(http.MethodGet, server.URL+path, nil)
	if err != nil {
		return err
	}
	// Host and port are in the key, so send one name to all, as a load balancer does.
	request.Host = "shop.example"
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && string(body) != page {
		return fmt.Errorf("GET %s: %s: %s", path, response.Status, body)
	}
	return err
}
