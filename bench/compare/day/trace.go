// Package day plays a shop's shortened day against corral and its peers, and
// checks every answer against the database's history.
//
// The day is its eventful stretches in real time, with the quiet hours between
// them left out. Timeouts, leases and lifetimes so keep their real lengths.
package day

import (
	"cmp"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"time"
)

// Phase is a stretch of the day.
type Phase struct {
	Name     string
	From, To time.Duration
}

// The phases' places in Phases.
const (
	ColdStart = iota
	Steady
	FlashCrowd
	Deploy
	KilledPod
	Outage
	Failover
)

// Length is how long the day lasts.
const Length = 48 * time.Second

// Phases divides the day.
var Phases = [...]Phase{
	ColdStart:  {"cold start", 0, 6 * time.Second},
	Steady:     {"steady", 6 * time.Second, 18 * time.Second},
	FlashCrowd: {"flash crowd", 18 * time.Second, 24 * time.Second},
	Deploy:     {"deploy", 24 * time.Second, 30 * time.Second},
	KilledPod:  {"killed pod", 30 * time.Second, 34 * time.Second},
	Outage:     {"Redis outage", 34 * time.Second, 42 * time.Second},
	Failover:   {"failover", 42 * time.Second, Length},
}

// phaseAt counts what runs past the day's end with the last phase.
func phaseAt(t time.Duration) int {
	return slices.IndexFunc(Phases[:], func(p Phase) bool { return min(t, Length-1) < p.To })
}

// Mix says what a day is made of.
type Mix struct {
	Seed uint64
	// Rate is the requests a second. The flash crowd adds as many again.
	Rate float64
	// SignedIn and Writes are shares of all requests.
	SignedIn, Writes float64
	// Zipf is the exponent of the products' and the lists' popularity.
	Zipf float64
	// Lifetime is how long every contestant may keep a copy fresh.
	Lifetime time.Duration
}

// Usual is the mix behind the published figures.
var Usual = Mix{Seed: 1, Rate: 500, SignedIn: 0.3, Writes: 0.01, Zipf: 0.9, Lifetime: time.Hour}

// visit is one request: for a row's page, or to change that row.
type visit struct {
	at    time.Duration
	row   row
	write bool
	// visitor is an account's ID, or a larger number for a guest.
	visitor int
	// campaign adds the query of an advertisement's link.
	campaign bool
}

// Trace is a day's requests, and the shop that they are for.
type Trace struct {
	mix       Mix
	catalogue *catalogue
	visits    []visit
}

// NewTrace makes the day of a mix. Equal mixes give equal days.
func NewTrace(m Mix) (*Trace, error) {
	within := func(v, low, high float64) bool { return low <= v && v <= high }
	if !within(m.Rate, 10, 10_000) || !within(m.SignedIn, 0, 1) || !within(m.Writes, 0, 1) || !within(m.Zipf, 0, 3) || m.Lifetime < time.Second {
		return nil, errors.New("a day needs a rate from 10 to 10,000, shares from 0 to 1, an exponent from 0 to 3 and a lifetime of a second or more")
	}
	t := &Trace{mix: m, catalogue: newCatalogue(m.Seed, m.Zipf)}
	random := rand.New(rand.NewPCG(m.Seed, 0))
	lists, regulars := newZipf(listCount, m.Zipf), newZipf(accountCount, 0.6)
	arrive := func(from, to time.Duration, choose func(*visit)) {
		gap := func() time.Duration { return time.Duration(random.ExpFloat64() / m.Rate * float64(time.Second)) }
		for at := from + gap(); at < to; at += gap() {
			v := visit{at: at, write: random.Float64() < m.Writes, visitor: accountCount + random.IntN(1e6)}
			if random.Float64() < m.SignedIn {
				v.visitor = regulars.draw(random)
			}
			choose(&v)
			t.visits = append(t.visits, v)
		}
	}
	// A third of what the signed-in read is their own page, and all that they write.
	// Of the other pages two in three are products. Other writes are orders, which change a product's stock.
	arrive(0, Length, func(v *visit) {
		switch {
		case v.visitor < accountCount && (v.write || random.IntN(3) == 0):
			v.row = row{accounts, v.visitor}
			return
		case v.write || random.IntN(3) > 0:
			v.row = row{products, t.catalogue.popular.draw(random)}
		default:
			v.row = row{shelves, lists.draw(random)}
		}
		v.campaign = !v.write && random.IntN(10) == 0
	})
	// The crowd follows a mailing to a product that few had looked at. It orders that, and a quarter open its list.
	sale := row{products, productCount/2 + random.IntN(productCount/2)}
	shelf := row{shelves, slices.IndexFunc(t.catalogue.rows[shelves], func(r record) bool { return slices.Contains(r.Shows, sale) })}
	arrive(Phases[FlashCrowd].From, Phases[FlashCrowd].To, func(v *visit) {
		v.row, v.campaign = sale, !v.write
		if !v.write && random.IntN(4) == 0 {
			v.row, v.campaign = shelf, false
		}
	})
	slices.SortStableFunc(t.visits, func(a, b visit) int { return cmp.Compare(a.at, b.at) })
	return t, nil
}

// Requests is the number of the day's requests.
func (t *Trace) Requests() int { return len(t.visits) }

// ProductPage returns the HTML of a product.
func (t *Trace) ProductPage(id int) []byte {
	return t.catalogue.render(t.catalogue.record(row{products, id}, 0), nil)
}

// Least is the load behind one perfect cache of rows, which no fault touches. It
// reads a row when a page first needs it, and again only if a page needs it after
// a write to it or after its lifetime.
func (t *Trace) Least() Load {
	var load Load
	versions, freshUntil := map[row]int{}, map[row]time.Duration{}
	for _, v := range t.visits {
		if v.write {
			versions[v.row]++
			delete(freshUntil, v.row)
			continue
		}
		for _, r := range t.catalogue.record(v.row, versions[v.row]).page() {
			if freshUntil[r] <= v.at {
				freshUntil[r] = v.at + t.mix.Lifetime
				load.add(v.at, 1)
			}
		}
	}
	return load
}

// Load is the rows that were read from the database in each second.
type Load [Length / time.Second]int

func (l *Load) add(at time.Duration, rows int) { l[min(at, Length-1)/time.Second] += rows }

// In returns the rows of a phase.
func (l Load) In(p Phase) (rows int) {
	for _, n := range l[p.From/time.Second : p.To/time.Second] {
		rows += n
	}
	return rows
}

// Total returns the rows of the whole day.
func (l Load) Total() int { return l.In(Phase{To: Length}) }

// Worst returns the rows of the worst second after the cold start.
func (l Load) Worst() int { return slices.Max(l[Phases[ColdStart].To/time.Second:]) }

// zipf holds cumulative weights. math/rand's Zipf needs an exponent over 1, and the web's are under it.
type zipf []float64

func newZipf(n int, exponent float64) zipf {
	z, sum := make(zipf, n), 0.0
	for i := range z {
		sum += math.Pow(float64(i+1), -exponent)
		z[i] = sum
	}
	return z
}

func (z zipf) draw(random *rand.Rand) int {
	i, _ := slices.BinarySearch(z, random.Float64()*z[len(z)-1])
	return i
}
