package middleware

import (
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/corral/corral/internal/entry"
	"github.com/corral/corral/internal/memory"
	"github.com/corral/corral/internal/reason"
	"github.com/corral/corral/internal/rules"
)

var codingNames = [rules.Codings]string{rules.Gzip: rules.Gzip.String(), rules.Zstd: rules.Zstd.String()}

// answer sends a response that the request did not run the handler for.
func (x *exchange) answer(found finding) {
	x.accept(found)
	x.writeBody(x.writeHead(found.item))
}

// accept notes that a finding will be the request's answer.
func (x *exchange) accept(found finding) {
	x.outcome, x.why, x.stored, x.err = outcomeOf[found.use], found.why, false, found.item.Errors
}

var outcomeOf = [...]Outcome{useFresh: Hit, useStale: Stale, useShared: Shared}

// answerFailure sends the old copy if it may stand in, and otherwise the failure.
func (x *exchange) answerFailure(it *memory.Item) {
	if old := x.standIn(); old != nil {
		x.answer(finding{old, useStale, reason.StaleIfError})
		return
	}
	x.outcome, x.why, x.err = Shared, reason.Parse(it.Reason), it.Errors
	if it.Ended == 0 { // no run is behind it
		x.outcome = Refused
	}
	x.writeBody(x.writeHead(it))
}

// writeHead sends the head that answers the request from an item, and returns
// the body to follow. For a plain hit it allocates nothing.
func (x *exchange) writeHead(it *memory.Item) []byte {
	h := x.header
	if x.traits.has(outerDirections) {
		removeDirections(h)
	}
	// Middleware that has announced an encoding will change the bytes and their number.
	coding := rules.Identity
	if len(it.Bodies[rules.Gzip]) > 0 && !x.traits.has(outerEncoding|hasRange) {
		coding = rules.Negotiate(x.r.Header["Accept-Encoding"])
	}
	entry.Apply(h, it.Fields)
	form := it.Form(coding)
	if form.OwnETag {
		h["Etag"] = form.ETag[:]
	}
	if label := x.label(); it.HasCacheStatus || x.traits.has(outerStatus) {
		entry.Append(h, "Cache-Status", label)
	} else {
		h["Cache-Status"] = label
	}
	if x.outcome != Miss && it.Kind == entry.Response || it.Age >= time.Second {
		h["Age"] = ageValue(max(x.now-it.At, 0) + it.Age)[:]
	}
	if x.status = it.Status; x.pattern == "" {
		x.pattern = it.Route
	}
	if it.Status == 0 { // outer middleware renders it.Errors
		return nil
	}
	if x.traits.has(hasValidators | hasRange) {
		if part, partial := x.cut(it, coding); partial {
			x.w.WriteHeader(x.status)
			return part
		}
	}
	body := &it.Bodies[coding]
	if len(*body) > 0 && !x.traits.has(outerEncoding) {
		if h["Content-Length"] = form.Length[:]; coding != rules.Identity {
			h["Content-Encoding"] = codingNames[coding : coding+1 : coding+1]
		}
	}
	x.w.WriteHeader(x.status)
	return *body
}

// cut reports whether the request's validators or range call for less than the
// whole response. If so, it describes that part and returns it.
func (x *exchange) cut(it *memory.Item, coding rules.Coding) (part []byte, partial bool) {
	switch validators := it.Validators(coding); {
	case it.Status != http.StatusOK || it.Kind != entry.Response:
		return nil, false
	case x.traits.has(hasValidators) && validators.NotModified(x.r.Header):
		x.status = http.StatusNotModified
		delete(x.header, "Content-Type")
		return nil, true
	case x.traits&(hasRange|outerEncoding) == hasRange && validators.RangeApplies(x.r.Header):
		x.status, part = cutRange(x.header, x.r.Header["Range"], it.Bodies[coding])
		return part, true
	}
	return nil, false
}

func (x *exchange) writeBody(body []byte) {
	// A HEAD still gives its body to an outer encoder, as the handler would have.
	if len(body) > 0 && (x.r.Method != http.MethodHead || x.traits.has(outerEncoding)) {
		_, _ = x.w.Write(body) // nothing can be done for a client that has left
	}
}

// cutRange returns the part of body that a Range field asks for, and describes it in h.
func cutRange(h http.Header, field []string, body []byte) (status int, part []byte) {
	start, end, status := rules.Range(field, int64(len(body)))
	text := append(strconv.AppendInt(make([]byte, 0, 96), end-start, 10), "bytes "...)
	split := len(text) - len("bytes ")
	if status == http.StatusRequestedRangeNotSatisfiable {
		text = append(text, '*')
		h["Cache-Control"] = []string{"no-store"} // the stored one describes the whole response
	} else {
		text = strconv.AppendInt(append(strconv.AppendInt(text, start, 10), '-'), end-1, 10)
	}
	both := string(strconv.AppendInt(append(text, '/'), int64(len(body)), 10))
	values := []string{both[:split], both[split:]}
	if h["Content-Length"] = values[:1:1]; status != http.StatusOK {
		h["Content-Range"] = values[1:]
	}
	return status, body[start:end]
}

// ages holds recent values of Age, which all items share.
var ages [1 << 12]atomic.Pointer[age]

type age struct {
	seconds uint64
	text    [1]string
}

func ageValue(d time.Duration) *[1]string {
	seconds := uint64(min(d, rules.MaxDuration)) / uint64(time.Second)
	slot := &ages[seconds%uint64(len(ages))]
	a := slot.Load()
	if a == nil || a.seconds != seconds {
		a = &age{seconds, [1]string{strconv.FormatUint(seconds, 10)}}
		slot.Store(a)
	}
	return &a.text
}
