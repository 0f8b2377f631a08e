package day

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
)

// Each product is on two lists: its category's and its brand's.
const (
	productCount = 9600
	listLength   = 24
	listCount    = 2 * productCount / listLength
	accountCount = 2000
)

type table int

const (
	products table = iota
	shelves
	accounts
)

var tableNames = [...]string{products: "products", shelves: "lists", accounts: "accounts"}

// row names a row of the database.
type row struct {
	Table table
	ID    int
}

func (r row) String() string { return tableNames[r.Table] + "/" + strconv.Itoa(r.ID) }

// record is a row's content. Every write to the row adds one to its version.
type record struct {
	Row          row
	Version      int
	Name, Image  string
	Text         string
	Cents, Stock int
	// Shows holds a list's products, or those that an account has saved.
	Shows []row
}

// page returns the rows that the record's page is made of.
func (r record) page() []row { return append([]row{r.Row}, r.Shows...) }

// catalogue knows every row in every version, so that an answer can be checked without the database.
type catalogue struct {
	seed    uint64
	popular zipf
	rows    [len(tableNames)][]record
	// header and footer are on every page.
	header, footer string
}

func newCatalogue(seed uint64, exponent float64) *catalogue {
	c := &catalogue{seed: seed, popular: newZipf(productCount, exponent)}
	w := newWriter(rand.New(rand.NewPCG(seed, 1)))
	add := func(t table, paragraphs int, shows []row) {
		c.rows[t] = append(c.rows[t], record{
			Row: row{t, len(c.rows[t])}, Name: w.words(3 + w.IntN(4)), Image: fmt.Sprintf("%016x", w.Uint64()),
			Text: w.paragraphs(paragraphs), Cents: 99 + 100*w.IntN(300), Stock: 100 + w.IntN(900), Shows: shows,
		})
	}
	for range productCount {
		add(products, 3+w.IntN(6), nil)
	}
	for ids := range slices.Chunk(append(w.Perm(productCount), w.Perm(productCount)...), listLength) {
		var shows []row
		for _, id := range ids {
			shows = append(shows, row{products, id})
		}
		add(shelves, 1, shows)
	}
	for range accountCount {
		add(accounts, 2, nil)
	}
	c.header, c.footer = w.frame()
	return c
}

func (c *catalogue) record(of row, version int) record {
	r := c.rows[of.Table][of.ID]
	r.Version, r.Stock = version, max(r.Stock-version, 0)
	if of.Table == accounts {
		random := rand.New(rand.NewPCG(c.seed, uint64(of.ID+1)<<32+uint64(version)))
		for range 1 + random.IntN(5) {
			if saved := (row{products, c.popular.draw(random)}); !slices.Contains(r.Shows, saved) {
				r.Shows = append(r.Shows, saved)
			}
		}
	}
	return r
}

// writer makes up text whose words are as many and as unevenly used as a language's, so that it compresses like prose.
type writer struct {
	*rand.Rand
	// pool holds each word as often as it is used.
	pool []string
}

func newWriter(random *rand.Rand) *writer {
	const letters = "eeeeeeeeeeeetttttttttaaaaaaaaooooooooiiiiiiinnnnnnnsssssshhhhhhrrrrrrddddllllcccuuummwwffggyyppbvk"
	const vocabulary = 8000
	w := &writer{Rand: random}
	for rank := range vocabulary {
		word := make([]byte, 2+min(rank/30, 3)+w.IntN(3+min(rank/100, 4)))
		for i := range word {
			word[i] = letters[w.IntN(len(letters))]
		}
		w.pool = append(w.pool, slices.Repeat([]string{string(word)}, vocabulary/(rank+1))...)
	}
	return w
}

func (w *writer) words(n int) string {
	words := make([]string, n)
	for i := range words {
		words[i] = w.pool[w.IntN(len(w.pool))]
	}
	return strings.Join(words, " ")
}

func (w *writer) paragraphs(n int) string {
	var text strings.Builder
	for range n {
		fmt.Fprintf(&text, "<h2>%s</h2>\n<p>%s, %s. %s.</p>\n", w.words(2), w.words(8+w.IntN(10)), w.words(8+w.IntN(10)), w.words(8+w.IntN(15)))
	}
	return text.String()
}
