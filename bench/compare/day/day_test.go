package day

import (
	"reflect"
	"testing"
	"time"
)

func usual(t *testing.T) *Trace {
	t.Helper()
	trace, err := NewTrace(Usual)
	if err != nil {
		t.Fatal(err)
	}
	return trace
}

func TestASeedFixesTheDay(t *testing.T) {
	t.Parallel()
	first := usual(t)
	if again := usual(t); !reflect.DeepEqual(first.visits, again.visits) || first.Least() != again.Least() {
		t.Error("one seed gave two days")
	}
	// The published figures are for this day, so a change to it must be meant.
	if requests, least := first.Requests(), first.Least().Total(); requests != 27089 || least != 11764 {
		t.Errorf("the usual day has changed: %d requests, which need %d rows", requests, least)
	}
}

func TestTheCheckerKnowsWrongAnswers(t *testing.T) {
	t.Parallel()
	c := newCatalogue(1, Usual.Zipf)
	page := func(of row, versions map[row]int) []byte {
		head := c.record(of, versions[of])
		var tiles []byte
		for _, r := range head.Shows {
			tiles = appendTile(tiles, c.record(r, versions[r]))
		}
		return c.render(head, tiles)
	}
	list, mine, theirs := row{shelves, 3}, row{accounts, 1}, row{accounts, 2}
	product := c.record(list, 0).Shows[5]
	h := newHistory(c)
	h.returned(product, 1, 2*time.Second)
	for name, test := range map[string]struct {
		asked row
		sent  time.Duration
		body  []byte
		want  verdict
	}{
		"old, asked for before the write returned": {list, time.Second, page(list, nil), right},
		"new":                    {list, 3 * time.Second, page(list, map[row]int{product: 1}), right},
		"an old product":         {product, 3 * time.Second, page(product, nil), outdated},
		"an old tile":            {list, 3 * time.Second, page(list, nil), outdated},
		"one's own account":      {mine, 0, page(mine, nil), right},
		"someone else's account": {mine, 0, page(theirs, nil), foreign},
		"cut short":              {mine, 0, page(mine, nil)[:4000], foreign},
	} {
		if got := h.check(test.asked, test.sent, test.body); got != test.want {
			t.Errorf("%s: verdict %d, want %d", name, got, test.want)
		}
	}
}
