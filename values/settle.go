package values

import (
	"cmp"
	"errors"
	"net/http"
	"slices"

	"github.com/corral/corral/internal/codec"
	"github.com/corral/corral/internal/engine"
	"github.com/corral/corral/internal/entry"
	"github.com/corral/corral/internal/reason"
	"github.com/corral/corral/internal/stats"
)

var errNoWayBack = errors.New("it cannot be decoded from its own bytes")

// verdict is what a load has shown that holds for all its keys.
type verdict struct {
	tags, asked []string
	// personal names the context values that it has read and that are not shared.
	personal []string
	// void is why its result says nothing about its keys, and private why that is for its own caller only.
	void, private reason.Code
	late          bool
}

func (l *load[K, V]) judge() (v verdict) {
	var within bool
	v.tags, within = l.ctx.Tags()
	if v.asked = l.ctx.Asked(nil); !l.group.policy.Public {
		v.personal = l.ctx.Personal()
	}
	switch v.private = l.ctx.Refusal(); {
	case len(v.personal) > 0:
		v.private = reason.ContextValue
	case !within:
		v.private = cmp.Or(v.private, reason.TagLimit)
	}
	v.late = l.group.cache.Engine.Now()-l.members[0].Fill.Began() >= l.group.policy.FillTimeout
	switch {
	case l.group.cache.Engine.Closed():
		v.void = reason.Closed
	case l.missed() != "":
		v.void = reason.ContextValue
	case !v.late && l.ctx.Interrupted() != nil: // it may have stopped midway, and not for the key's sake
		v.void = reason.ClientGone
	}
	return v
}

// settle settles one key's fill with the loader's answer, and says what that counts as.
func (l *load[K, V]) settle(i int, v *verdict) {
	fill, o := l.members[i].Fill, &l.outcomes[i]
	o.Outcome, o.Why = stats.Miss, fill.Missed()
	switch {
	case v.void != reason.None:
		fill.Abandon(v.void)
	case l.crashed != nil:
		l.fail(i, reason.Panic, nil)
	case v.late, fill.Ending() != nil:
		l.fail(i, reason.Timeout, nil)
	case o.failed() && v.private != reason.ContextValue && v.private != reason.NoStore:
		l.fail(i, reason.HandlerError, o.err)
	case v.private != reason.None:
		pass(fill, v.private, v)
	default:
		l.keep(i, v)
	}
	ending := fill.Ending()
	o.Why, o.Failed = cmp.Or(ending.Why, o.Why), ending.Failed || o.failed()
	if o.Why == reason.ContextValue || o.Why == reason.Closed {
		o.Outcome = stats.Bypass
	}
}

// fail settles a fill whose load has failed. err cannot cross Redis, so that it
// keeps its identity. Any goroutine may call it.
func (l *load[K, V]) fail(i int, why reason.Code, err error) {
	l.members[i].Fill.Fail(why, func() (entry.Entry, []byte, error) {
		if !l.group.policy.Public && len(l.ctx.Personal()) > 0 { // one caller's failure is not another's
			return entry.Entry{Kind: entry.Pass, Flags: entry.Personal, Terms: entry.Terms{Asked: l.ctx.Asked(nil)}}, nil, nil
		}
		// A second try would hand the panic to a waiter.
		e := entry.Entry{Status: http.StatusInternalServerError, Flags: entry.Final.If(why == reason.Panic)}
		e.Terms.Asked = l.ctx.Asked(nil) // it says nothing about callers with those values
		return e, nil, err
	})
}

// pass settles a fill whose result is for its own caller only.
func pass(fill *engine.Fill, why reason.Code, v *verdict) {
	note := entry.Entry{Kind: entry.Pass}
	if len(v.personal) > 0 { // it says nothing about callers without those values
		note.Flags, note.Terms.Asked = entry.Personal, v.asked
	}
	fill.Pass(why, note)
}

// keep settles a fill with a result to share, if that can be stored.
func (l *load[K, V]) keep(i int, v *verdict) {
	g, fill, o := l.group, l.members[i].Fill, &l.outcomes[i]
	e, err := g.describe(o.answer)
	var record engine.Record
	if err == nil {
		e.Tags, e.Terms.Asked = append(slices.Clip(v.tags), l.tags[i]), v.asked
		if record = fill.Seal(e, nil, nil); record.Payload == nil {
			_, err = g.payloadOf(record.Item)
			err = errors.Join(errNoWayBack, err)
		}
	}
	if err != nil {
		g.unstorable.Do(func() { g.cache.Logger.Warn("corral: a value is not stored", "route", g.tally.Name, "error", err) })
		why := reason.Unreadable
		if errors.Is(err, codec.ErrTooLarge) {
			why = reason.TooLarge
		}
		pass(fill, why, v)
		return
	}
	switch {
	case record.IsNote():
		o.Why = reason.NoFreshness
	case fill.Superseded(record):
		o.Why = reason.Superseded
	default:
		o.Stored = true
	}
	l.items[i] = record.Item
	o.Stored = fill.Commit(record) && o.Stored
}
