package day

import (
	"context"
	"slices"
	"sync"
	"time"
)

// Without a cache this database carries the usual traffic, and not the flash crowd.
const (
	poolSize  = 4
	queryTime = 2 * time.Millisecond
	rowTime   = 250 * time.Microsecond
)

// database is a model: a query waits for a connection, sees the rows as they are
// then, and returns after its cost. It keeps its own timetable, so that a late timer costs it no capacity.
type database struct {
	catalogue *catalogue

	mu      sync.Mutex
	opened  time.Time
	freeAt  [poolSize]time.Time
	written map[row][]time.Time
	seen    map[row]int // one more than the version that was read last
	load    Load
	// again counts the reads of a row that had not changed since it was last
	// read, and afterWrite those of them within two seconds of a write to it.
	again, afterWrite Load
}

func newDatabase(c *catalogue) *database {
	return &database{catalogue: c, written: map[row][]time.Time{}, seen: map[row]int{}}
}

// open begins the day.
func (d *database) open() time.Time {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.opened = time.Now()
	return d.opened
}

func (d *database) query(rows int, work func()) {
	d.mu.Lock()
	connection := slices.Index(d.freeAt[:], slices.MinFunc(d.freeAt[:], time.Time.Compare))
	start := time.Now().Add(max(time.Until(d.freeAt[connection]), 0))
	end := start.Add(queryTime + time.Duration(rows)*rowTime)
	d.freeAt[connection] = end
	d.mu.Unlock()

	time.Sleep(time.Until(start))
	d.mu.Lock()
	work()
	d.mu.Unlock()
	time.Sleep(time.Until(end))
}

func (d *database) read(_ context.Context, rows []row) (map[row]record, error) {
	found := make(map[row]record, len(rows))
	d.query(len(rows), func() {
		now := time.Since(d.opened)
		d.load.add(now, len(rows))
		for _, r := range rows {
			version := len(d.written[r])
			if d.seen[r] > version {
				d.again.add(now, 1)
				if version > 0 && time.Since(d.written[r][version-1]) < 2*time.Second {
					d.afterWrite.add(now, 1)
				}
			}
			d.seen[r], found[r] = version+1, d.catalogue.record(r, version)
		}
	})
	return found, nil
}

// write changes a row, and returns its new version.
func (d *database) write(r row) (version int) {
	d.query(1, func() {
		d.written[r] = append(d.written[r], time.Now())
		version = len(d.written[r])
	})
	return version
}
