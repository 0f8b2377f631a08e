package purge

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/corral/corral/internal/clock"
)

// The record's text and the subjects' hashes are a stored format.
func TestVersionOneRecord(t *testing.T) {
	const stored = "7 12 1798891200000000 origin 1z \x00\x00\x00\x00\x00\x00\x00\x00\xf9\xa1\xba`N\x19\xfez@k5C\x8f\x80\x85\x91"
	subjects := []Subject{Everything, Soft(Tag("items")), Path("/items/1")}
	r, ok := parseRecord(stored)
	if !ok || r.epoch != 7 || r.follows() != 9 || r.time.Seconds() != 1798891200 || r.origin != "origin" || r.ticket != "1z" || !slices.Equal(r.subjects, subjects) {
		t.Errorf("got %+v, %v", r, ok)
	}
	if got := "7 12 1798891200000000 " + string(recordBody("origin", "1z", subjects)); got != stored {
		t.Errorf("got %q", got)
	}
}

// TestIndexAgreesWithAFullHistory feeds a small index late and repeated records,
// and compares its findings with a list that forgets nothing.
func TestIndexAgreesWithAFullHistory(t *testing.T) {
	random := rand.New(rand.NewPCG(2027, 1))
	subject := func() Subject { return Subject(1+random.IntN(40)) << 1 * (buckets / 8) } // several to a bucket
	x := &Index{size: 16, sweep: func() {}}
	x.skipTo(1, 0, 0)
	var log []record
	var generations []uint64 // after each record
	vouched := 0
	for seq := uint64(1); seq <= 3000; seq += 2 {
		first := record{epoch: 1, seq: seq, subjects: []Subject{subject()}}
		second := record{epoch: 1, seq: seq + 1, subjects: []Subject{subject()}}
		log = append(log, first, second)
		if random.IntN(4) == 0 {
			if _, gap := x.apply(second, 0); !gap {
				t.Fatal("a gap went unnoticed")
			}
		}
		x.apply(first, 0)
		x.apply(second, 0)
		generation := x.Generation()
		if x.apply(second, 0); x.Generation() != generation || x.Stamp().Seq != seq+1 {
			t.Fatal("a repeated record changed the index")
		}
		generations = append(generations, 0, generation)

		from, s := max(2, len(log)-2*random.IntN(30)), subject()
		purged := slices.ContainsFunc(log[from:], func(r record) bool { return r.subjects[0] == s })
		for _, f := range []Finding{x.Admit(1, uint64(from), []Subject{s}), x.Since(generations[from-1], []Subject{s})} {
			if f.Unvouched && len(log)-from < 16 || !f.Unvouched && f.Purged != purged {
				t.Fatalf("at %d, from %d: %+v, want purged %v", seq, from, f, purged)
			}
			if !f.Void() {
				vouched++
			}
		}
		if marks := len(x.recent.marks) + len(x.older.marks); marks > 32 {
			t.Fatalf("%d marks", marks)
		}
	}
	if vouched < 500 {
		t.Errorf("only %d entries were vouched for", vouched)
	}
}

func TestSoftPurgesGapsAndEpochs(t *testing.T) {
	x, entry := &Index{size: 100}, []Subject{Everything, Tag("a")}
	x.skipTo(1, 0, 0)
	start := x.Generation()
	x.apply(record{epoch: 1, seq: 1, subjects: []Subject{Soft(Tag("a"))}}, 42)
	if f := x.Since(start, entry); f.Void() || f.StaleAt != 42 || x.Admit(1, 1, entry).StaleAt != clock.Never {
		t.Errorf("after a soft purge: %+v", f)
	}
	start = x.Generation()
	if x.skipTo(1, 5, 0); !x.Since(start, entry).Void() || !x.Admit(1, 4, entry).Void() || x.Admit(1, 5, entry).Void() {
		t.Error("a gap must void what came before it, and only that")
	}
	start = x.Generation()
	if x.skipTo(2, 0, 0); !x.Since(start, entry).Void() || !x.Admit(1, 5, entry).Void() || x.Admit(2, 0, entry).Void() {
		t.Error("a new epoch must void the old one's entries, and only those")
	}
	if x.applyLocal(entry[1:], 0); !x.Admit(2, 0, entry).Purged {
		t.Error("a purge that has not reached the log must void entries from Redis")
	}
}

