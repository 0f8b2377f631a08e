package gincache

import (
	"reflect"

	"github.com/gin-gonic/gin"

	"github.com/corral/corral/internal/watch"
	"github.com/corral/corral/middleware"
)

// These unexported fields of gin.Context hold the chain and the place in it.
// Copy clears them. This file is all that leans on gin's internals.
var (
	handlersField, _ = reflect.TypeFor[gin.Context]().FieldByName("handlers")
	indexField, _    = reflect.TypeFor[gin.Context]().FieldByName("index")
)

// canDetach is false for a gin without those fields, which then refreshes in the foreground.
var canDetach = handlersField.Type == reflect.TypeFor[gin.HandlersChain]() && indexField.Type == reflect.TypeFor[int8]()

// Detach copies the context with its chain, so that a refresh runs the inner
// middleware and the handler, and none of the outer middleware.
func (ch *chain) Detach() middleware.Chain {
	if !canDetach {
		return nil
	}
	c := (*gin.Context)(ch)
	copied := c.Copy()
	watch.CopyField(copied, c, handlersField.Index)
	watch.CopyField(copied, c, indexField.Index)
	copied.Accepted = c.Accepted
	return (*chain)(copied)
}
