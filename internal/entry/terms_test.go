package entry

import "testing"

func TestTermsComeBackAndAreNoField(t *testing.T) {
	e := golden["v1-response"]
	e.Terms = Terms{Asked: []string{"", "a.key(1)"}, Accept: 1<<63 + 1, Control: []string{"max-age=5"}, Client: []string{"x1", ""}, Targeted: true, Unsettled: true}
	var got Entry
	if err := got.Decode(key, e.Encode(key)); err != nil || text(got) != text(e) {
		t.Errorf("%v:\n got %s\nwant %s", err, text(got), text(e))
	}
}