func TestALossIsToldApartFromPurges(t *testing.T) {
	x := &Index{size: 100}
	before, after, untouched := []Subject{Everything, Tag("a")}, []Subject{Everything, Tag("b")}, []Subject{Everything, Tag("c")}
	x.skipTo(1, 0, 0)
	start := x.Generation()
	x.apply(record{epoch: 1, seq: 1, subjects: before[1:]}, 10)
	x.skipTo(2, 0, 20)
	between := x.Generation()
	x.apply(record{epoch: 2, seq: 1, subjects: after[1:]}, 30)
	x.skipTo(2, 5, 40)
	for _, subjects := range [][]Subject{before, after} {
		if f := x.Since(start, subjects); !f.Purged || f.Lost {
			t.Errorf("a purged entry: %+v", f)
		}
	}
	f := x.Since(start, untouched)
	if !f.Lost || f.Purged || f.Unvouched || !f.Void() || f.Contact != 20 || x.Since(between, untouched).Contact != 40 {
		t.Errorf("an entry that no known purge names: %+v", f)
	}
	if x.Since(f.Generation, untouched).Void() || x.Admit(2, 5, before).Void() {
		t.Error("the past counts against what came after it")
	}
	x.apply(record{epoch: 2, seq: 6, subjects: []Subject{Soft(Tag("b"))}}, 50)
	if a, b, c := x.LastPurge(before), x.LastPurge(after), x.LastPurge(untouched); a != 10 || b != 50 || c != clock.LongAgo {
		t.Errorf("last purges at %d, %d and %d", a, b, c)
	}
}

func TestOldRecordsCountAgainstRedisEntriesOnly(t *testing.T) {
	x, a, b := &Index{size: 100}, []Subject{Tag("a")}, []Subject{Tag("b")}
	x.skipTo(1, 4, 0)
	x.apply(record{epoch: 1, seq: 5, subjects: []Subject{Tag("x"), Tag("y")}}, 0)
	inMemory := x.Generation()
	if x.Admit(1, 3, a).Void() || !x.Admit(1, 2, b).Unvouched {
		t.Error("the index must vouch from the start of the first record that it has")
	}
	if x.applyOld(record{epoch: 1, seq: 1, subjects: b}, 0); !x.Admit(1, 1, b).Unvouched {
		t.Error("a record beyond a gap was taken")
	}
	x.applyOld(record{epoch: 1, seq: 3, subjects: a}, 7)
	x.applyOld(record{epoch: 1, seq: 2, subjects: a}, 6)
	if !x.Admit(1, 2, a).Purged || x.Admit(1, 3, a).Void() || x.Admit(1, 1, b).Void() || x.LastPurge(a) != 7 {
		t.Error("old records must void the entries that they name, if those are older still")
	}
	if x.Since(inMemory, a).Void() {
		t.Error("an old record voided an entry that was made after it")
	}
}

func TestFormerEpochIsNotVouchedForOnceItsMarksAreGone(t *testing.T) {
	x, entry := &Index{size: 4, sweep: func() {}}, []Subject{Tag("a")}
	x.skipTo(1, 2, 0)
	x.applyOld(record{epoch: 1, seq: 2, subjects: entry}, 0)
	x.skipTo(2, 0, 20)
	if before, after := x.Admit(1, 1, entry), x.Admit(1, 2, entry); !before.Purged || before.Lost || !after.Lost || after.Contact != 20 {
		t.Errorf("entries from before and after the purge: %+v, %+v", before, after)
	}
	for seq := range uint64(3) {
		x.apply(record{epoch: 2, seq: seq + 1, subjects: []Subject{Tag("other")}}, 30)
	}
	if f := x.Admit(1, 1, entry); f.Lost || !f.Void() {
		t.Errorf("the purged entry: %+v", f)
	}
}

func TestLastPurgeAllowsForMarksThatWereDropped(t *testing.T) {
	x, entry := &Index{size: 2, sweep: func() {}}, []Subject{Tag("a")}
	x.skipTo(1, 0, 0)
	x.apply(record{epoch: 1, seq: 1, subjects: entry}, 10)
	x.apply(record{epoch: 1, seq: 3, subjects: []Subject{Tag("b"), Tag("c")}}, 20)
	if last := x.LastPurge(entry); last != 10 {
		t.Errorf("the last purge was at %d", last)
	}
}
