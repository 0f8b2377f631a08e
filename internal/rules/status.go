package rules

import (
	"strconv"

	"github.com/corral/corral/internal/reason"
)

// Forward says how a request was answered, or why it went on to the handler.
type Forward uint8

// The ways, in the words of RFC 9211.
const (
	// Refused requests got corral's own answer, and went nowhere.
	Refused Forward = iota
	Hit
	Bypass
	Method
	URIMiss
	VaryMiss
	Stale
	Requested
	forwards
)

// CacheStatus is corral's member of the field of that name.
type CacheStatus struct {
	Forward Forward
	// Status is the handler's, where the client gets another.
	Status            int
	Collapsed, Stored bool
	Why               reason.Code
}

// plainStatuses holds the values that hits and bypasses send, which so allocate nothing.
var plainStatuses = func() (all [forwards][reason.Count][1]string) {
	for forward := range forwards {
		for why := range reason.Count {
			all[forward][why][0] = CacheStatus{Forward: forward, Why: why}.String()
		}
	}
	return all
}()

// Value returns the field's value, which must not be changed.
func (s CacheStatus) Value() []string {
	if s.Status == 0 && !s.Collapsed && !s.Stored {
		return plainStatuses[s.Forward][s.Why][:]
	}
	return []string{s.String()}
}

func (s CacheStatus) String() string {
	how := [forwards]string{
		Hit: "; hit", Bypass: "; fwd=bypass", Method: "; fwd=method", URIMiss: "; fwd=uri-miss",
		VaryMiss: "; fwd=vary-miss", Stale: "; fwd=stale", Requested: "; fwd=request",
	}
	var status, collapsed, stored string
	if s.Status != 0 {
		status = "; fwd-status=" + strconv.Itoa(s.Status)
	}
	if s.Collapsed {
		collapsed = "; collapsed"
	}
	if s.Stored {
		stored = "; stored"
	}
	return "corral" + how[s.Forward] + status + collapsed + stored + "; detail=" + s.Why.String()
}
