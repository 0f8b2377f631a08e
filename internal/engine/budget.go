package engine

import "sync"

const (
	// Unbudgeted is the size up to which a body is part of its connection's cost.
	Unbudgeted = 64 << 10
	// defaultBudget applies where the memory tier is off.
	defaultBudget = 48 << 20
)

func budgetFor(memoryBytes int64) int64 {
	if memoryBytes <= 0 {
		return defaultBudget
	}
	return memoryBytes / 4 * 3
}

// Budget counts the bytes that callers keep alive outside the memory tier: what
// runs are recording, and what slow clients are reading. One body always fits.
// It is safe for concurrent use.
type Budget struct {
	mu          sync.Mutex
	limit, used int64
	readers     map[*Item]int
}

func charge(size int) int64 {
	if size <= Unbudgeted {
		return 0
	}
	return int64(size)
}

// Resize changes one body's size, and reports whether there is room. There always is to shrink.
func (b *Budget) Resize(from, to int) bool {
	if charge(from) == charge(to) {
		return true
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	others := b.used - charge(from)
	if to > from && !b.fits(others, to) {
		return false
	}
	b.used = others + charge(to)
	return true
}

// fits lets a body take half of what is free, so that stalled downloads leave room for smaller pages.
func (b *Budget) fits(others int64, size int) bool {
	return others == 0 || 2*charge(size) <= b.limit-others
}

// Hold counts an item until its last reader has called Release, and reports
// whether there was room. With force it counts it even if there was not.
func (b *Budget) Hold(it *Item, force bool) bool {
	size := it.BodyBytes()
	if charge(size) == 0 {
		return true
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.readers[it] == 0 {
		if !force && !b.fits(b.used, size) {
			return false
		}
		b.used += charge(size)
	}
	if b.readers == nil {
		b.readers = map[*Item]int{}
	}
	b.readers[it]++
	return true
}

// Release ends one Hold that succeeded.
func (b *Budget) Release(it *Item) {
	size := charge(it.BodyBytes())
	if size == 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.readers[it]--
	if b.readers[it] == 0 {
		delete(b.readers, it)
		b.used -= size
	}
}

// Used returns the bytes that are counted now.
func (b *Budget) Used() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.used
}
