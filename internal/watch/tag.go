package watch

import (
	"net/http"
	"reflect"
	"slices"
	"sync"
	"unsafe"
)

// A response writer can be wrapped in any way, and leads to its run only through
// its header. Tag goes by the header's address, because another goroutine of the
// handler may be writing to it.
var runsByHeader sync.Map // unsafe.Pointer → *Run

// TagsField carries tags in a header that no run has adopted, as that of
// http.TimeoutHandler, which copies it on. net/http never sends such a name.
const TagsField = "corral tags"

// tagsInHeaders guards every TagsField.
var tagsInHeaders sync.Mutex

func addressOf(h http.Header) unsafe.Pointer { return reflect.ValueOf(h).UnsafePointer() }

// Adopter returns the run that has adopted a header, or nil.
func Adopter(h http.Header) *Run {
	value, _ := runsByHeader.Load(addressOf(h))
	run, _ := value.(*Run)
	return run
}

// PutTags leaves tags in a header.
func PutTags(h http.Header, tags []string) {
	tagsInHeaders.Lock()
	defer tagsInHeaders.Unlock()
	h[TagsField] = append(h[TagsField], tags...)
}

// TakeTags removes the tags that a header carries, and returns them.
func TakeTags(h http.Header) []string {
	tagsInHeaders.Lock()
	defer tagsInHeaders.Unlock()
	tags := h[TagsField]
	delete(h, TagsField)
	return tags
}

// Adopt makes the tags that are given to a header the run's, until End.
func (r *Run) Adopt(h http.Header) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if address := addressOf(h); address != nil && !r.ended && !slices.Contains(r.headers, address) {
		r.headers = append(r.headers, address)
		runsByHeader.Store(address, r)
	}
}

// End lets go of the headers that the run has adopted.
func (r *Run) End() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, address := range r.headers {
		runsByHeader.CompareAndDelete(address, r)
	}
	r.headers, r.ended = nil, true
}
