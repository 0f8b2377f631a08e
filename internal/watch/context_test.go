package watch

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"testing"
	"time"
)

type (
	numberKey int
	emptyKey  struct{}
	namedKey  struct{ name string }
	// hiding is a context of a type whose keys cannot be listed.
	hiding struct{ context.Context }
)

const here = "github.com/corral/corral/internal/watch."

func TestNames(t *testing.T) {
	for want, key := range map[string]any{
		"user": "user", "int(7)": 7, here + "numberKey(-1)": numberKey(-1), here + "emptyKey": emptyKey{},
		here + "namedKey(a)": &namedKey{"a"}, "int": new(7), "net/http.contextKey(http-server)": http.ServerContextKey,
	} {
		if got := Name(key); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestRunNotesOnlyWhatMayBePersonal(t *testing.T) {
	ctx := context.WithValue(context.WithValue(t.Context(), numberKey(1), "ann"), numberKey(2), slog.Default())
	run := NewKeys(NewShared([]any{numberKey(3)})).Watch(context.WithValue(ctx, numberKey(3), "pool"), nil, "")
	child, cancel := context.WithTimeout(run, time.Hour)
	defer cancel()
	for _, key := range []any{numberKey(1), numberKey(2), numberKey(3), emptyKey{}, http.ServerContextKey} {
		child.Value(key)
	}
	want := fmt.Sprint([]string{here + "numberKey(1)"}, []string{here + "emptyKey", here + "numberKey(1)"})
	if got := fmt.Sprint(run.Personal(), run.Asked(nil)); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestFindNeedsNoRunUnlessTheContextHidesItsKeys(t *testing.T) {
	asked, member := []string{Name(emptyKey{})}, context.WithValue(t.Context(), emptyKey{}, "ann")
	for want, ctx := range map[Presence]context.Context{Absent: t.Context(), Present: member, Unknown: hiding{t.Context()}} {
		if got := NewKeys(NewShared(nil)).Find(ctx, asked); got != want {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}

func TestDetachCarriesPlainDataOnly(t *testing.T) {
	type user struct {
		name  string
		since time.Time
	}
	for _, c := range []struct {
		value   any
		carried bool
	}{{"ann", true}, {user{"ann", time.Now()}, true}, {slog.Default(), true}, {&user{}, false}, {[1]*user{}, false}} {
		ctx, cancel := context.WithCancel(context.WithValue(t.Context(), emptyKey{}, c.value))
		d := NewKeys(NewShared(nil)).Detach(ctx, false)
		cancel()
		got := []bool{d.Withholds([]string{Name(emptyKey{})}) == "", d.Value(emptyKey{}) == c.value, d.Missed() == ""}
		if fmt.Sprint(got) != fmt.Sprint([]bool{c.carried, c.carried, c.carried}) || d.Err() != nil {
			t.Errorf("%T: got %v, want %v", c.value, got, c.carried)
		}
	}
}

func TestRefreshAddsToItsOwnLogAttributes(t *testing.T) {
	attributes := &[]slog.Attr{slog.Int("a", 1)}
	detached := NewKeys(NewShared([]any{emptyKey{}})).Detach(context.WithValue(t.Context(), emptyKey{}, attributes), false)
	own := detached.Value(emptyKey{}).(*[]slog.Attr)
	(*own)[0], *own = slog.Int("b", 2), append(*own, slog.Int("c", 3))
	if len(*attributes) != 1 || (*attributes)[0].Key != "a" || len(*own) != 2 {
		t.Errorf("the request has %v, and its refresh %v", *attributes, *own)
	}
}

func TestSiteTellsSetUpFromARequest(t *testing.T) {
	setUp, during := Here(), Site{}
	http.HandlerFunc(func(http.ResponseWriter, *http.Request) { during = Here() }).ServeHTTP(nil, nil)
	if !setUp.AtSetUp() || during.AtSetUp() {
		t.Errorf("at set-up: %v, in a request: %v", setUp.AtSetUp(), during.AtSetUp())
	}
}

// span keeps the context that it began in, as sentry's does.
type span struct{ began context.Context }

func (s *span) Context() context.Context { return s.began }

func TestSharedValueThatKeepsAContextExposesItsValues(t *testing.T) {
	outside := context.WithValue(t.Context(), numberKey(1), "ann")
	ctx := context.WithValue(context.WithValue(outside, emptyKey{}, &span{outside}), numberKey(2), "inside")
	run := NewKeys(NewShared([]any{emptyKey{}})).Watch(ctx, nil, "")
	run.Value(emptyKey{})
	if got := run.Personal(); len(got) != 1 || got[0] != here+"numberKey(1)" {
		t.Errorf("got %v", got)
	}
}
