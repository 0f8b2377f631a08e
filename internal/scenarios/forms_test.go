package scenarios

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/gin-gonic/gin"

	"github.com/corral/corral/internal/scenarios/rig"
)

// These tests are about handlers that answer by a request header, and send no Vary.

// wantOneRunForEach asks with each value of a header, where "" leaves it out: in
// both orders, twice, and on a new pod. The handler must echo the header.
func wantOneRunForEach(t *testing.T, f rig.Framework, c rig.Config, name string, values ...string) {
	t.Helper()
	for range 2 {
		fleet := f.Start(t, c)
		for _, pod := range []*rig.Pod{fleet.Pods[0], fleet.Pods[0], fleet.Add()} {
			for _, value := range values {
				header := []string{name, value}
				if value == "" {
					header = nil
				}
				pod.Get("/", header...).OK("for " + value)
			}
		}
		rig.Equal(t, "runs for "+name, fleet.Runs(), len(values))
		fleet.Stop()
		slices.Reverse(values)
	}
}

func TestUnknownHeaderIsInTheKey(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		for _, name := range []string{"X-Acme-Api-Key", "Plan", "Cf-Ipcountry", "Cloudfront-Viewer-Country", "Cloudfront-Is-Mobile-Viewer", "Cf-Device-Type"} {
			wantOneRunForEach(t, f, rig.Config{Handler: echo(name)}, name, "one", "two", "")
		}
	})
}

func TestUnknownHeadersCannotPassForEachOther(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		pod := f.Start(t, rig.Config{}).Pods[0]
		requests := [][]string{{}, {"X-A", ""}, {"X-A", "1"}, {"X-B", "1"}, {"X-A", "1", "X-B", "2"}, {"X-A", "2", "X-B", "1"}, {"X-A", "1", "X-A", "2"}, {"X-A", "12"}}
		for range 10 { // the order of a map must not matter
			for i, header := range requests {
				pod.Get("/", header...).OK(fmt.Sprint("run ", i+1))
			}
		}
	})
}

func TestKeyHoldersPageReachesNoWaiter(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		gate := rig.NewGate(t)
		fleet := f.Start(t, rig.Config{Pods: 2, Handler: rig.Held(gate, 1, echo("X-Acme-Api-Key"))})
		holder := lead(t, fleet, "/", "X-Acme-Api-Key", "ann")
		guests := fleet.Herd(4, "/")
		awaitArrival(t, fleet, 5)
		gate.Open()
		holder.Wait().OK("for ann")
		guests.Want(200, "for ")
	})
}

func TestHeadersThatBrowsersProxiesAndTracersSendAreHarmless(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		pod := f.Start(t, rig.Config{}).Pods[0]
		pod.Get("/").OK("run 1")
		for name := range strings.FieldsSeq(`User-Agent Accept-Language Accept-Encoding Referer Dnt Priority Connection Te
			Cache-Control Pragma Upgrade-Insecure-Requests Sec-Fetch-Site Sec-Fetch-Mode Sec-Fetch-Dest Sec-Fetch-User Sec-Gpc
			Sec-Ch-Ua Sec-Ch-Ua-Mobile Sec-Ch-Ua-Platform Via X-Forwarded-For X-Real-Ip Cdn-Loop Cf-Ray Cf-Connecting-Ip
			X-Amz-Cf-Id X-Amzn-Trace-Id X-Request-Id X-Envoy-Expected-Rq-Timeout-Ms Traceparent Tracestate B3 X-B3-Traceid
			Sentry-Trace X-Datadog-Trace-Id X-Cloud-Trace-Context Uber-Trace-Id`) {
			rig.Equal(t, "the answer with "+name, pod.Get("/", name, "1").Body, "run 1")
		}
	})
}

func TestUnknownHeaderIsLeftOutOfTheKeyOnTheUsersWord(t *testing.T) {
	eachCase(t, map[string]rig.Config{
		"Public": {Policy: policy{Public: true}}, "Partition": {Policy: policy{Partition: oneTenant}},
		"by name":   {Options: options{IgnoreHeaders: []string{"x-device-id"}}},
		"by prefix": {Options: options{IgnoreHeaders: []string{"x-device-*"}}},
		"all":       {Options: options{IgnoreHeaders: []string{"*"}}},
	}, func(t *testing.T, f rig.Framework, c rig.Config) {
		pod := f.Start(t, c).Pods[0]
		pod.Get("/", "X-Device-Id", "1").OK("run 1")
		pod.Get("/", "X-Device-Id", "2").OK("run 1")
		pod.Get("/").OK("run 1")
	})
}

