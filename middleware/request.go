package middleware

import (
	"bytes"
	"context"
	"io"
	"net/http"

	"github.com/corral/corral/internal/reason"
	"github.com/corral/corral/internal/rules"
)

// runKey finds the run in its request's context.
type runKey struct{}

// takeOverFromOuter reports whether the request is already inside another policy
// of corral's. That one then steps aside, because it cannot know this one's rules.
func (x *exchange) takeOverFromOuter() bool {
	outer, _ := x.r.Context().Value(runKey{}).(*run)
	if outer == nil || outer.x.r.RequestURI != x.r.RequestURI {
		return false
	}
	outer.decline(reason.Nested)
	return true
}

// prepareRequest makes the handler's request. A shared run asks for the whole
// response, and goes on if its client leaves. The server's deadline still holds.
func (r *run) prepareRequest() {
	x := r.x
	ctx := x.late.Watch(x.r.Context())
	deadline, hasDeadline := ctx.Deadline()
	switch {
	case x.background:
		ctx, r.cancel = x.cache.untilClose(ctx)
	case r.alone:
		ctx, r.cancel = context.WithCancel(ctx)
	case hasDeadline:
		ctx, r.cancel = context.WithDeadline(context.WithoutCancel(ctx), deadline)
	default:
		ctx, r.cancel = context.WithCancel(context.WithoutCancel(ctx))
	}
	r.request = x.r.Clone(context.WithValue(ctx, runKey{}, r))
	r.start(x.clientWriter(r.request), x.route.policy.MaxBodyBytes, r)
	if x.body != nil {
		r.request.Body = io.NopCloser(bytes.NewReader(x.body))
	} else if x.background {
		r.request.Body = http.NoBody
	}
	h := r.request.Header
	if x.traits.has(hasCookies) {
		if h["Cookie"] = append([]string(nil), x.sharedCookies()...); h["Cookie"] == nil {
			delete(h, "Cookie")
		}
	}
	validators := r.chooseValidators()
	if r.alone && r.validating == nil {
		return
	}
	if x.traits.has(hasValidators) {
		r.out.conditions = x.r.Header
	}
	delete(h, "If-None-Match")
	delete(h, "If-Modified-Since")
	// A range of a body that may be too large to store goes to the handler as it is.
	if x.fits || x.old != nil || !x.traits.has(hasRange) {
		delete(h, "Range")
		delete(h, "If-Range")
	}
	if validators.ETag != "" {
		h["If-None-Match"] = []string{validators.ETag}
	}
	if validators.LastModified != "" {
		h["If-Modified-Since"] = []string{validators.LastModified}
	}
}

// chooseValidators returns the handler's own validators of the old copy, if a
// 304 could renew that.
func (r *run) chooseValidators() (v rules.Validators) {
	old := r.x.old
	if old == nil || old.Status != http.StatusOK || r.x.r.Method != http.MethodGet || !old.Valid(&r.x.cache.log.Index) {
		return v
	}
	if v = old.Validators(rules.Identity); old.ETag != "" {
		v.ETag = ""
	}
	if old.Expired() { // a change within the second would not show in the date
		v.LastModified = ""
	}
	if v != (rules.Validators{}) {
		r.validating = old
	}
	return v
}
