package scenarios

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
	"github.com/corral/corral/values"
)

var impatientHour = values.Policy{TTL: time.Hour, FillTimeout: 2 * time.Second}

func TestLoadOnABorrowedSlotCanNest(t *testing.T) {
	inBubble(t, rig.Config{Options: middleware.Options{MaxFills: 1}}, func(t *testing.T, fleet *rig.Fleet, _ *rig.Pod) {
		gate := rig.NewGate(t)
		middle := newStock(t, fleet, "inner", impatientHour, numberedLoad).derived(fleet, forAnHour)
		outer := newStock(t, fleet, "outer", forAnHour, heldLoad(gate, 1, func(ctx context.Context, _, key, _ int) (string, error) {
			return middle.on[0].Get(ctx, key)
		}))
		lender := outer.start(t.Context(), 0, 1)
		synctest.Wait()
		borrower := middle.start(t.Context(), 0, 1)
		synctest.Wait()
		gate.Open()
		wantAll(t, "(v1)", lender, borrower)
	})
}

func TestNestedLoadUsesTheSlotOfARunThatWaitsForIt(t *testing.T) {
	inBubble(t, rig.Config{}, func(t *testing.T, fleet *rig.Fleet, _ *rig.Pod) {
		gate, limited := rig.NewGate(t), impatientHour
		limited.MaxFills = 1
		var teams *stock
		users := newStock(t, fleet, "user", limited, func(ctx context.Context, _, key, _ int) (string, error) {
			if key == 0 {
				return "boss", nil
			}
			return teams.on[0].Get(ctx, 1)
		})
		teams = newStock(t, fleet, "team", forAnHour, heldLoad(gate, 1, func(ctx context.Context, _, _, _ int) (string, error) {
			return users.on[0].Get(ctx, 0)
		}))
		team := teams.start(t.Context(), 0, 1)
		synctest.Wait()
		user := users.start(t.Context(), 0, 1)
		synctest.Wait()
		began := time.Now()
		gate.Open()
		wantAll(t, "boss", team, user)
		rig.Equal(t, "the wait", time.Since(began), 0)
	})
}

func TestGuestsErrorIsNotAUsers(t *testing.T) {
	inBubble(t, rig.Config{}, func(t *testing.T, fleet *rig.Fleet, _ *rig.Pod) {
		s := newStock(t, fleet, "s", forAnHour, func(ctx context.Context, _, _, _ int) (string, error) {
			user, _ := ctx.Value(callerKey{}).(string)
			if time.Sleep(time.Second); user == "" {
				return "", errors.New("log in first")
			}
			return user, nil
		})
		guests := s.herd(2)
		time.Sleep(1500 * time.Millisecond) // within the herd's second try
		wantAll(t, "alice", s.start(context.WithValue(t.Context(), callerKey{}, "alice"), 0, 1))
		wantAll(t, "log in first", guests...)
	})
}

func TestLongGetManyOfQuickLoadsSucceeds(t *testing.T) {
	for name, limit := range map[string]int{"no limit": 0, "MaxFills": 4} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, rig.Config{Options: middleware.Options{LockTTL: time.Second}}, func(t *testing.T, fleet *rig.Fleet, _ *rig.Pod) {
				s := newStock(t, fleet, "s", values.Policy{TTL: time.Hour, FillTimeout: time.Second, MaxFills: limit},
					func(context.Context, int, int, int) (string, error) {
						time.Sleep(100 * time.Millisecond)
						return "v", nil
					})
				wantAll(t, "1000", s.startCount(0, keyRange(0, 1000)...))
			})
		})
	}
}

func TestValueIsRefreshedThoughItsReaderHasTheLastSlot(t *testing.T) {
	inBubble(t, rig.Config{Options: middleware.Options{MaxFills: 1}}, func(t *testing.T, fleet *rig.Fleet, _ *rig.Pod) {
		inner := newBatchStock(t, fleet, revisable, nil)
		outer := newStock(t, fleet, "outer", revisable, func(ctx context.Context, _, key, _ int) (string, error) {
			defer time.Sleep(10 * time.Millisecond)
			return outcomeText(inner.on[0].GetMany(ctx, keyRange(0, key))), nil
		})
		for key, want := range []string{"map[0:v2]", "map[0:v4 1:v4]"} {
			<-outer.start(t.Context(), 0, key+1)
			rig.Must(t, inner.on[0].Expire(t.Context(), 0, 1))
			for range 10 {
				<-outer.start(t.Context(), 0, key+1)
				time.Sleep(time.Second)
			}
			outer.want(0, key+1, want)
		}
	})
}

func TestNothingMadeFromALoadThatWasCutOffIsStored(t *testing.T) {
	for name, broken := range map[string]func(context.Context){
		"FillTimeout": func(ctx context.Context) { <-ctx.Done() },
		"a panic":     func(context.Context) { panic("boom") },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, rig.Config{}, func(t *testing.T, fleet *rig.Fleet, _ *rig.Pod) {
				inner := newStock(t, fleet, "inner", impatientHour, func(ctx context.Context, _, _, load int) (string, error) {
					if load == 1 {
						broken(ctx)
						return "half", nil
					}
					return "whole", nil
				})
				outer := newStock(t, fleet, "outer", forAnHour, func(ctx context.Context, _, key, _ int) (string, error) {
					return <-inner.start(ctx, 0, key), nil // which recovers
				})
				<-outer.start(t.Context(), 0, 1)
				time.Sleep(time.Second)
				outer.want(0, 1, "whole")
			})
		})
	}
}
