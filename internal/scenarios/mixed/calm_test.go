package mixed

import (
	"fmt"
	"time"

	"github.com/corral/corral/internal/scenarios/rig"
)

// These checks follow the storm.

// wantNothingHeld waits until no run, waiter, byte in flight or lock is left.
func (tr *trial) wantNothingHeld() {
	t := tr.t
	rig.Until(t, "no handler runs", func() bool { return tr.running.Load() == 0 })
	for _, pod := range tr.fleet.Pods {
		rig.Until(t, "nothing waits", func() bool { return pod.Stats().Waiting == 0 })
		rig.Until(t, "no bytes are in flight", func() bool { return pod.Stats().InFlightBytes == 0 })
	}
	rig.Until(t, "no lock is held", func() bool {
		locks, err := tr.fleet.Pods[0].Client.Keys(t.Context(), tr.fleet.Options.Namespace+":*:lock").Result()
		return err == nil && len(locks) == 0
	})
}

// wantOneRunForEachChange checks that the cache saves work, which the oracle
// cannot: with every page storable, equivalent requests cost one run on a cold
// key and one after an expiry.
func (tr *trial) wantOneRunForEachChange() {
	tr.calm.Store(true)
	d := newDice(tr.seed, calmStream)
	for index, p := range tr.pages {
		if tr.hasty() || tr.policy.Shadow || tr.policy.Verify > 0 || p.Size > 50<<10 && (tr.policy.MaxBodyBytes != 0 || tr.options.MemoryBytes != 0) {
			continue // it need not be stored, or runs to be compared
		}
		allowed := 1
		if p.User {
			allowed = pods // each may need a run to learn what the handler asks for
		}
		for _, state := range []string{"cold", "expired"} {
			if state == "expired" {
				rig.Must(tr.t, tr.fleet.Pods[0].Expire(tr.t.Context(), tagOf(index)))
			}
			time.Sleep(tr.options.PurgeHoldOff + tr.slack) // it is the passing of this time that is needed
			if runs := tr.runsToServe(d, index, state); runs > allowed {
				tr.t.Errorf("equivalent requests for page %d, which was %s, cost %d runs", index, state, runs)
			}
		}
	}
}

// runsToServe asks for a page until eight answers have come from new runs, and counts those runs.
func (tr *trial) runsToServe(d dice, index int, id string) int {
	began, served := time.Now(), 0
	rig.Until(tr.t, "the page is served from a new run", func() bool {
		header := append(incidentalHeader(d), "Accept", "text/html", "X-Request-Id", id)
		reply := pick(d, tr.fleet.Pods...).Go(tr.t.Context(), pathOf(index)+"?n=calm", header...).Wait()
		from, named := tr.runOf(reply)
		if body, err := decode(reply); err != nil || !named || reply.Panic != nil || reply.Status != 200 || body != from.body {
			tr.t.Fatalf("page %d is %d %.80q (panic %v; error %v)", index, reply.Status, body, reply.Panic, err)
		}
		if from.began.After(began) {
			served++
		}
		return served == 8
	})
	return len(tr.find(func(r run) bool { return r.page == index && r.request == id }))
}

// wantEverySlotFree checks that each pod can start as many runs as its limit allows, and no more.
func (tr *trial) wantEverySlotFree() {
	tr.wantNothingHeld()
	if tr.slots() == 0 {
		return
	}
	if tr.hasty() { // runs cannot be held for long enough to count them
		tr.held.Open()
		for i, pod := range tr.fleet.Pods {
			rig.Until(tr.t, "a slot is free", func() bool { return pod.Get(fmt.Sprint("/held?pod=", i)).Body == "held" })
		}
		return
	}
	var calls rig.Calls
	for _, pod := range tr.fleet.Pods {
		for range tr.slots() + 1 {
			calls = append(calls, pod.Go(tr.t.Context(), fmt.Sprint("/held?call=", len(calls))))
		}
	}
	rig.Until(tr.t, "every slot is taken", func() bool { return tr.running.Load() >= int64(pods*tr.slots()) })
	tr.fleet.AwaitWaiting(pods)
	rig.Equal(tr.t, "runs at once", tr.running.Load(), int64(pods*tr.slots()))
	tr.held.Open()
	calls.Want(200, "held")
}
