package scenarios

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
)

func adviceOf(pod *rig.Pod) (all []middleware.Advice) {
	for _, route := range pod.Stats().Routes {
		all = append(all, route.Advice...)
	}
	return all
}

// logged counts the lines of a log that have the text, which the log may have quoted.
func logged(log *rig.Log, text string) (lines int) {
	quoted := strconv.Quote(text)
	for line := range strings.Lines(log.String()) {
		if strings.Contains(line, text) || strings.Contains(line, quoted[1:len(quoted)-1]) {
			lines++
		}
	}
	return lines
}

// wantAdvice returns a pod's only advice, which must name a setting and have been logged once.
func wantAdvice(t *testing.T, pod *rig.Pod, log *rig.Log, kind, setting string) middleware.Advice {
	t.Helper()
	all := adviceOf(pod)
	if len(all) != 1 || all[0].Kind != kind || all[0].Name == "" || !strings.Contains(all[0].Mend, setting) {
		t.Fatalf("got advice %+v, want one of the kind %s that names %s", all, kind, setting)
	}
	rig.Equal(t, "log lines with the mend", logged(log, all[0].Mend), 1)
	rig.Equal(t, "log lines with a client's value", logged(log, "s3cret"), 0)
	return all[0]
}

func TestUnknownContextValueIsExplainedOnceAndItsNameMendsIt(t *testing.T) {
	keys := map[string]any{"a struct": carriedKey{}, "a number": numberedKey(3), "a string": "flags", "a pointer": &account{"flags"}}
	eachCase(t, keys, func(t *testing.T, f rig.Framework, key any) {
		var log rig.Log
		c := rig.Config{Options: options{Logger: log.Logger()}, Outer: carrying(key, always("s3cret")), Handler: reading(key)}
		pod := f.Start(t, c).Pods[0]
		for i := range 5 {
			pod.Get(fmt.Sprint("/items/", i%2)).Because("context-value")
		}
		advice := wantAdvice(t, pod, &log, "context-value", "SharedValues")
		rig.Equal(t, "the mend has the name", strings.Contains(advice.Mend, strconv.Quote(advice.Name)), true)

		for _, shared := range []any{advice.Name, key} {
			c.Options.SharedValues = []any{shared}
			fleet := f.Start(t, c)
			fleet.Pods[0].Get("/").OK("run 1")
			fleet.Add().Get("/").OK("run 1")
			rig.Equal(t, "advice after the mend", len(adviceOf(fleet.Pods[0])), 0)
		}
	})
}

func TestSharingOneKeyOfATypeSharesNoOther(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		pod := f.Start(t, rig.Config{Outer: carrying(numberedKey(1), always("flags")), Handler: reading(numberedKey(1))}).Pods[0]
		pod.Get("/")
		shared := []any{numberedKey(1)}
		for _, advice := range adviceOf(pod) {
			shared = append(shared, advice.Name)
		}
		pod = f.Start(t, rig.Config{Options: options{SharedValues: shared}, Outer: carrying(numberedKey(2), always("ann")), Handler: reading(numberedKey(2))}).Pods[0]
		pod.Get("/").OK("run 1")
		pod.Get("/").OK("run 2")
	})
}

func TestUnknownGinKeyIsExplainedOnceAndItsNameMendsIt(t *testing.T) {
	t.Parallel()
	var log rig.Log
	f := ginBehind(func(c *gin.Context) { c.Set("flags", "s3cret") })
	pod := f.Start(t, rig.Config{Options: options{Logger: log.Logger()}}).Pods[0]
	for range 5 {
		pod.Get("/").Because("context-value")
	}
	for _, shared := range []any{wantAdvice(t, pod, &log, "gin-key", "SharedValues").Name, "flags"} {
		pod = f.Start(t, rig.Config{Options: options{SharedValues: []any{shared}}}).Pods[0]
		pod.Get("/").OK("run 1")
		pod.Get("/").OK("run 1")
	}
}

func TestUnknownHeaderIsExplainedOnceAndItsNameMendsIt(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		var log rig.Log
		pod := f.Start(t, rig.Config{Options: options{Logger: log.Logger()}}).Pods[0]
		for i := range 5 {
			pod.Get("/", "X-Install", fmt.Sprint("s3cret", i))
		}
		advice := wantAdvice(t, pod, &log, "header", "IgnoreHeaders")
		rig.Equal(t, "name", advice.Name, "X-Install")

		pod = f.Start(t, rig.Config{Options: options{IgnoreHeaders: []string{advice.Name}}}).Pods[0]
		pod.Get("/", "X-Install", "1").OK("run 1")
		pod.Get("/", "X-Install", "2").OK("run 1")
		rig.Equal(t, "advice after the mend", len(adviceOf(pod)), 0)
	})
}

func TestForcedForegroundRefreshIsExplainedOnce(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		var log rig.Log
		pod := f.Start(t, rig.Config{
			Options: options{Logger: log.Logger()}, Policy: policy{Public: true, StaleWhileRevalidate: time.Hour},
			Outer: carrying(carriedKey{}, always(&account{"s3cret"})), Handler: rig.Tagged(reading(carriedKey{})),
		}).Pods[0]
		for i := range 4 {
			pod.Get("/").OK(fmt.Sprint("run ", i+1))
			makeStale(t, pod)
		}
		wantAdvice(t, pod, &log, "foreground-refresh", "BackgroundRefresh")
	})
}

func TestEachRouteGetsItsOwnAdvice(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		var log rig.Log
		pod := f.Start(t, rig.Config{Options: options{Logger: log.Logger()}}).Pods[0]
		for _, target := range []string{"/", "/items/1", "/items/2", "/"} {
			pod.Get(target, "X-Install", "1")
		}
		rig.Equal(t, "log lines", logged(&log, "X-Install"), 2)
		for _, route := range pod.Stats().Routes {
			rig.Equal(t, "advice for "+route.Name, len(route.Advice), 1)
		}
	})
}

func TestNoAdviceIsGivenWhereNothingIsLost(t *testing.T) {
	eachCase(t, map[string]rig.Config{
		"the value is not read": {Outer: signIn},
		"the value is absent":   {Outer: before(func(_ http.ResponseWriter, r *http.Request) { takeUser(r) }), Handler: greets},
		"Public":                {Outer: signIn, Handler: reading(memberKey{}), Policy: policy{Public: true}},
	}, func(t *testing.T, f rig.Framework, c rig.Config) {
		pod := f.Start(t, c).Pods[0]
		pod.Get("/", "Authorization", "ann", "User-Agent", "browser", "HX-Request", "true")
		rig.Equal(t, "advice", fmt.Sprint(adviceOf(pod)), "[]")
	})
}

func TestClientsCannotFloodTheAdvice(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		var log rig.Log
		_, pod := alone(t, f, rig.Config{Options: options{Logger: log.Logger()}, Outer: signIn, Handler: greets})
		for i := range 2000 {
			pod.Get("/", fmt.Sprint("X-Made-Up-", i), "1")
		}
		if advice, lines := len(adviceOf(pod)), logged(&log, "X-Made-Up-"); advice == 0 || advice > 200 || lines > 200 {
			t.Errorf("2,000 header names gave %d pieces of advice and %d log lines", advice, lines)
		}
		pod.Get("/", as("ann")...)
		rig.Equal(t, "log lines about a value after the flood", logged(&log, "SharedValues"), 1)
	})
}
