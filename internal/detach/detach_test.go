package detach

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

type key int

func TestContextIsRefusedIfAnyLayerHoldsAWriter(t *testing.T) {
	type session struct {
		next    *session
		writers map[string][]http.ResponseWriter
	}
	for name, c := range map[string]struct {
		value any
		safe  bool
	}{
		"nil": {nil, true}, "text": {"a", true}, "the server": {&http.Server{}, true}, "a request": {&http.Request{}, true},
		"a writer": {httptest.NewRecorder(), false}, "a holder": {&session{next: &session{}, writers: nil}, false},
	} {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(context.WithValue(t.Context(), key(1), c.value)), time.Hour)
		ctx, cancelAgain := context.WithCancel(context.WithValue(ctx, key(2), "top"))
		detached, safe := Context(ctx)
		cancel()
		cancelAgain()
		if safe != c.safe || safe && (detached.Err() != nil || detached.Value(key(2)) != "top") {
			t.Errorf("%s: safe is %v", name, safe)
		}
	}
}

func TestSiteTellsSetUpFromARequest(t *testing.T) {
	setUp, during := Here(), Site{}
	http.HandlerFunc(func(http.ResponseWriter, *http.Request) { during = Here() }).ServeHTTP(nil, nil)
	if !setUp.AtSetUp() || during.AtSetUp() {
		t.Errorf("at set-up: %v, in a request: %v", setUp.AtSetUp(), during.AtSetUp())
	}
}

func TestRefreshAddsToItsOwnLogAttributes(t *testing.T) {
	attributes := &[]slog.Attr{slog.Int("a", 1)}
	detached, _ := Context(context.WithValue(t.Context(), key(1), attributes))
	own := detached.Value(key(1)).(*[]slog.Attr)
	(*own)[0], *own = slog.Int("b", 2), append(*own, slog.Int("c", 3))
	if len(*attributes) != 1 || (*attributes)[0].Key != "a" || len(*own) != 2 {
		t.Errorf("the request has %v, and its refresh %v", *attributes, *own)
	}
}
