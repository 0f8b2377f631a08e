package rules

import (
	"net/http"
	"time"

	"github.com/corral/corral/internal/reason"
)

const (
	maxHeuristic = 5 * time.Minute
	// revalidationWindow keeps an expired response whose handler may confirm it with a 304.
	revalidationWindow = time.Minute
)

// Defaults is what a policy says about responses that do not speak for themselves.
type Defaults struct {
	TTL, NotFoundTTL, Jitter, StaleWhileRevalidate, StaleIfError time.Duration
	// ControlHeaders lists canonical names of targeted fields, strongest first.
	ControlHeaders []string
}

// Response is the head of a handler's response, and the circumstances of its run.
type Response struct {
	Status   int
	Header   http.Header
	Received time.Time
	// Delay is how long the handler took to send the head.
	Delay time.Duration
	// Luck is a random number in [0, 1) that picks the jitter.
	Luck float64
}

// Verdict says who may be given a response, and for how long.
type Verdict struct {
	// Private is why the response goes to its own client only, if it does.
	Private reason.Code
	// Refusal is why the response can be neither stored nor shared, if Policy.Judge has found it so.
	Refusal reason.Code
	// Unstored is why Keep is zero, if it is.
	Unstored reason.Code
	// Public lets requests with credentials store and use the response.
	Public bool
	// NoReuse is set if every request must ask the handler, even an overlapping one.
	NoReuse bool
	// NoStale is set if not even a client's max-stale allows a stale copy.
	NoStale     bool
	NoTransform bool
	// Targeted is set if a targeted field has replaced Cache-Control.
	Targeted bool
	Vary     []string

	// Age is the response's age on arrival. It is fresh until that reaches Lifetime.
	Age, Lifetime, StaleWhileRevalidate, StaleIfError time.Duration
	// Keep is how long from now the response is of any use.
	Keep time.Duration
}

// Assess applies the privacy rule and RFC 9111's rules for a shared cache.
func Assess(r Response, d *Defaults) Verdict {
	control, expires, targeted := responseControl(r.Header, d.ControlHeaders)
	stated := control.SMaxAge.Set || control.MaxAge.Set || len(expires) > 0
	v := Verdict{Public: control.isPublic(), Targeted: targeted, NoTransform: control.NoTransform}
	var variesOnAll bool
	v.Vary, variesOnAll = VaryOf(r.Header)
	if v.Private = privacy(r, &control, stated, variesOnAll); v.Private != reason.None {
		return v
	}

	date, ok := dateField(r.Header["Date"])
	if !ok {
		date = r.Received
	}
	v.Age = initialAge(r, date)
	if stated {
		lifetime := statedLifetime(&control, expires, date)
		v.Lifetime = lifetime - time.Duration(r.Luck*float64(min(d.Jitter, lifetime/10)))
	} else if ttl := d.ttl(r); ttl > 0 {
		v.Lifetime = v.Age + ttl
	} else if d.TTL == 0 && (heuristicStatus(r.Status) || control.Public) {
		v.Lifetime = heuristicLifetime(r.Header, date)
	}
	if control.NoCache {
		v.Lifetime = 0
	}
	v.allowStale(&control, d)
	v.NoReuse = (stated || control.NoCache) && v.Lifetime == 0 && v.StaleWhileRevalidate == 0

	afterExpiry := max(v.StaleWhileRevalidate, v.StaleIfError)
	if r.Status == http.StatusOK && hasValidator(r.Header) && (v.Lifetime > 0 || v.NoReuse) {
		afterExpiry = max(afterExpiry, revalidationWindow)
	}
	if v.Keep = max(0, v.Lifetime-v.Age+afterExpiry); v.Keep == 0 {
		v.Unstored = whyUnstored(r.Status, stated, v.NoReuse)
	}
	return v
}

// privacy is the one rule that gates both storing and sharing with waiters.
func privacy(r Response, c *Control, stated, variesOnAll bool) reason.Code {
	switch {
	case len(r.Header["Set-Cookie"]) > 0:
		return reason.SetCookie
	case c.Private:
		return reason.Private
	case c.MustUnderstand && http.StatusText(r.Status) == "":
		return reason.Status
	case c.NoStore && !c.MustUnderstand: // RFC 9111, section 5.2.2.3
		return reason.NoStore
	case variesOnAll:
		return reason.VaryAll
	case r.Status/100 == 4 && !notFound(r.Status) && !stated:
		return reason.Status
	}
	return reason.None
}

func initialAge(r Response, date time.Time) time.Duration {
	age := max(0, r.Received.Sub(date).Truncate(time.Second))
	// Only a response that waited in another cache has aged while the handler ran.
	if stated, ok := parseAge(r.Header["Age"]); ok {
		age = max(age, stated+r.Delay)
	}
	return min(age, MaxDuration)
}

func statedLifetime(c *Control, expires []string, date time.Time) time.Duration {
	if c.SMaxAge.Set || c.MaxAge.Set {
		return c.SMaxAge.Or(c.MaxAge.Value)
	}
	end, ok := dateField(expires)
	if !ok {
		return 0
	}
	return min(max(0, end.Sub(date)), MaxDuration)
}

func (d *Defaults) ttl(r Response) time.Duration {
	switch {
	case notFound(r.Status):
		return d.NotFoundTTL
	case ttlStatus(r.Status) && d.TTL > 0:
		return d.TTL + time.Duration(r.Luck*float64(d.Jitter))
	}
	return 0
}

func heuristicLifetime(h http.Header, date time.Time) time.Duration {
	modified, ok := dateField(h["Last-Modified"])
	if !ok {
		return 0
	}
	return min(max(0, date.Sub(modified)/10), maxHeuristic)
}

// allowStale sets the stale windows. s-maxage implies proxy-revalidate, so
// only the response's own windows apply beside it.
func (v *Verdict) allowStale(c *Control, d *Defaults) {
	v.NoStale = c.NoCache || c.MustRevalidate || c.SMaxAge.Set
	if c.NoCache || c.MustRevalidate {
		return
	}
	if v.Lifetime > 0 && !c.SMaxAge.Set {
		v.StaleWhileRevalidate, v.StaleIfError = d.StaleWhileRevalidate, d.StaleIfError
	}
	v.StaleWhileRevalidate = c.StaleWhileRevalidate.Or(v.StaleWhileRevalidate)
	v.StaleIfError = c.StaleIfError.Or(v.StaleIfError)
}

func whyUnstored(status int, stated, noReuse bool) reason.Code {
	switch {
	case noReuse:
		return reason.NoCache
	case stated || ttlStatus(status):
		return reason.NoFreshness
	}
	return reason.Status
}

func hasValidator(h http.Header) bool { return len(h["Etag"]) > 0 || len(h["Last-Modified"]) > 0 }

func notFound(status int) bool { return status == http.StatusNotFound || status == http.StatusGone }

func ttlStatus(status int) bool {
	switch status {
	case http.StatusOK, http.StatusNonAuthoritativeInfo, http.StatusNoContent,
		http.StatusMovedPermanently, http.StatusPermanentRedirect:
		return true
	}
	return false
}

func heuristicStatus(status int) bool {
	return ttlStatus(status) || notFound(status) ||
		status == http.StatusMultipleChoices || status == http.StatusNotImplemented
}