func TestIgnoreHeadersLeavesCredentialsVaryAndOtherHeadersAlone(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		all := options{IgnoreHeaders: []string{"*", "Authorization", "X-Theme"}}
		pod := f.Start(t, rig.Config{Options: all}).Pods[0]
		pod.Get("/").OK("run 1")
		pod.Get("/", "Authorization", "ann").OK("run 2").Because("credentials")

		varies := inside(before(func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Vary", "X-Theme") }), echo("X-Theme"))
		wantOneRunForEach(t, f, rig.Config{Options: all, Handler: varies}, "X-Theme", "dark", "")
		wantOneRunForEach(t, f, rig.Config{Options: all, Policy: policy{Vary: []string{"X-Theme"}}, Handler: echo("X-Theme")}, "X-Theme", "dark", "")
		wantOneRunForEach(t, f, rig.Config{Options: options{IgnoreHeaders: []string{"X-Device-*"}}, Handler: echo("X-Devices")}, "X-Devices", "2", "")
	})
}

func TestHeaderThatAsksForAnotherFormIsInTheKeyUnderEveryPolicy(t *testing.T) {
	eachCase(t, everyPolicy, func(t *testing.T, f rig.Framework, p policy) {
		for _, name := range []string{"HX-Request", "HX-Target", "X-Inertia", "Turbo-Frame", "X-Requested-With", "Api-Version", "X-Api-Version", "Accept-Version"} {
			wantOneRunForEach(t, f, rig.Config{Policy: p, Handler: echo(name)}, name, "true", "")
		}
	})
}

func TestContentLanguageVariesByAcceptLanguageUnderEveryPolicy(t *testing.T) {
	eachCase(t, everyPolicy, func(t *testing.T, f rig.Framework, p policy) {
		translates := inside(before(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Language", (r.Header.Get("Accept-Language") + "en")[:2])
		}), echo("Accept-Language"))
		wantOneRunForEach(t, f, rig.Config{Policy: p, Handler: translates}, "Accept-Language", "de", "fr", "")
	})
}

// negotiates answers with the first of XML and JSON that Accept names, and with JSON otherwise.
func negotiates(w http.ResponseWriter, r *http.Request, _ int) {
	form := "application/json"
	if strings.HasPrefix(r.Header.Get("Accept"), "application/xml") || strings.HasSuffix(r.Header.Get("Accept"), "q=0.1, application/xml") {
		form = "application/xml"
	}
	w.Header().Set("Content-Type", form+"; charset=utf-8")
	fmt.Fprint(w, "for ", form)
}

func TestAcceptThatPrefersAnotherTypeGetsItsOwnVariantUnderEveryPolicy(t *testing.T) {
	eachCase(t, everyPolicy, func(t *testing.T, f rig.Framework, p policy) {
		c := rig.Config{Policy: p, Handler: negotiates}
		wantOneRunForEach(t, f, c, "Accept", "application/xml", "application/json")

		pod := f.Start(t, c).Pods[0]
		pod.Get("/").OK("for application/json")
		pod.Get("/", "Accept", "application/json;q=0.1, application/xml").OK("for application/xml")
		pod.Get("/").OK("for application/json")
	})
}

func TestWaitersThatPreferAnotherTypeShareOneRunOfTheirOwn(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		gate := rig.NewGate(t)
		fleet := f.Start(t, rig.Config{Pods: 2, Handler: rig.Held(gate, 1, negotiates)})
		leader := lead(t, fleet, "/", "Accept", "application/xml")
		herd := fleet.Herd(8, "/", "Accept", "application/json")
		awaitArrival(t, fleet, 9)
		gate.Open()
		leader.Wait().OK("for application/xml")
		herd.Want(200, "for application/json")
		fleet.WantRuns(2)
	})
}

func TestGinsNegotiateGivesEachClientItsType(t *testing.T) {
	t.Parallel()
	fleet := ginBehind().Start(t, rig.Config{Pods: 2, Handler: onGin(func(c *gin.Context, _ int) {
		c.Negotiate(200, gin.Negotiate{Offered: []string{gin.MIMEJSON, gin.MIMEXML}, Data: "page"})
	})})
	for _, pod := range fleet.Pods {
		pod.Get("/", "Accept", gin.MIMEXML).OK("<string>page</string>")
		pod.Get("/", "Accept", gin.MIMEJSON).OK(`"page"`)
	}
	fleet.WantRuns(2)
}

func TestAcceptsThatTakeTheStoredTypeShareIt(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		pod := f.Start(t, rig.Config{Handler: rig.With(200, "Content-Type", "text/html; charset=utf-8")}).Pods[0]
		for _, accept := range []string{
			"text/html,application/xhtml+xml,application/xml;q=0.9,image/avif,image/webp,*/*;q=0.8",
			"text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8", "*/*", "text/*", "TEXT/HTML", "",
		} {
			rig.Equal(t, "the answer to "+accept, pod.Get("/", "Accept", accept).Body, "run 1")
		}
	})
}

func TestTypeThatAClientPrefersInVainIsStillCached(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		fleet := f.Start(t, rig.Config{Pods: 2, Handler: rig.With(200, "Content-Type", "application/json")})
		for i := range 4 {
			fleet.Pods[i/2].Get("/", "Accept", "text/html,*/*;q=0.8").OK("run 1")
		}
	})
}
