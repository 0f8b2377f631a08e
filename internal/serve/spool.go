package serve

import (
	"context"
	"net/http"
	"slices"
	"sync"

	"github.com/corral/corral/internal/engine"
)

// spool is a body that one goroutine writes while others send it on. It counts
// against the budget until its last user has left. It is safe for concurrent use.
type spool struct {
	budget *engine.Budget
	// declared is the body's Content-Length, or 0. It is set before the first write.
	declared int

	mu      sync.Mutex
	bytes   []byte  // only ever appended to
	room    *[]byte // where bytes came from
	charged int
	ended   bool
	whole   bool
	readers int           // besides the writer
	news    chan struct{} // closed at the next change; nil unless a reader waits
}

// append reports whether the budget had room for p, in a body of at most limit bytes.
func (s *spool) append(p []byte, limit int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.room == nil {
		s.room = rooms.Get().(*[]byte)
		s.bytes = *s.room
	}
	if needed := len(s.bytes) + len(p); needed > cap(s.bytes) {
		size := min(max(needed, 2*len(s.bytes), s.declared), limit)
		if !s.budget.Resize(s.charged, size) {
			return false
		}
		s.bytes, s.charged = append(make([]byte, 0, size), s.bytes...), size
	}
	s.bytes = append(s.bytes, p...)
	s.announce()
	return true
}

// rooms holds the buffers of bodies that are too small for the budget. To make one
// for each run would nearly double what a small fill allocates.
var rooms = sync.Pool{New: func() any { return new([]byte) }}

// contents returns what has been written. Only the writer may call it, before it leaves.
func (s *spool) contents() []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clip(s.bytes)
}

// end says that no more will be written, and whether readers may take the body
// for a whole one. Only the first call counts.
func (s *spool) end(whole bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.ended {
		s.ended, s.whole = true, whole
		s.announce()
	}
}

func (s *spool) announce() {
	if s.news != nil {
		close(s.news)
		s.news = nil
	}
}

// join adds a reader, unless the body is broken or its writer has left.
func (s *spool) join() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.readers < 0 || s.ended && !s.whole {
		return false
	}
	s.readers++
	return true
}

// leave is called once by the writer, and by each reader that has joined.
func (s *spool) leave() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.readers--
	if s.readers < 0 {
		s.budget.Resize(s.charged, 0)
		if s.room != nil && s.charged <= engine.Unbudgeted {
			*s.room = s.bytes[:0]
			rooms.Put(s.room)
		}
		s.bytes, s.room, s.charged = nil, nil, 0
	}
}

// from returns the bytes past an offset, and a channel that is closed when that
// changes. The channel is nil once the body has ended.
func (s *spool) from(offset int) (rest []byte, whole bool, news <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.news == nil && !s.ended {
		s.news = make(chan struct{})
	}
	return s.bytes[offset:], s.whole, s.news
}

// copyTo sends and flushes the body as it is written, and reports whether it was
// whole. For another request's client it keeps the last byte back until that is known.
func (s *spool) copyTo(ctx context.Context, w http.ResponseWriter, another bool) bool {
	for sent := 0; ; {
		rest, whole, news := s.from(sent)
		if another && !whole {
			rest = rest[:min(len(rest), s.declared-1-sent)]
		}
		if send(w, rest) != nil || news == nil {
			return whole
		}
		sent += len(rest)
		select {
		case <-news:
		case <-ctx.Done():
			return false
		}
	}
}

func send(w http.ResponseWriter, p []byte) (err error) {
	if len(p) > 0 {
		_, err = w.Write(p)
	}
	_ = flush(w) // a writer that cannot flush sends it later
	return err
}
