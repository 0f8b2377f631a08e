package serve

import (
	"context"
	"net/http"

	"github.com/corral/corral/internal/watch"
)

// Tag adds tags to the response that w belongs to.
func Tag(w http.ResponseWriter, tags []string) {
	h := w.Header()
	if run := watch.Adopter(h); run != nil {
		run.Tag(tags...)
		return
	}
	for {
		switch wrapper := w.(type) {
		case *recorder:
			wrapper.owner.onTags(tags)
			return
		case *clientWriter: // a bypass, from which another run may be making its page
			if run := watch.Of(wrapper.ctx); run != nil {
				run.Tag(tags...)
			} else if wrapper.effects != nil {
				wrapper.effects.tag(tags)
			}
			return
		case interface{ Unwrap() http.ResponseWriter }:
			w = wrapper.Unwrap()
		default:
			watch.PutTags(h, tags)
			return
		}
	}
}

// TagContext adds tags to the run that ctx belongs to, or else to its bypass.
func TagContext(ctx context.Context, tags []string) {
	if run := watch.Within(ctx); run != nil {
		run.Tag(tags...)
		return
	}
	for e := effectsWithin(ctx); e != nil; e = e.outer {
		e.tag(tags)
	}
}
