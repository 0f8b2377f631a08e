package values

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"

	"github.com/corral/corral/internal/engine"
	"github.com/corral/corral/internal/purge"
	"github.com/corral/corral/internal/serve"
	"github.com/corral/corral/internal/verify"
	"github.com/corral/corral/internal/watch"
)

// verify hands a trial of some fresh copies to the background, or else runs it. trial may be nil.
func (f *fetch[K, V]) verify(trial *engine.Renewal) {
	if trial == nil {
		return
	}
	copies := map[int]*engine.Item{}
	for _, m := range trial.Members {
		copies[m.Index] = m.Result.Item
	}
	if values := f.detach(trial.Members); values != nil {
		trial.Detach(f.fitFor(values))
		go f.verifyInBackground(trial, values, copies)
		return
	}
	defer trial.Close()
	// The caller has its copies, so its own run is not to follow what this load reads.
	for _, t := range f.try(trial, copies, func(l *load[K, V]) { l.runWithin(watch.Unwatched(f.ctx)) }) {
		f.verifier.Conclude(t)
	}
}

// verifyInBackground loads once, and what differs again, to see whether that holds still.
func (f *fetch[K, V]) verifyInBackground(trial *engine.Renewal, values *watch.Detached, copies map[int]*engine.Item) {
	defer trial.Close()
	defer f.cache.Engine.Recover()
	run := func(l *load[K, V]) { l.runDetached(values) }
	trials, doubted := f.try(trial, copies, run), &engine.Renewal{}
	for _, m := range trial.Members {
		if t := trials[m.Index]; t != nil && f.verifier.WantsAgain(t) {
			doubted.Members = append(doubted.Members, m)
		}
	}
	for i, again := range f.try(doubted, copies, run) {
		trials[i].Again = &again.Difference
	}
	for _, t := range trials {
		f.verifier.Conclude(t)
	}
}

// try loads a trial's keys, and returns by their index the comparisons of those that have not failed.
func (f *fetch[K, V]) try(trial *engine.Renewal, copies map[int]*engine.Item, run func(*load[K, V])) map[int]*serve.Trial {
	claimed := trial.Acquire()
	if len(claimed) == 0 {
		return nil
	}
	l := f.newLoad(claimed)
	run(l)
	f.tally.CountRun(l.outcomes[0].Fill)
	trials := map[int]*serve.Trial{}
	for _, m := range claimed {
		if old, result := copies[m.Index], m.Fill.Result(); result != nil {
			trials[m.Index] = &serve.Trial{Copy: old, Difference: f.compare(old, result), Drop: []purge.Subject{purge.Tag(f.tags[m.Index])}}
		}
	}
	return trials
}

// compare goes by the values, since equal ones can have different bytes. It
// decodes them anew, because their callers may be using the payloads.
func (g *Group[K, V]) compare(old, result *engine.Item) verify.Difference {
	was, now := old.Bodies[0], result.Bodies[0]
	var a, b V
	switch {
	case hasValue(old) != hasValue(result):
		return verify.Between(fmt.Sprintf("found: %v, now %v", hasValue(old), hasValue(result)), was, now)
	case bytes.Equal(was, now):
		return verify.Difference{}
	}
	_, _ = g.codec.Decode(was, &a) // both have been decoded before
	_, _ = g.codec.Decode(now, &b)
	if reflect.DeepEqual(a, b) {
		return verify.Difference{}
	}
	return verify.Between("value"+firstField(reflect.ValueOf(a), reflect.ValueOf(b)), canonical(a, was), canonical(b, now))
}

// canonical is the same in whatever order a value's maps were encoded. JSON sorts
// them, and a count of each byte stands in for what JSON leaves out or refuses.
func canonical[V any](v V, data []byte) []byte {
	var counts [256]byte
	for _, b := range data {
		counts[b]++
	}
	text, _ := json.Marshal(v)
	return append(text, counts[:]...)
}

// firstField returns the path to the first field in which two unequal values differ, as far as that leads through structs.
func firstField(a, b reflect.Value) string {
	if a, b = reflect.Indirect(a), reflect.Indirect(b); a.Kind() != reflect.Struct || b.Kind() != reflect.Struct || a.Type() != b.Type() {
		return ""
	}
	for i := range a.NumField() {
		if field := a.Type().Field(i); field.IsExported() && !reflect.DeepEqual(a.Field(i).Interface(), b.Field(i).Interface()) {
			return "." + field.Name + firstField(a.Field(i), b.Field(i))
		}
	}
	return ""
}
