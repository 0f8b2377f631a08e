// Package gincache puts a corral cache in a gin handler chain.
package gincache

import (
	"errors"
	"net/http"
	"reflect"

	"github.com/gin-gonic/gin"

	"github.com/corral/corral/internal/watch"
	"github.com/corral/corral/middleware"
)

// Option replaces one of a policy's functions with one that reads the gin context.
type Option func(*middleware.Hooks)

// Partition is [middleware.Policy.Partition], for an identity that outer
// middleware has verified and put in the context.
func Partition(f func(*gin.Context) string) Option {
	return func(h *middleware.Hooks) { h.Partition = hook(f) }
}

// Key is [middleware.Policy.Key].
func Key(f func(*gin.Context) string) Option {
	return func(h *middleware.Hooks) { h.Key = hook(f) }
}

// Skip is [middleware.Policy.Skip].
func Skip(f func(*gin.Context) bool) Option {
	return func(h *middleware.Hooks) { h.Skip = hook(f) }
}

func hook[T string | bool](f func(*gin.Context) T) func(middleware.Chain) T {
	if f == nil {
		return nil
	}
	return func(c middleware.Chain) T { return f((*gin.Context)(c.(*chain))) }
}

// New returns gin middleware that caches the rest of the chain by the policy,
// for one route or through Use. It panics on a bad policy, with a message that
// names the field and the mend.
//
// A hit skips everything after it in the chain, so put authentication before it.
func New(cache *middleware.Cache, policy middleware.Policy, options ...Option) gin.HandlerFunc {
	var hooks middleware.Hooks
	for _, option := range options {
		option(&hooks)
	}
	route, err := cache.Route(policy, hooks)
	if err != nil {
		panic(err)
	}
	return func(c *gin.Context) {
		ran, err := route.Serve(c.Writer, c.Request, (*chain)(c))
		if !ran {
			c.Abort()
		}
		if err != nil {
			replay(c, err)
		}
		if !c.Writer.Written() {
			if h := c.Writer.Header(); h[writtenField] != nil {
				delete(h, writtenField)
				c.Writer.WriteHeaderNow()
			}
		}
	}
}

// chain is the rest of a request's handlers. It is the context itself under
// another name, so that handing it to the cache allocates nothing.
type chain gin.Context

func (ch *chain) Pattern(*http.Request) string { return (*gin.Context)(ch).FullPath() }

// ValueMaps returns the context's keys, whose type depends on gin's version.
func (ch *chain) ValueMaps() (byName map[string]any, byKey map[any]any) {
	byName, _ = any(ch.Keys).(map[string]any)
	byKey, _ = any(ch.Keys).(map[any]any)
	return byName, byKey
}

func (ch *chain) Next(w http.ResponseWriter, r *http.Request) error {
	c := (*gin.Context)(ch)
	outer, request, known := c.Writer, c.Request, len(c.Errors)
	inner := &writer{ResponseWriter: w, status: outer.Status(), size: unwritten, context: c}
	defer func() { // also after a panic, or Recovery would answer into the cache
		// What the chain has put in a run's request must not outlive the run.
		if c.Writer = outer; r != request && (c.Request == r || watch.Of(r.Context()) != nil) {
			c.Request = request
		}
	}()
	c.Writer, c.Request = inner, r
	c.Next()

	// An error is only for the log if a body came after it, and the chain went on.
	cutShort := inner.status < http.StatusBadRequest && (c.IsAborted() || len(c.Errors) > inner.errorsAtFirstByte)
	failed := len(c.Errors) > known && (inner.size <= 0 || cutShort)
	// gin answers an unmatched route itself, and HandleContext writes past the cache.
	// A status alone is an answer, unless it is the 200 that gin starts with.
	open := !inner.Written() && (c.FullPath() == "" || inner.status == http.StatusOK && len(w.Header()["Content-Length"]) == 0)
	if !open {
		inner.end()
	}
	switch {
	case failed:
		left := make(leftErrors, 0, len(c.Errors)-known)
		for _, e := range c.Errors[known:] {
			left = append(left, *e)
		}
		c.Errors = c.Errors[:known] // they come back unless an old copy stands in
		return left
	case open:
		return middleware.ErrUnanswered
	}
	return nil
}

// ginsWriter is the type of a writer that no middleware has wrapped.
var ginsWriter = reflect.TypeOf(new(gin.Context).Copy().Writer)

func (*chain) Commit(w http.ResponseWriter) {
	delete(w.Header(), writtenField)
	if outer, ok := w.(gin.ResponseWriter); ok && reflect.TypeOf(w) == ginsWriter {
		outer.WriteHeaderNow()
	} else if ok { // a wrapper may finish the header at its first write
		_, _ = outer.Write(nil)
	}
}

// leftErrors are the errors that a run left for outer middleware to render.
type leftErrors []gin.Error

func (l leftErrors) Error() string { return l[0].Error() }

// replay gives a request its own copies of a run's errors.
func replay(c *gin.Context, err error) {
	left, _ := errors.AsType[leftErrors](err)
	for _, e := range left {
		c.Errors = append(c.Errors, &e)
	}
}
