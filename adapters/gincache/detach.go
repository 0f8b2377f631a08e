package gincache

import (
	"reflect"

	"github.com/gin-gonic/gin"

	"github.com/corral/corral/internal/detach"
	"github.com/corral/corral/middleware"
)

// chainFields are the unexported fields of gin.Context that hold the chain and
// the place in it. Copy clears them. This file is all that leans on gin's internals.
var chainFields = [...]string{"handlers", "index"}

// canDetach is false for a gin without those fields, which then refreshes in the foreground.
var canDetach = func() bool {
	context := reflect.TypeFor[gin.Context]()
	handlers, hasHandlers := context.FieldByName(chainFields[0])
	index, hasIndex := context.FieldByName(chainFields[1])
	return hasHandlers && hasIndex && handlers.Type == reflect.TypeFor[gin.HandlersChain]() && index.Type.Kind() == reflect.Int8
}()

// Detach copies the context with its chain, so that a refresh runs the inner
// middleware and the handler, and none of the outer middleware.
func (ch *chain) Detach() middleware.Chain {
	if !canDetach {
		return nil
	}
	c := (*gin.Context)(ch)
	copied := c.Copy()
	for _, value := range copied.Keys {
		// Login-cookie libraries keep the pooled writer, which will be another request's.
		if detach.Bound(value) {
			return nil
		}
	}
	for _, name := range chainFields {
		detach.CopyField(copied, c, name)
	}
	copied.Accepted = c.Accepted
	return (*chain)(copied)
}
