package scenarios

import (
	"errors"
	"html/template"
	"io"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/gin-gonic/gin/render"

	"github.com/corral/corral/internal/scenarios/rig"
)

var errLate = errors.New("the database has gone")

// halfThen is a handler that writes the start of a page before it fails.
func halfThen(fail rig.Handler) rig.Handler {
	return func(w http.ResponseWriter, r *http.Request, run int) {
		io.WriteString(w, "half")
		fail(w, r, run)
	}
}

func sendsError(w http.ResponseWriter, _ *http.Request, _ int) {
	http.Error(w, "sorry", http.StatusInternalServerError)
}

var lateFailures = map[string]rig.Handler{
	"http.Error":     halfThen(sendsError),
	"a bare status":  halfThen(func(w http.ResponseWriter, _ *http.Request, _ int) { w.WriteHeader(http.StatusBadGateway) }),
	"a late 404":     halfThen(func(w http.ResponseWriter, r *http.Request, _ int) { http.NotFound(w, r) }),
	"a panic":        halfThen(panics),
	"an abort":       halfThen(func(http.ResponseWriter, *http.Request, int) { panic(http.ErrAbortHandler) }),
	"inner recovery": inside(recovery, halfThen(panics)),
	"a short body":   rig.With(200, "Content-Length", "100"),
	"after the status alone": func(w http.ResponseWriter, r *http.Request, run int) {
		w.WriteHeader(http.StatusOK)
		sendsError(w, r, run)
	},
	"a fresh error": halfThen(rig.With(503, "Cache-Control", "max-age=60")),
}

var lateGinFailures = map[string]func(*gin.Context){
	"Error":               func(c *gin.Context) { _ = c.Error(errLate) },
	"Status":              func(c *gin.Context) { c.Status(500) },
	"String":              func(c *gin.Context) { c.String(500, "sorry") },
	"JSON":                func(c *gin.Context) { c.JSON(503, gin.H{"error": "sorry"}) },
	"AbortWithStatus":     func(c *gin.Context) { c.AbortWithStatus(500) },
	"AbortWithStatusJSON": func(c *gin.Context) { c.AbortWithStatusJSON(500, "sorry") },
	"AbortWithError":      func(c *gin.Context) { _ = c.AbortWithError(500, errLate) },
	"unencodable JSON":    func(c *gin.Context) { c.JSON(200, make(chan int)) },
	"a broken reader":     func(c *gin.Context) { c.DataFromReader(200, -1, "text/plain", iotest.ErrReader(errLate), nil) },
	"a broken template": func(c *gin.Context) {
		c.Render(200, render.HTML{Template: template.Must(template.New("").Parse("<p>{{.Missing}}")), Data: 1})
	},
}

// eachLateFailure runs a scenario for every way to fail after the first byte.
func eachLateFailure(t *testing.T, scenario func(*testing.T, rig.Framework, rig.Handler)) {
	eachCase(t, lateFailures, scenario)
	for name, fail := range lateGinFailures {
		t.Run("gin's "+name, func(t *testing.T) {
			t.Parallel()
			scenario(t, ginBehind(), halfThen(onGin(func(c *gin.Context, _ int) { fail(c) })))
		})
	}
}

func TestOldCopyStandsInForHalfAPage(t *testing.T) {
	eachLateFailure(t, func(t *testing.T, f rig.Framework, fails rig.Handler) {
		fleet := f.Start(t, rig.Config{Pods: 2, Policy: policy{StaleIfError: time.Hour}, Handler: rig.First(1, rig.Tagged(rig.Numbered), fails)})
		fleet.Pods[0].Get("/").OK("run 1")
		makeStale(t, fleet.Pods[0])
		for _, pod := range fleet.Pods {
			pod.Get("/").OK("run 1").Because("stale-if-error")
		}
	})
}

