package day

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"time"
)

// shop is the application. A contestant puts itself around it, or into its hooks.
type shop struct {
	db   *database
	read func(context.Context, []row) (map[row]record, error)
	// shown is told the rows of each page before it is sent, and changed each row after its write has committed.
	shown   func(http.ResponseWriter, *http.Request, []row)
	changed func(context.Context, row)
	// includes leaves a page's tiles to the proxy in front.
	includes bool
}

func newShop(db *database) *shop {
	return &shop{db: db, read: db.read, shown: func(http.ResponseWriter, *http.Request, []row) {}, changed: func(context.Context, row) {}}
}

// routes puts middleware around the pages that are the same for everyone, and around the personal one.
func (s *shop) routes(public, personal func(http.Handler) http.Handler) http.Handler {
	mux, page := http.NewServeMux(), about(s.page)
	mux.Handle("GET /products/{id}", public(page))
	mux.Handle("GET /lists/{id}", public(page))
	mux.Handle("GET /tiles/{id}", public(about(s.tile)))
	mux.Handle("GET "+accountPath, personal(page))
	mux.Handle("POST /", about(s.write))
	return mux
}

func uncached(h http.Handler) http.Handler { return h }

func about(serve func(http.ResponseWriter, *http.Request, row) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if of, ok := rowOf(r); !ok {
			http.NotFound(w, r)
		} else if err := serve(w, r, of); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	})
}

// page reads its own row, and then all its products in one query.
func (s *shop) page(w http.ResponseWriter, r *http.Request, of row) error {
	found, err := s.read(r.Context(), []row{of})
	if err != nil {
		return err
	}
	head, rows := found[of], []row{of}
	var tiles []byte
	if s.includes {
		for _, product := range head.Shows {
			tiles = fmt.Appendf(tiles, `<esi:include src="/tiles/%d"/>`, product.ID)
		}
	} else if len(head.Shows) > 0 {
		if found, err = s.read(r.Context(), head.Shows); err != nil {
			return err
		}
		rows = head.page()
		for _, product := range head.Shows {
			tiles = appendTile(tiles, found[product])
		}
	}
	s.send(w, r, rows, s.db.catalogue.render(head, tiles))
	return nil
}

func (s *shop) tile(w http.ResponseWriter, r *http.Request, of row) error {
	found, err := s.read(r.Context(), []row{of})
	if err == nil {
		s.send(w, r, []row{of}, appendTile(nil, found[of]))
	}
	return err
}

func (s *shop) send(w http.ResponseWriter, r *http.Request, rows []row, body []byte) {
	s.shown(w, r, rows)
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.Write(body)
}

// write answers with the row's new version.
func (s *shop) write(w http.ResponseWriter, r *http.Request, of row) error {
	version := s.db.write(of)
	s.changed(r.Context(), of)
	fmt.Fprint(w, version)
	return nil
}

// insisting gives a peer what corral has of itself: an invalidation that fails
// does not fail its write, and is tried again for as long as the pod lives.
func (p *pod) insisting(invalidate func(context.Context, row) error) func(context.Context, row) {
	return func(_ context.Context, r row) {
		if invalidate(p.life, r) == nil {
			return
		}
		go func() {
			for p.life.Err() == nil && invalidate(p.life, r) != nil {
				time.Sleep(100 * time.Millisecond)
			}
		}()
	}
}
