package scenarios

import (
	"maps"
	"net/http"
	"testing"
	"time"

	"github.com/corral/corral/internal/scenarios/rig"
)

// refusals have a status that cannot be stored, and personalAnswers cannot be shared for another reason.
var (
	refusals = map[string]rig.Handler{
		"400": rig.With(400), "401": rig.With(401), "403": rig.With(403), "406": rig.With(406), "429": rig.With(429),
		"302": rig.With(302, "Location", "/challenge"), "403 with no-store": rig.With(403, "Cache-Control", "no-store"),
	}
	personalAnswers = map[string]rig.Handler{
		"a cookie": rig.With(200, "Set-Cookie", "a=b"), "private": rig.With(200, "Cache-Control", "private"),
		"no-store": rig.With(200, "Cache-Control", "no-store"), "Vary *": rig.With(200, "Vary", "*"),
	}
)

func oddAnswers() map[string]rig.Handler {
	all := maps.Clone(refusals)
	maps.Copy(all, personalAnswers)
	return all
}

var scraper = []string{"User-Agent", "scraper"}

// forScrapers answers scrapers in one way, and everyone else in another.
func forScrapers(odd, usual rig.Handler) rig.Handler {
	return func(w http.ResponseWriter, r *http.Request, run int) {
		if r.UserAgent() == "scraper" {
			odd(w, r, run)
		} else {
			usual(w, r, run)
		}
	}
}

func TestWaitersOnAnAnswerThatCannotBeStoredGetTheirOwnInParallel(t *testing.T) {
	eachCase(t, map[string]rig.Handler{
		"a login redirect": rig.With(302, "Location", "/authorize"), "307": rig.With(307, "Location", "/upload"),
		"200 without freshness": rig.Numbered, "201": rig.With(201), "202": rig.With(202), "403": rig.With(403),
		"301 without freshness": rig.With(301, "Location", "/new"),
	}, func(t *testing.T, f rig.Framework, unique rig.Handler) {
		first, rest := rig.NewGate(t), rig.NewGate(t)
		fleet := f.Start(t, rig.Config{Pods: 2, NoTTL: true, Handler: rig.Held(first, 1, rig.Held(rest, 3, unique))})
		herd := fleet.Herd(8, "/")
		fleet.AwaitWaiting(7)
		first.Open()
		fleet.AwaitRuns(8)
		rest.Open()
		distinct(t, herd.Wait())
	})
}

func TestOneOddRefreshKeepsTheOldCopy(t *testing.T) {
	eachCase(t, oddAnswers(), func(t *testing.T, f rig.Framework, odd rig.Handler) {
		gate := rig.NewGate(t)
		fleet := f.Start(t, rig.Config{
			Pods: 2, Policy: policy{StaleWhileRevalidate: time.Hour},
			Handler: forScrapers(odd, rig.Tagged(rig.Held(gate, 2, rig.Numbered))),
		})
		fleet.Pods[0].Get("/").OK("run 1")
		makeStale(t, fleet.Pods[0])
		fleet.Pods[0].Get("/", scraper...)
		awaitSecondRun(t, fleet)
		fleet.Herd(20, "/").Want(200, "run 1")
		gate.Open()
		fleet.Pods[1].AwaitBody("/", "run 3")
		fleet.WantRuns(3)
	})
}

func TestRequestForATypeThatIsNotOfferedKeepsTheOldCopy(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		gate := rig.NewGate(t)
		page := rig.Tagged(rig.Held(gate, 2, rig.With(200, "Content-Type", "application/json")))
		fleet := f.Start(t, rig.Config{Pods: 2, Policy: policy{StaleWhileRevalidate: time.Hour}, Handler: func(w http.ResponseWriter, r *http.Request, run int) {
			if r.Header.Get("Accept") == "text/csv" {
				w.WriteHeader(http.StatusNotAcceptable)
			} else {
				page(w, r, run)
			}
		}})
		fleet.Pods[0].Get("/").OK("run 1")
		makeStale(t, fleet.Pods[0])
		fleet.Pods[0].Get("/", "Accept", "text/csv")
		awaitSecondRun(t, fleet)
		fleet.Herd(200, "/").Want(200, "run 1")
		gate.Open()
		fleet.Pods[1].AwaitBody("/", "run 3")
		fleet.WantRuns(3)
	})
}

