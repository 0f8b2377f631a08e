package engine

import "sync"

// waits knows which flights the callers within each run wait for, so that none
// begins a wait which could end only after its own run. It is safe for concurrent use.
type waits struct {
	mu    sync.Mutex
	byRun map[*lineage]map[*flight]int
}

// begin notes that the runs around a caller wait for f, unless f waits for one of them.
// If it reports true, the caller must call end.
func (w *waits) begin(parent *Fill, f *flight) bool {
	if parent == nil {
		return true
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.leadsTo(f, parent, map[*lineage]bool{}) {
		return false
	}
	if w.byRun == nil {
		w.byRun = map[*lineage]map[*flight]int{}
	}
	for ; parent != nil; parent = parent.parent {
		if w.byRun[parent.lineage] == nil {
			w.byRun[parent.lineage] = map[*flight]int{}
		}
		w.byRun[parent.lineage][f]++
	}
	return true
}

func (w *waits) end(parent *Fill, f *flight) {
	if parent == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for ; parent != nil; parent = parent.parent {
		awaited := w.byRun[parent.lineage]
		if awaited[f]--; awaited[f] == 0 {
			delete(awaited, f)
		}
		if len(awaited) == 0 {
			delete(w.byRun, parent.lineage)
		}
	}
}

func (w *waits) leadsTo(f *flight, parent *Fill, seen map[*lineage]bool) bool {
	run := f.run.Load()
	if run == nil || seen[run] {
		return false
	}
	seen[run] = true
	for next := range w.byRun[run] {
		if w.leadsTo(next, parent, seen) {
			return true
		}
	}
	return parent.any(func(around *Fill) bool { return around.lineage == run })
}
