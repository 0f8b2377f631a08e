package link

import (
	"context"
	"slices"
	"testing"

	"github.com/redis/go-redis/v9"
)

func ping() redis.Cmder { return redis.NewStatusCmd(context.Background(), "ping") }

func TestQueueKeepsOrderAndBoundsPipelines(t *testing.T) {
	q, later := newQueue(), context.WithoutCancel(t.Context())
	var queued, sent []redis.Cmder
	for i := range 2*maxBatch + 20 {
		bounded := t.Context()
		if i >= 2*maxBatch+10 {
			bounded = later
		}
		queued = append(queued, ping())
		q.add(bounded, queued[i])
	}
	var sizes []int
	for len(q.ready) > 0 {
		<-q.ready
		var taken load
		q.moveTo(&taken)
		sent, sizes = append(sent, taken.cmds...), append(sizes, len(taken.cmds))
	}
	if !slices.Equal(sent, queued) || !slices.Equal(sizes, []int{maxBatch, maxBatch, 20}) {
		t.Errorf("pipelines of %v; in order: %v", sizes, slices.Equal(sent, queued))
	}
}

func TestCallsKeepTheirOwnDeadlinesInOnePipeline(t *testing.T) {
	q := newQueue()
	short, expire := context.WithCancel(t.Context())
	early, late := q.add(short, ping()), q.add(t.Context(), ping())
	var taken load
	q.moveTo(&taken)
	if expire(); early.wait(context.Background()) {
		t.Error("a call was answered before any reply")
	}
	if late.wait(short) {
		t.Error("a caller that has left was answered")
	}
	if taken.answer(); early.wait(t.Context()) || !late.wait(t.Context()) {
		t.Errorf("answered: %v past its deadline, %v within it", early.answered, late.answered)
	}
}

func TestFullQueueRefusesUntilASenderMakesRoom(t *testing.T) {
	q, cmd := newQueue(), ping()
	for range maxQueue {
		q.add(t.Context(), cmd)
	}
	if q.add(t.Context(), cmd) != nil {
		t.Error("a full queue took a call")
	}
	if q.moveTo(&load{}); q.add(t.Context(), cmd) == nil {
		t.Error("a queue with room refused a call")
	}
}

func TestLongBacklogLosesOnlyItsDeadCalls(t *testing.T) {
	ended, end := context.WithCancel(t.Context())
	end()
	for _, c := range []struct{ dead, alive, sent int }{
		{maxBatch, maxBatch, 2 * maxBatch}, {3 * maxLate, maxBatch, maxLate}, {maxLate, 2 * maxLate, 2 * maxLate},
	} {
		q, cmd, sent := newQueue(), ping(), 0
		for range c.dead {
			q.add(ended, cmd)
		}
		for range c.alive {
			q.add(t.Context(), cmd)
		}
		for q.size() > 0 {
			var taken load
			q.moveTo(&taken)
			sent += len(taken.cmds)
		}
		if sent != c.sent {
			t.Errorf("of %d dead and %d live calls, %d were sent; want %d", c.dead, c.alive, sent, c.sent)
		}
	}
}
