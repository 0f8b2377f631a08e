package mixed

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/corral/corral/internal/scenarios/rig"
)

// The oracle compares only moments whose order is certain, such as a purge's
// return and a later request's start. A slow machine can hide a fault from it,
// but cannot make one.

// judge checks every exchange of the storm, and counts their reasons.
func (tr *trial) judge(reasons map[string]int) {
	faults := 0
	for _, x := range tr.exchanges {
		reasons[x.reply.Detail()]++
		if err := tr.check(x); err != nil {
			from, _ := tr.runOf(x.reply)
			tr.t.Errorf("%v\npod %d: %s %s %q\ngot %d (%s) from run %d, for request %s, with mishap %q",
				err, x.pod, x.method, x.target, x.header, x.reply.Status, x.reply.Header.Get("Cache-Status"), from.number, from.request, from.mishap)
			if faults++; faults == 3 {
				return
			}
		}
	}
}

func (tr *trial) check(x exchange) error {
	from, named := tr.runOf(x.reply)
	switch {
	case x.reply.Panic != nil:
		return tr.checkPanic(x)
	case x.broken && !x.left && !tr.couldFail(x.page):
		return errors.New("the connection was broken, though no run failed")
	case !named && (x.left || x.reply.Status >= 500 && tr.couldFail(x.page)):
		return nil
	case !named:
		return errors.New("no run gave this answer")
	case from.request == x.id && (x.cut() || from.mishap.fails()):
		return nil // as without a cache
	case from.request == x.id:
		return checkContent(x, from)
	case tr.policy.Shadow:
		return errors.New("under Shadow it is another request's answer")
	}
	if err := tr.checkSharing(x, from); err != nil || x.cut() || from.mishap.fails() {
		return err
	}
	return cmp.Or(checkContent(x, from), tr.checkPurges(x, from), tr.checkFreshness(x, from))
}

// cut reports whether the client knows that it may not have the whole answer.
func (x exchange) cut() bool { return x.left || x.broken }

// couldFail reports whether corral may have had to answer for a page with an error of its own.
func (tr *trial) couldFail(page int) bool {
	return tr.hasty() || tr.deadlines || len(tr.find(func(r run) bool { return r.page == page && r.mishap.fails() })) > 0
}

func (tr *trial) checkPanic(x exchange) error {
	cause, _ := x.reply.Panic.(error)
	own := tr.find(func(r run) bool { return r.request == x.id && r.mishap == latePanic })
	if errors.Is(cause, errHandler) && len(own) > 0 || errors.Is(cause, http.ErrAbortHandler) && (x.left || tr.couldFail(x.page)) {
		return nil
	}
	return fmt.Errorf("the request panicked: %v", x.reply.Panic)
}

// checkContent checks that the reply is the run's answer, or the part of it that was asked for.
func checkContent(x exchange, from run) error {
	asked, status, body := x.request().Header, from.status, from.body
	switch {
	case from.view != x.view:
		return fmt.Errorf("the answer is for %+v, and the request for %+v", from.view, x.view)
	case x.reply.Status == http.StatusNotModified && asked.Get("If-None-Match") == from.etag:
		return nil
	case x.reply.Status == http.StatusPartialContent && asked.Get("Range") != "" && status == 200:
		status, body = http.StatusPartialContent, body[rangeFrom:rangeTo]
	}
	if x.reply.Status != status {
		return fmt.Errorf("the run's status was %d", status)
	}
	if coding := x.reply.Header.Get("Content-Encoding"); !strings.Contains(asked.Get("Accept-Encoding"), coding) {
		return fmt.Errorf("the client does not accept %s", coding)
	}
	if x.method == http.MethodHead {
		return nil
	}
	if length := x.reply.Header.Get("Content-Length"); length != "" && length != fmt.Sprint(len(x.reply.Body)) {
		return fmt.Errorf("the body has %d bytes of %s", len(x.reply.Body), length)
	}
	if got, err := decode(x.reply); err != nil || got != body {
		return fmt.Errorf("the body is %d bytes, %.120q (error: %w), and the run's %d bytes, %.120q", len(got), got, err, len(body), body)
	}
	return nil
}

