package scenarios

import (
	"context"
	"encoding/hex"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/corral/corral/internal/scenarios/redistest"
	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
)

// These tests are about the user's code that corral calls, other than the handler.

// tracingHook prints each command before it is sent, as tracers do.
type tracingHook struct{ spans *rig.Log }

func (h tracingHook) print(cmds ...redis.Cmder) {
	for _, cmd := range cmds {
		fmt.Fprintln(h.spans, cmd.String())
		fmt.Fprintln(h.spans, cmd.Args()...)
	}
}

func (tracingHook) DialHook(next redis.DialHook) redis.DialHook { return next }

func (h tracingHook) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error { h.print(cmd); return next(ctx, cmd) }
}

func (h tracingHook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error { h.print(cmds...); return next(ctx, cmds) }
}

func TestRedisHooksCannotPrintABody(t *testing.T) {
	const secret = "account 4711"
	eachCase(t, map[string]int{"stored": 200, "for its herd only": 404, "a failure": 500}, func(t *testing.T, f rig.Framework, status int) {
		var spans rig.Log
		gate, body := rig.NewGate(t), strings.Repeat(secret, 100)
		fleet := f.Start(t, rig.Config{
			Pods: 2, Policy: policy{Partition: oneTenant},
			Connect: func() redis.UniversalClient {
				client := rig.Redis.Client()
				client.AddHook(tracingHook{&spans})
				return client
			},
			Handler: rig.Held(gate, 1, func(w http.ResponseWriter, _ *http.Request, _ int) {
				w.WriteHeader(status)
				fmt.Fprint(w, body)
			}),
		})
		herd := fleet.Herd(4, "/")
		fleet.AwaitWaiting(3)
		gate.Open()
		herd.Want(status, body)
		rig.Equal(t, "the hook saw commands", strings.Contains(spans.String(), fleet.Options.Namespace), true)
		for _, form := range []string{secret, hex.EncodeToString([]byte(secret)), strings.Trim(fmt.Sprintf("%d", []byte(secret)), "[]")} {
			rig.Equal(t, "the hook printed "+form, strings.Contains(spans.String(), form), false)
		}
	})
}

func TestObserverThatPanicsAfterARefreshEndsNothing(t *testing.T) {
	c := rig.Config{Policy: policy{StaleWhileRevalidate: time.Hour, MaxFills: 1}, Options: options{Observe: func(_ context.Context, e middleware.Event) {
		if e.Kind == middleware.RefreshEvent {
			panic("observer")
		}
	}}}
	inBubble(t, c, func(_ *testing.T, _ *rig.Fleet, pod *rig.Pod) {
		for _, want := range []string{"run 1", "run 1", "run 2", "run 3"} {
			pod.Get("/").OK(want)
			time.Sleep(2 * time.Minute)
		}
	})
}

func TestObserverThatPanicsAtARedisErrorEndsNothing(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		var errs atomic.Int64
		pod := f.Start(t, rig.Config{Proxied: true, Options: options{Observe: func(_ context.Context, e middleware.Event) {
			if e.Kind == middleware.RedisErrorEvent {
				errs.Add(1)
				panic("observer")
			}
		}}}).Pods[0]
		pod.Proxy.Set(redistest.Cut)
		rig.Until(t, "a heartbeat has failed", func() bool { return errs.Load() > 0 })
		pod.Proxy.Set(redistest.Forward)
		pod.AwaitOnline()
		pod.Get("/").OK("run 1")
	})
}

// brokenWriter panics when it is given a body.
type brokenWriter struct{ rig.Discard }

func (brokenWriter) Write([]byte) (int, error) { panic("writer") }
func (brokenWriter) Flush()                    {}

func TestOuterWriterThatPanicsEndsOnlyItsRequest(t *testing.T) {
	flushes := func(w http.ResponseWriter, _ *http.Request, _ int) {
		fmt.Fprint(w, prose)
		w.(http.Flusher).Flush()
		time.Sleep(100 * time.Millisecond)
	}
	large := func(w http.ResponseWriter, _ *http.Request, _ int) {
		fmt.Fprint(w, strings.Repeat(prose, 100))
		time.Sleep(time.Second)
	}
	for name, handler := range map[string]rig.Handler{"small": rig.Numbered, "flushed": flushes, "large and slow": large} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, rig.Config{Policy: policy{MaxFills: 1}, Handler: rig.First(1, handler, rig.Numbered)}, func(t *testing.T, _ *rig.Fleet, pod *rig.Pod) {
				broken := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { pod.Handler.ServeHTTP(brokenWriter{rig.Discard{}}, r) })
				rig.Serve(t, broken, rig.NewRequest("GET", "/", ""))
				pod.Get("/other").OK("run 2")
			})
		})
	}
}
