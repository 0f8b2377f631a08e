package day

import (
	"fmt"
	"strings"
)

// mark comes before the version of each row that a page shows.
const mark = `data-version="`

// frame makes the markup around every page.
func (w *writer) frame() (header, footer string) {
	links := func(class string, n int) string {
		var list strings.Builder
		for range n {
			fmt.Fprintf(&list, `<li class="%s__item"><a class="%[1]s__link" href="/lists/%d">%s</a></li>`+"\n", class, w.IntN(listCount), w.words(2))
		}
		return list.String()
	}
	header = fmt.Sprintf(`<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="preconnect" href="https://images.shop.example"><link rel="icon" type="image/svg+xml" href="/assets/icon.%08x.svg">
<link rel="stylesheet" href="/assets/shop.%016x.css"><script type="module" src="/assets/shop.%016x.js"></script></head>
<body><header class="masthead"><a class="masthead__logo" href="/" aria-label="Home"></a>
<form role="search" action="/search"><input type="search" name="q" placeholder="Search" autocomplete="off"></form>
<a class="masthead__account" href="/account">Your account</a></header>
<nav class="menu" aria-label="Departments"><ul>
%s</ul></nav>
`, w.Uint32(), w.Uint64(), w.Uint64(), links("menu", 20))
	footer = fmt.Sprintf("</ul></main>\n<footer class=\"footer\"><ul>\n%s</ul>%s</footer></body></html>\n", links("footer", 10), w.paragraphs(1))
	return header, footer
}

// render makes a record's page around the tiles of the products that it shows.
// As on most shops that cache, only the account's page says who is signed in.
func (c *catalogue) render(r record, tiles []byte) []byte {
	page := append(make([]byte, 0, len(c.header)+len(r.Text)+len(tiles)+len(c.footer)+1024), c.header...)
	page = fmt.Appendf(page, `<main id="%s" `+mark+`%d"><h1>%s</h1>
<img class="hero" src="https://images.shop.example/%s/1200.avif" width="1200" height="900" alt="%[3]s">
`, r.Row, r.Version, r.Name, r.Image)
	if r.Row.Table == products {
		page = fmt.Appendf(page, `<form class="order" method="post" action="/%s"><p class="price">€%d.%02d</p><p class="stock">%d in stock</p><button>Order now</button></form>`+"\n",
			r.Row, r.Cents/100, r.Cents%100, r.Stock)
	}
	page = append(append(page, r.Text...), "<ul class=\"tiles\">\n"...)
	return append(append(page, tiles...), c.footer...)
}

func appendTile(page []byte, r record) []byte {
	return fmt.Appendf(page, `<li class="tile" `+mark+`%d"><a href="/%s"><img src="https://images.shop.example/%s/320.avif" width="320" height="240" loading="lazy" alt="%s">
<h3 class="tile__name">%[4]s</h3></a><p class="price">€%d.%02d</p><p class="stock">%d in stock</p></li>
`, r.Version, r.Row, r.Image, r.Name, r.Cents/100, r.Cents%100, r.Stock)
}
