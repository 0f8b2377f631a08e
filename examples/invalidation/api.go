package main

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"

	"github.com/gin-gonic/gin"

	"github.com/corral/corral/middleware"
)

// A note shows in three responses, and each has a tag.
const listTag = "notes"

func noteTag(id string) string     { return "note:" + id }
func ownerTag(owner string) string { return "notes-of:" + owner }

type api struct {
	cache *middleware.Cache
	db    database
}

func (a api) list(c *gin.Context) {
	middleware.Tag(c.Writer, listTag)
	notes, err := a.db.all(c.Request.Context())
	reply(c, http.StatusOK, notes, err)
}

func (a api) listOwn(c *gin.Context) {
	middleware.Tag(c.Writer, ownerTag(user(c)))
	notes, err := a.db.all(c.Request.Context())
	reply(c, http.StatusOK, slices.DeleteFunc(notes, func(n note) bool { return n.Owner != user(c) }), err)
}

func (a api) show(c *gin.Context) {
	middleware.Tag(c.Writer, noteTag(c.Param("id"))) // a 404 too, so that create purges it
	n, err := a.db.get(c.Request.Context(), c.Param("id"))
	reply(c, http.StatusOK, n, err)
}

func (a api) create(c *gin.Context) { a.write(c, c.PostForm("id"), a.db.insert, http.StatusCreated) }
func (a api) update(c *gin.Context) { a.write(c, c.Param("id"), a.db.update, http.StatusOK) }
func (a api) remove(c *gin.Context) { a.write(c, c.Param("id"), a.db.remove, http.StatusNoContent) }

// write commits, purges and answers, in that order. A read could undo an earlier
// purge, and the client could outrun a later one.
func (a api) write(c *gin.Context, id string, commit func(context.Context, note) error, status int) {
	ctx := context.WithoutCancel(c.Request.Context()) // a client that leaves must not stop the purge
	n := note{ID: id, Owner: user(c), Text: c.PostForm("text")}
	err := commit(ctx, n)
	if err == nil {
		// The write stands if the purge fails: corral delivers it when Redis is back.
		if err := a.cache.Purge(ctx, listTag, noteTag(n.ID), ownerTag(n.Owner)); err != nil {
			slog.Warn("other instances may serve an old note for now", "error", err)
		}
	}
	reply(c, status, n, err)
}

func reply(c *gin.Context, status int, body any, err error) {
	if refused, ok := errors.AsType[*refusal](err); ok {
		c.JSON(refused.status, gin.H{"error": refused.text})
	} else if err != nil {
		_ = c.AbortWithError(http.StatusInternalServerError, err)
	} else {
		c.JSON(status, body)
	}
}
