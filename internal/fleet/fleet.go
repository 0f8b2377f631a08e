// Package fleet lets an instance ask the others about themselves. It uses the
// link's channels, so it costs nothing while nobody asks.
package fleet

import (
	"bytes"
	"compress/flate"
	"context"
	"crypto/rand"
	"io"
	"strings"
	"sync"

	"github.com/corral/corral/internal/link"
	"github.com/corral/corral/internal/purge"
)

// A question is "ticket asker", and an answer "ticket instance report". Earlier releases ignore both.
const (
	questionTopic link.Topic = 'q'
	answerTopic   link.Topic = 'a'
)

const (
	// maxPacked bounds a report on the wire. Purges share the subscription, and
	// Redis ends one that falls too far behind.
	maxPacked = 256 << 10
	maxReport = 16 << 20
)

// Roll calls the roll of a namespace, and answers for this instance. It is safe for concurrent use.
type Roll struct {
	// ID names this instance.
	ID string

	link     *link.Link // nil without Redis
	log      *purge.Log
	describe func() []byte
	calls    sync.Map // a ticket → chan string, of the answers to it
}

// New returns a Roll that answers with what describe returns. Call it before l.Listen.
func New(l *link.Link, log *purge.Log, describe func() []byte) *Roll {
	r := &Roll{ID: rand.Text()[:16], link: l, log: log, describe: describe}
	if l != nil {
		r.ID = l.ID
		l.HandleAside(questionTopic, r.answer)
		l.Handle(answerTopic, r.hear)
	}
	return r
}

// Call returns the report of each live instance by its ID, and nil for one that
// has not answered within the link's timeout. With an error it has only this one's.
func (r *Roll) Call(ctx context.Context) (map[string][]byte, error) {
	reports := map[string][]byte{}
	if r.link == nil || r.log.Following() {
		reports[r.ID] = r.describe()
	}
	if r.link == nil {
		return reports, nil
	}
	r.link.AwaitReady(ctx)
	members, err := r.log.Members(ctx)
	silent := map[string]bool{}
	for _, id := range members {
		if id != r.ID {
			reports[id], silent[id] = nil, true
		}
	}
	if len(silent) == 0 || r.link.Has(link.NoChannels) {
		return reports, err
	}

	// The room to spare is for those who have joined since.
	ticket, answers := rand.Text(), make(chan string, 2*len(members))
	r.calls.Store(ticket, answers)
	defer r.calls.Delete(ticket)
	r.link.Tell(r.link.Everyone(), questionTopic, ticket+" "+r.ID)
	ctx, cancel := context.WithTimeout(ctx, r.link.Timeout)
	defer cancel()
	for len(silent) > 0 {
		select {
		case answer := <-answers:
			// Channels span Redis's databases, so a stranger may answer too.
			if id, packed, _ := strings.Cut(answer, " "); silent[id] {
				delete(silent, id)
				reports[id] = unpack(packed)
			}
		case <-ctx.Done():
			return reports, nil
		}
	}
	return reports, nil
}

// InUse reports whether an instance has served or purged in the namespace lately.
func (r *Roll) InUse(ctx context.Context) (bool, error) {
	if r.link == nil {
		return true, nil
	}
	r.link.AwaitReady(ctx)
	return r.log.Exists(ctx)
}

func (r *Roll) answer(question string) {
	if ticket, asker, _ := strings.Cut(question, " "); asker != r.ID && r.log.Following() {
		r.link.Tell(r.link.Channel(asker), answerTopic, ticket+" "+r.ID+" "+pack(r.describe()))
	}
}

func (r *Roll) hear(message string) {
	ticket, answer, _ := strings.Cut(message, " ")
	if answers, open := r.calls.Load(ticket); open {
		select {
		case answers.(chan string) <- answer:
		default:
		}
	}
}

// pack returns "" for a report that is too large.
func pack(report []byte) string {
	var packed bytes.Buffer
	w, _ := flate.NewWriter(&packed, flate.BestSpeed) // neither that level nor a Buffer can fail
	_, _ = w.Write(report)
	if _ = w.Close(); packed.Len() > maxPacked {
		return ""
	}
	return packed.String()
}

func unpack(packed string) []byte {
	report, err := io.ReadAll(io.LimitReader(flate.NewReader(strings.NewReader(packed)), maxReport))
	if err != nil {
		return nil
	}
	return report
}
