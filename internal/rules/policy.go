package rules

import (
	"fmt"
	"net/http"
	"slices"

	"github.com/corral/corral/internal/entry"
)

// OwnControl is the targeted field that speaks to corral alone.
const OwnControl = "Corral-Cache-Control"

// Policy is what the rules need to know of a route. Its fields mean what
// middleware.Policy's do. It does not change once Prepare has been called.
type Policy struct {
	Defaults
	Headers *Headers

	Public, Partitioned, Keyed, IgnoreHost bool
	Compress, ClientControl, NoWritePurge  bool
	// Vary is sorted.
	Vary, Methods              []string
	IgnoreQuery, IgnoreCookies Patterns
	MaxBodyBytes               int64

	// shape begins each key, so that policies that share differently never meet.
	shape []byte
}

// Prepare readies the policy for an app's version.
func (p *Policy) Prepare(version string) {
	var sharing byte
	for i, set := range [...]bool{p.Public, p.Partitioned, p.Keyed, p.IgnoreHost, p.Compress} {
		if set {
			sharing |= 1 << i
		}
	}
	p.shape = entry.AppendText([]byte{sharing}, version)
}

// KeyScheme is the same for policies that make the same keys.
func (p *Policy) KeyScheme() string { return fmt.Sprintf("%q %q %q", p.shape, p.Vary, p.IgnoreQuery) }

// Cautious reports whether the user has not said who gets the same answer.
func (p *Policy) Cautious() bool { return !p.Public && !p.Partitioned }

// CountingCookie returns the name of a cookie that outer middleware has set and
// that keeps a response from being shared, and whether there is one.
func (p *Policy) CountingCookie(lines []string) (name string, found bool) {
	for _, line := range lines {
		if name := cookieName(line); !p.Public && !p.IgnoreCookies.Match(name) {
			return name, true
		}
	}
	return "", false
}

// SaysPublic reports whether requests with credentials could share a response with this head.
func (p *Policy) SaysPublic(h http.Header) bool {
	c, _, _ := responseControl(h, p.ControlHeaders)
	return c.isPublic()
}

// unnamedVary returns the names of Policy.Vary that a response's Vary lacks.
func (p *Policy) unnamedVary(lines []string) []string {
	if len(p.Vary) == 0 {
		return nil
	}
	named, all := VaryOf(http.Header{"Vary": lines})
	return slices.DeleteFunc(slices.Clone(p.Vary), func(name string) bool { return all || slices.Contains(named, name) })
}

// Announce tells caches downstream what the policy keeps apart, in a handler's own head.
func (p *Policy) Announce(h http.Header) {
	if names := p.unnamedVary(h["Vary"]); len(names) > 0 {
		Append(h, "Vary", names)
	}
	p.announcePartition(h)
}

var private = [...]string{"private"}

func (p *Policy) announcePartition(h http.Header) {
	if p.Partitioned && len(h["Cache-Control"]) == 0 && len(h["Expires"]) == 0 {
		h["Cache-Control"] = private[:]
	}
}
