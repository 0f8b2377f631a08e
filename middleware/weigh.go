package middleware

import (
	"github.com/corral/corral/internal/entry"
	"github.com/corral/corral/internal/memory"
	"github.com/corral/corral/internal/reason"
	"github.com/corral/corral/internal/rules"
)

// use says what a request does about an item.
type use uint8

const (
	useNothing use = iota // look further
	useFresh              // answer with it
	useStale              // answer with it, though it has expired
	useShared             // answer with it: the request waited for its run
	useFailure            // answer with a stale copy, or else with it
	useVariant            // add the headers that it names to the key, and start over
	useHandler            // run the handler without waiting for anyone
	answered              // the request has had its answer, or has left
)

// finding is an item, its use to a request, and the reason to report.
type finding struct {
	item *memory.Item
	use  use
	why  reason.Code
}

// weigh decides what an item is to this request, wherever it came from. The
// source reason.Collapsed means that a flight handed it over from its run.
func (x *exchange) weigh(it *memory.Item, source reason.Code) finding {
	if it == nil {
		return finding{}
	}
	valid := it.Valid(&x.cache.log.Index)
	if x.renewing != nil {
		return x.weighForRefresh(it, valid, source)
	}
	overlapped := it.At > x.arrived && (x.waited || it.IsNote())
	herd := (source == reason.Collapsed || overlapped) && x.mayShare(it, valid)
	switch {
	case !valid && !herd:
		x.missed = reason.Purged
	case len(it.Vary) > 0 && len(rules.Union(x.vary, it.Vary)) > len(x.vary) && !x.sameVariant(it):
		return finding{item: it, use: useVariant}
	case it.Kind == entry.Response:
		return x.weighResponse(it, herd, source)
	default:
		return x.weighNote(it, herd)
	}
	return finding{}
}

// mayShare reports whether a run that the request waited for is recent enough
// for it. A purge that came after the request does not count against it, so a
// key that is purged constantly still answers.
func (x *exchange) mayShare(it *memory.Item, valid bool) bool {
	untouched := valid && !it.Expired()
	if x.heardPurges || x.arrived < it.Began+x.cache.options.OfflineTTL {
		return untouched || it.Since >= x.generation
	}
	return untouched && x.cache.log.Trusted(x.now) // it cannot tell which purges came before it
}

// sameVariant reports whether the request would select it among its key's responses.
func (x *exchange) sameVariant(it *memory.Item) bool {
	return it.Kind != entry.Variants && it.Variant == variantName(x.appendVariant(nil, it.Vary))
}

func (x *exchange) weighResponse(it *memory.Item, herd bool, source reason.Code) finding {
	transient := it.Flags.Has(entry.Transient)
	switch {
	case transient && !herd:
		return finding{}
	case x.traits.has(hasCredentials) && !it.Flags.Has(entry.Public):
		return finding{it, useHandler, reason.Credentials}
	case it.Flags.Has(entry.NoReuse):
		x.keepOld(it)
		return finding{it, useHandler, reason.NoCache}
	case herd:
		return finding{it, useShared, reason.Collapsed}
	}
	if source == reason.Collapsed {
		source = reason.Memory
	}
	left := it.StaleAt() - x.now
	switch {
	case !x.trusts(it):
		x.missed = reason.RedisDown
	case x.wishes != nil && x.refuses(it):
		x.missed = reason.Reload
	case left > 0:
		return finding{it, useFresh, source}
	case -left < it.StaleWhileRevalidate && (x.wishes == nil || !x.wishes.MaxAge.Set):
		return finding{it, useStale, reason.Refreshing}
	case x.wishes != nil && -left < x.wishes.MaxStale.Value && !it.Flags.Has(entry.NoStale):
		return finding{it, useStale, reason.MaxStale}
	default:
		x.missed = reason.Expired
	}
	x.keepOld(it)
	return finding{}
}

// trusts reports whether no purge can have returned that this instance has
// missed, or else whether the item is young enough for OfflineTTL.
func (x *exchange) trusts(it *memory.Item) bool {
	return x.cache.log.Trusted(x.now) || x.now < it.Began+x.cache.options.OfflineTTL
}

// refuses applies the request's own Cache-Control.
func (x *exchange) refuses(it *memory.Item) bool {
	w := x.wishes
	return w.NoCache || w.MaxAge.Set && x.now-it.At+it.Age >= w.MaxAge.Value ||
		w.MinFresh.Set && it.StaleAt()-x.now < w.MinFresh.Value
}

func (x *exchange) keepOld(it *memory.Item) {
	if x.old == nil || it.At > x.old.At {
		x.old = it
	}
}

// standIn returns the old copy, if it may answer in place of a failure.
func (x *exchange) standIn() *memory.Item {
	it := x.old
	if it == nil || !it.Valid(&x.cache.log.Index) {
		return nil
	}
	window := it.StaleIfError
	if x.wishes != nil && !it.Flags.Has(entry.NoStale) {
		window = max(window, x.wishes.StaleIfError.Value)
	}
	if it == x.renewing || window > 0 && x.cache.clock.Now() < it.StaleAt()+window {
		return it
	}
	return nil
}

func (x *exchange) weighNote(it *memory.Item, herd bool) finding {
	if it.Gone(x.now) && !herd {
		return finding{}
	}
	switch it.Kind {
	case entry.Pass:
		why := reason.Parse(it.Reason)
		if (!it.Flags.Has(entry.Personal) || x.traits.has(hasCredentials)) && (why != reason.Partial || x.traits.has(hasRange)) {
			return finding{it, useHandler, why}
		}
	case entry.Fits:
		x.fits = true
	case entry.LocalFailure:
		x.unlocked = x.unlocked || herd
	case entry.Failure:
		x.failures = max(x.failures, it.Failures)
		if !herd {
			break
		}
		// The first failure is tried once more. The second is the herd's answer.
		if x.standIn() != nil || it.Flags.Has(entry.Final) || x.firstFailure != 0 && x.firstFailure < it.Ended {
			return finding{it, useFailure, reason.Parse(it.Reason)}
		}
		x.firstFailure = max(x.firstFailure, it.Ended)
	default:
	}
	return finding{}
}