func decode(reply rig.Reply) (string, error) {
	var reader io.Reader = strings.NewReader(reply.Body)
	var err error
	switch reply.Header.Get("Content-Encoding") {
	case "gzip":
		reader, err = gzip.NewReader(reader)
	case "zstd":
		reader, err = zstd.NewReader(reader, zstd.WithDecoderConcurrency(1))
	}
	if err != nil {
		return "", err
	}
	body, err := io.ReadAll(reader)
	return string(body), err
}

// checkSharing checks that another request's run may answer this one.
func (tr *trial) checkSharing(x exchange, from run) error {
	p := tr.pages[from.page]
	byTTL := tr.policy.TTL > 0 && from.status != http.StatusFound
	switch {
	case from.page != x.page || from.view.Visitor != x.view.Visitor:
		return fmt.Errorf("the answer is for %+v, and the request for %+v", from.view, x.view)
	case x.reply.Header.Get("X-Request-Id") != "":
		return errors.New("it has another request's ID")
	case from.mishap.fails() && x.reply.Status < 500 && !x.cut():
		return errors.New("a failed run looks like a success")
	case from.mishap.fails():
		return nil
	case from.mishap == refusal || from.mishap == cookie || p.Control == "private" || p.Control == "no-store":
		return errors.New("the answer was for its own client")
	case p.Control == "" && !byTTL && from.status != http.StatusNotFound:
		return errors.New("the answer could not be stored, so it may not be shared")
	}
	return nil
}

func isStale(x exchange) bool { return strings.HasPrefix(x.reply.Detail(), "stale-") }
func isHit(x exchange) bool   { return x.reply.Detail() == "memory" || x.reply.Detail() == "redis" }

func (tr *trial) checkPurges(x exchange, from run) error {
	for _, p := range tr.purges {
		if p.page != x.page && p.page != allPages || !p.returned.Before(x.sent) {
			continue
		}
		if from.began.Before(p.called) && (!p.soft || !isStale(x)) {
			return fmt.Errorf("the run began %v before a purge (soft: %v) that had returned", p.called.Sub(from.began), p.soft)
		}
		holdOff := tr.options.PurgeHoldOff
		heldOff := from.began.After(p.returned) && from.began.Before(p.called.Add(holdOff-tr.slack))
		renewed := slices.ContainsFunc(tr.purges, func(later purge) bool { // each purge begins the hold-off anew
			return (later.page == x.page || later.page == allPages) && later.returned.After(p.returned) && later.called.Before(from.began)
		})
		if past := x.sent.Sub(p.returned.Add(holdOff)); heldOff && !renewed && isHit(x) && past > tr.slack {
			return fmt.Errorf("the run began in a purge's hold-off, which ended %v before the request", past)
		}
	}
	return nil
}

func (tr *trial) checkFreshness(x exchange, from run) error {
	usable := tr.lifetime(from)
	switch {
	case x.reply.Detail() == "stale-while-revalidate" && tr.policy.StaleWhileRevalidate > 0:
		usable += tr.policy.StaleWhileRevalidate
	case x.reply.Detail() == "stale-if-error" && tr.policy.StaleIfError+tr.policy.StaleWhileRevalidate+tr.policy.RefreshAhead > 0,
		x.reply.Detail() == "stale-if-error" && tr.policy.Verify > 0:
		// A request whose refresh or trial fails in the foreground gets the copy that it could have had at once.
		usable += max(tr.policy.StaleIfError, tr.policy.StaleWhileRevalidate)
	case isStale(x):
		return errors.New("nothing allows a stale answer")
	case !isHit(x):
		return nil // a waiter may be woken at any time
	}
	// The run had ended by the time that its own request, or any hit on it, was answered.
	for _, other := range tr.exchanges {
		if other.reply.Header.Get("X-Run") == x.reply.Header.Get("X-Run") && (other.id == from.request || isHit(other) || isStale(other)) {
			if age := x.sent.Sub(other.got); age > usable+tr.slack {
				return fmt.Errorf("the answer was over %v old, and usable for %v", age, usable)
			}
		}
	}
	return nil
}

// lifetime returns the longest that a run's answer is fresh.
func (tr *trial) lifetime(from run) time.Duration {
	switch control := tr.pages[from.page].Control; {
	case strings.HasSuffix(control, "=3600"):
		return time.Hour
	case control == "max-age=0" || control == "no-cache":
		return 0
	case from.status == http.StatusNotFound:
		return tr.policy.NotFoundTTL + tr.policy.Jitter
	}
	return tr.policy.TTL + tr.policy.Jitter
}
