package rules

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/corral/corral/internal/entry"
)

// Page is an entry with its header values ready to send. It is safe for concurrent use.
type Page struct {
	*entry.Entry
	// fields is the entry's, and the Vary that the policy adds.
	fields         []entry.Field
	plain          form
	packed         *packed // nil unless there are compressed forms
	lastModified   string
	mediaType      string // "" if Accept does not select among the key's responses
	hasCacheStatus bool
}

// form holds the header values that differ between the codings of a response.
type form struct {
	etag, length [1]string
	// ownETag is set if etag is not the one among the entry's fields.
	ownETag bool
}

// packed holds a page's compressed forms. The gzip form waits for the first
// client that wants it, because it may have to be made.
type packed struct {
	gzip, zstd form
	zipping    sync.Once
	zipped     []byte
}

func newForm(etag string, body []byte, ownETag bool) form {
	return form{[1]string{etag}, [1]string{strconv.Itoa(len(body))}, ownETag && etag != ""}
}

// NewPage readies an entry.
func (p *Policy) NewPage(e *entry.Entry) Page {
	page := Page{Entry: e, fields: e.Fields}
	etag := e.ETag
	var vary []string
	for _, f := range e.Fields {
		if len(f.Values) == 0 {
			continue
		}
		switch f.Name {
		case "Etag":
			etag = f.Values[0]
		case "Last-Modified":
			page.lastModified = f.Values[0]
		case "Cache-Status":
			page.hasCacheStatus = true
		case "Content-Type":
			page.mediaType = mediaType(f.Values[0])
		case "Vary":
			vary = append(vary, f.Values...)
		}
	}
	if !p.Headers.byAccept || slices.Contains(e.Vary, "Accept") || slices.Contains(p.Vary, "Accept") {
		page.mediaType = ""
	}
	if names := p.unnamedVary(vary); len(names) > 0 {
		page.addVary(vary, names)
	}
	page.plain = newForm(etag, e.Bodies[Identity], e.ETag != "")
	if e.Compressed() {
		page.packed = &packed{zstd: newForm(codedETag(etag, Zstd), e.Bodies[Zstd], true)}
	}
	return page
}

// addVary leaves one field for all of Vary, which a hit can then send without a copy.
func (p *Page) addVary(own, more []string) {
	merged := entry.Field{Op: entry.Add, Name: "Vary", Values: append(own, more...)}
	p.fields = append(slices.DeleteFunc(slices.Clone(p.fields), func(f entry.Field) bool {
		if f.Name == "Vary" && f.Op != entry.Add {
			merged.Op = entry.Set
		}
		return f.Name == "Vary"
	}), merged)
}

// Size estimates the bytes that the page keeps alive beside its entry's.
func (p *Page) Size() int {
	size := int(unsafe.Sizeof(*p)) + 16
	if p.packed != nil {
		size += int(unsafe.Sizeof(*p.packed)) + 2*len(p.plain.etag[0])
	}
	return size
}

func (p *Page) form(c Coding) (*form, []byte) {
	switch c {
	case Identity:
		return &p.plain, p.Bodies[Identity]
	case Zstd:
		return &p.packed.zstd, p.Bodies[Zstd]
	}
	p.packed.zipping.Do(p.zip)
	return &p.packed.gzip, p.packed.zipped
}

func (p *Page) zip() {
	body, exact := p.Gzip()
	etag := codedETag(p.plain.etag[0], Gzip)
	if !exact && strings.HasPrefix(etag, `"`) { // a strong tag promises the bytes that other instances send
		etag = "W/" + etag
	}
	p.packed.gzip, p.packed.zipped = newForm(etag, body, true), body
}

// HandlersValidators returns those by which the handler could renew the page with a 304.
func (p *Page) HandlersValidators() (v Validators) {
	if p.Status != http.StatusOK {
		return v
	}
	if p.ETag == "" {
		v.ETag = p.plain.etag[0]
	}
	v.LastModified = p.lastModified
	return v
}

// PrefersOther reports whether the request's Accept could get another type from the handler than the page's.
func (q *Request) PrefersOther(p *Page) bool {
	if len(q.accept) == 0 || q.byAccept || p.mediaType == "" || p.Terms.Accept == acceptDigest(q.accept) {
		return false
	}
	preferred, accepted := rank(q.accept, p.mediaType)
	// A page without terms may well have been made for this Accept.
	return !preferred && (p.Terms.Accept != 0 || !accepted)
}

// Varied reports whether stored responses have added to the request's key.
func (q *Request) Varied() bool { return q.byAccept || len(q.Vary) > 0 }