func TestHerdAfterOneOddAnswerOnAColdKeyCausesOneRun(t *testing.T) {
	eachCase(t, oddAnswers(), func(t *testing.T, f rig.Framework, odd rig.Handler) {
		gate := rig.NewGate(t)
		fleet := f.Start(t, rig.Config{Pods: 2, Handler: forScrapers(odd, rig.Held(gate, 1, rig.Numbered))})
		fleet.Pods[0].Get("/", scraper...)
		herd := fleet.Herd(20, "/")
		awaitArrival(t, fleet, 21)
		gate.Open()
		herd.Want(200, "run 2")
	})
}

func TestHerdBehindARefusedLeaderCausesOneMoreRun(t *testing.T) {
	eachCase(t, refusals, func(t *testing.T, f rig.Framework, odd rig.Handler) {
		gate := rig.NewGate(t)
		fleet := f.Start(t, rig.Config{Pods: 2, Handler: rig.Held(gate, 1, forScrapers(odd, rig.Numbered))})
		leader := lead(t, fleet, "/", scraper...)
		herd := fleet.Herd(20, "/")
		fleet.AwaitWaiting(20)
		gate.Open()
		rig.Equal(t, "the scraper's answer", leader.Wait().Body, "run 1")
		herd.Want(200, "run 2")
	})
}

func TestRefusalsInARowNeitherDropACopyNorStopCollapsing(t *testing.T) {
	eachCase(t, refusals, func(t *testing.T, f rig.Framework, odd rig.Handler) {
		gate := rig.NewGate(t)
		fleet := f.Start(t, rig.Config{
			Pods: 2, Policy: policy{StaleIfError: time.Hour},
			Handler: forScrapers(odd, rig.First(1, rig.Tagged(rig.Numbered), rig.Held(gate, 1, rig.With(500)))),
		})
		fleet.Pods[0].Get("/").OK("run 1")
		makeStale(t, fleet.Pods[0])
		for i := range 5 {
			fleet.Pods[i%2].Get("/", scraper...)
		}
		herd := fleet.Herd(20, "/")
		awaitArrival(t, fleet, 26)
		fleet.WantRuns(7)
		gate.Open()
		herd.Want(200, "run 1")
	})
}

func TestPageThatHasTurnedPersonalLosesItsOldCopy(t *testing.T) {
	eachCase(t, personalAnswers, func(t *testing.T, f rig.Framework, personal rig.Handler) {
		fleet := f.Start(t, rig.Config{Pods: 2, Policy: policy{StaleWhileRevalidate: time.Hour}, Handler: rig.First(1, rig.Tagged(rig.Numbered), personal)})
		fleet.Herd(2, "/").Want(200, "run 1")
		makeStale(t, fleet.Pods[0])
		for _, pod := range fleet.Pods {
			rig.Until(t, "the old copy is gone", func() bool { return pod.Get("/").Body != "run 1" })
		}
	})
}

func TestOddAnswersThatAreNotInARowDoNotAddUp(t *testing.T) {
	c := rig.Config{Policy: policy{TTL: time.Second}, Handler: forScrapers(personalAnswers["a cookie"], taking(time.Millisecond, text("page")))}
	inBubble(t, c, func(_ *testing.T, fleet *rig.Fleet, pod *rig.Pod) {
		for range 3 {
			pod.Get("/", scraper...)
			fleet.Herd(10, "/").Want(200, "page")
			time.Sleep(time.Second)
		}
		fleet.WantRuns(6)
	})
}

func TestPageThatIsGoneLosesItsOldCopyAtOnce(t *testing.T) {
	eachCase(t, map[string]int{"404": 404, "410": 410}, func(t *testing.T, f rig.Framework, status int) {
		fleet := f.Start(t, rig.Config{Policy: policy{StaleWhileRevalidate: time.Hour}, Handler: rig.First(1, rig.Tagged(rig.Numbered), rig.With(status))})
		pod := fleet.Pods[0]
		pod.Get("/").OK("run 1")
		makeStale(t, pod)
		pod.Get("/").OK("run 1")
		awaitSecondRun(t, fleet)
		rig.Equal(t, "status", pod.Get("/").Status, status)
		rig.Equal(t, "status on a new pod", fleet.Add().Get("/").Status, status)
	})
}
