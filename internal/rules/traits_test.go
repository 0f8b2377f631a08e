package rules

import "testing"

func TestUsualHeadersKeepTheirSlotsAndTheirMeanings(t *testing.T) {
	h := NewHeaders([]string{"X-Request-Id"}, nil)
	for _, name := range usualHeaders {
		if other := h.slot(name).name; other != name {
			t.Errorf("%s has lost its slot to %s", name, other)
		}
	}
	for name, want := range map[string]Traits{"X-Request-Id": Credentials, "Sec-Fetch-Mode": 0, "Usxr-Agent": hasUnknown, "cookie": Credentials} {
		if got := h.traitsOf(name); got != want {
			t.Errorf("%s has the traits %b, not %b", name, got, want)
		}
	}
}