// SelectByAccept gives the request a key of its own for its Accept.
func (q *Request) SelectByAccept() { q.byAccept, q.Vary = true, nil }

// Excluded reports whether a page is a redirect that the request must not share.
func (q *Request) Excluded(p *Page) bool { return isRedirect(p.Status) && !q.IsSpeltAsKeyed() }

var codingNames = [Codings]string{Gzip: Gzip.String(), Zstd: Zstd.String()}

// NoAge is the age of a response that is to be sent without one.
const NoAge time.Duration = -1

// Answer makes h the head that answers the request from a page, and returns the
// status and the body. For a plain hit it allocates nothing.
func (q *Request) Answer(p *Page, h http.Header, cacheStatus []string, age time.Duration) (status int, body []byte) {
	if q.Traits.Has(outerControl) {
		delete(h, OwnControl)
	}
	coding := Identity
	if p.packed != nil && !q.Traits.Has(outerEncoding|hasRange) {
		coding = Negotiate(q.Header["Accept-Encoding"])
	}
	Apply(h, p.fields)
	q.Policy.announcePartition(h)
	form, body := p.form(coding)
	if form.ownETag {
		h["Etag"] = form.etag[:]
	}
	if p.hasCacheStatus || q.Traits.Has(outerStatus) {
		Append(h, "Cache-Status", cacheStatus)
	} else {
		h["Cache-Status"] = cacheStatus
	}
	// A targeted lifetime is corral's own, and must not use up the one that browsers are given.
	if age != NoAge && !p.Terms.Targeted {
		h["Age"] = ageValue(age)[:]
	}
	if q.Traits.Has(hasValidators|hasRange|hasPreconditions) && p.Status == http.StatusOK && p.Kind == entry.Response {
		if status, part := q.cut(p, form, body, h); status != 0 {
			return status, part
		}
	}
	// Middleware that has announced an encoding will change the bytes and their number.
	if len(body) > 0 && !q.OuterEncodes() {
		h["Content-Length"] = form.length[:]
		if coding != Identity {
			h["Content-Encoding"] = codingNames[coding : coding+1 : coding+1]
		}
	}
	return p.Status, body
}

// cut describes in h the part that the request's conditions or range call for,
// and returns it. The status is 0 if they call for the whole.
func (q *Request) cut(p *Page, form *form, body []byte, h http.Header) (status int, part []byte) {
	validators := Validators{form.etag[0], p.lastModified}
	plainMatch, match := true, true
	if q.Traits.Has(hasPreconditions) {
		plainMatch, match = false, false
		for tag := range Members(q.Header["If-Match"]) {
			plainMatch, match = plainMatch || tag == p.ETag, match || plainETag(tag) == p.ETag
		}
	}
	switch {
	case !match:
		h["Cache-Control"] = []string{"no-store"} // the stored one describes the whole response
		return http.StatusPreconditionFailed, nil
	case q.Traits.Has(hasValidators) && validators.NotModified(q.Header):
		delete(h, "Content-Type")
		return http.StatusNotModified, nil
	case q.Traits&(hasRange|outerEncoding) == hasRange && plainMatch && validators.RangeApplies(q.Header):
		return cutRange(h, q.Header["Range"], body)
	}
	return 0, nil
}

// cutRange returns the part of body that a Range field asks for, and describes it in h.
func cutRange(h http.Header, field []string, body []byte) (status int, part []byte) {
	start, end, status := Range(field, int64(len(body)))
	h["Content-Length"] = []string{strconv.FormatInt(end-start, 10)}
	span := strconv.FormatInt(start, 10) + "-" + strconv.FormatInt(end-1, 10)
	if status == http.StatusRequestedRangeNotSatisfiable {
		span, h["Cache-Control"] = "*", []string{"no-store"}
	}
	if status != http.StatusOK {
		h["Content-Range"] = []string{"bytes " + span + "/" + strconv.Itoa(len(body))}
	}
	return status, body[start:end]
}

// ages holds recent values of Age, so that a hit need not allocate one.
var ages [1 << 12]atomic.Pointer[age]

type age struct {
	seconds uint64
	text    [1]string
}

func ageValue(d time.Duration) *[1]string {
	seconds := uint64(min(d, MaxDuration)) / uint64(time.Second)
	slot := &ages[seconds%uint64(len(ages))]
	a := slot.Load()
	if a == nil || a.seconds != seconds {
		a = &age{seconds, [1]string{strconv.FormatUint(seconds, 10)}}
		slot.Store(a)
	}
	return &a.text
}
