package main

import (
	"errors"
	"fmt"
	"log"
	"net/http"
	"strconv"

	"github.com/corral/corral/values"
)

type shop struct {
	db       database
	products *values.Group[int, Product]
	// forgetful leaves out the purge, to show what Verify makes of that.
	forgetful bool
}

func (s shop) list(w http.ResponseWriter, r *http.Request) { s.table(w, r, shelf) }

func (s shop) cart(w http.ResponseWriter, r *http.Request) {
	user, _, _ := r.BasicAuth()
	s.table(w, r, carts[user])
}

func (s shop) table(w http.ResponseWriter, r *http.Request, ids []int) {
	products, err := s.products.GetMany(r.Context(), ids)
	if err != nil {
		fail(w, err)
		return
	}
	total := Product{Name: "total"}
	for _, id := range ids {
		if p, ok := products[id]; ok {
			fmt.Fprintln(w, p)
			total.Cents += p.Cents
		}
	}
	fmt.Fprintln(w, total)
}

func (s shop) show(w http.ResponseWriter, r *http.Request) {
	id, _ := strconv.Atoi(r.PathValue("id"))
	p, err := s.products.Get(r.Context(), id) // the request's context ties the page to the product
	if err != nil {
		fail(w, err)
		return
	}
	fmt.Fprintln(w, p)
}

func (s shop) setPrice(w http.ResponseWriter, r *http.Request) {
	id, _ := strconv.Atoi(r.PathValue("id"))
	cents, err := strconv.ParseUint(r.FormValue("cents"), 10, 31)
	if err != nil {
		http.Error(w, "cents must be a whole number", http.StatusBadRequest)
		return
	}
	if err := s.db.setPrice(r.Context(), id, int(cents)); err != nil {
		fail(w, err)
		return
	}
	// The write stands even if the purge is late: corral delivers it when Redis is back.
	if !s.forgetful {
		if err := s.products.Purge(r.Context(), id); err != nil {
			log.Print(err)
		}
	}
	w.WriteHeader(http.StatusNoContent)
}

func fail(w http.ResponseWriter, err error) {
	if errors.Is(err, values.ErrNotFound) {
		http.Error(w, "no such product", http.StatusNotFound)
		return
	}
	log.Print(err)
	http.Error(w, "try again later", http.StatusInternalServerError)
}

// signedIn stands in for your authentication.
func signedIn(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		if carts[user] == nil || password != "demo" {
			w.Header().Set("WWW-Authenticate", `Basic realm="shop"`)
			http.Error(w, "sign in as ann or bob, with the password demo", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	}
}