func TestHalfAPageReachesNoWaiterAndIsNotStored(t *testing.T) {
	eachLateFailure(t, func(t *testing.T, f rig.Framework, fails rig.Handler) {
		gate := rig.NewGate(t)
		fleet := f.Start(t, rig.Config{Pods: 2, Handler: rig.Held(gate, 1, rig.First(1, fails, text("whole")))})
		leader := lead(t, fleet, "/")
		herd := fleet.Herd(6, "/")
		fleet.AwaitWaiting(6)
		gate.Open()
		leader.Wait()
		herd.Want(200, "whole")
		fleet.Add().Get("/").OK("whole")
	})
}

func TestRefreshThatWritesHalfAPageKeepsTheOldCopy(t *testing.T) {
	eachLateFailure(t, func(t *testing.T, f rig.Framework, fails rig.Handler) {
		fleet := f.Start(t, rig.Config{Policy: policy{StaleWhileRevalidate: time.Hour}, Handler: rig.First(1, rig.Tagged(rig.Numbered), fails)})
		pod := fleet.Pods[0]
		pod.Get("/").OK("run 1")
		makeStale(t, pod)
		pod.Get("/").OK("run 1")
		awaitSecondRun(t, fleet)
		pod.Get("/").OK("run 1")
		fleet.Add().Get("/").OK("run 1")
	})
}

func TestHerdIsNeverGivenHalfAPageAsASuccess(t *testing.T) {
	eachLateFailure(t, func(t *testing.T, f rig.Framework, fails rig.Handler) {
		gate := rig.NewGate(t)
		fleet := f.Start(t, rig.Config{Pods: 2, Handler: rig.Held(gate, 1, fails)})
		herd := fleet.Herd(12, "/")
		fleet.AwaitWaiting(11)
		gate.Open()
		for _, reply := range herd.Wait() {
			if strings.Contains(reply.Header.Get("Cache-Status"), "collapsed") && reply.Status < 400 {
				t.Errorf("a waiter got %d %q", reply.Status, reply.Body)
			}
		}
		if fleet.Runs() > 4 { // twice on each pod, for an error that cannot cross Redis
			t.Errorf("%d runs for one herd", fleet.Runs())
		}
	})
}

func TestLeaderWithoutAnOldCopyGetsItsOwnHalfPage(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		fleet := f.Start(t, rig.Config{Handler: halfThen(sendsError)})
		bare := fleet.Bare().Get("/")
		fleet.Pods[0].Get("/").Want(bare.Status, bare.Body)
	})
}

func TestClientThatHasHadPartOfAFailedPageLosesItsConnection(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		gate := rig.NewGate(t)
		pod := f.Start(t, rig.Config{Handler: rig.First(1, halfThen(func(w http.ResponseWriter, r *http.Request, run int) {
			w.(http.Flusher).Flush()
			gate.Pass()
			sendsError(w, r, run)
		}), rig.Numbered)}).Pods[0]
		response, err := rig.Open(patient(t), pod.URL())
		rig.Must(t, err)
		defer response.Body.Close()
		gate.Open()
		if body, err := io.ReadAll(response.Body); err == nil {
			t.Errorf("the response looks whole: %q", body)
		}
		pod.Get("/").OK("run 2")
	})
}

func TestRefreshWhoseGoroutineExitsIsAFailure(t *testing.T) {
	exits := halfThen(func(http.ResponseWriter, *http.Request, int) { runtime.Goexit() })
	c := rig.Config{Policy: policy{StaleWhileRevalidate: time.Hour, MaxFills: 1}, Handler: rig.First(1, rig.Numbered, rig.First(2, exits, rig.Numbered))}
	inBubble(t, c, func(_ *testing.T, _ *rig.Fleet, pod *rig.Pod) {
		for _, pause := range []time.Duration{time.Minute, 5 * time.Second, time.Second} {
			pod.Get("/").OK("run 1")
			time.Sleep(pause)
		}
		pod.Get("/").OK("run 3")
	})
}
