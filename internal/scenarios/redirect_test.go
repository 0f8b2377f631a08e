package scenarios

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/corral/corral/internal/scenarios/rig"
)

// spelling is another way to ask for shop.example/p?a=1&b=2, which has the same key.
type spelling struct {
	host, target string
	policy       policy
}

const properTarget = "/p?a=1&b=2"

var spellings = map[string]spelling{
	"a capital in the host": {host: "Shop.example", target: properTarget},
	"the default port":      {host: "shop.example:80", target: properTarget},
	"a dot after the host":  {host: "shop.example.", target: properTarget},
	"another order":         {host: rig.Host, target: "/p?b=2&a=1"},
	"an escaped name":       {host: rig.Host, target: "/p?%61=1&b=2"},
	"an escaped path":       {host: rig.Host, target: "/%70?a=1&b=2"},
	"an empty parameter":    {host: rig.Host, target: "/p?a=1&&b=2&"},
	"IgnoreQuery":           {host: rig.Host, target: properTarget + "&gclid=A", policy: policy{IgnoreQuery: []string{"gclid"}}},
	"IgnoreHost":            {host: "www.shop.example", target: properTarget, policy: policy{IgnoreHost: true}},
	"Key":                   {host: rig.Host, target: "/p?a=1", policy: policy{Key: func(r *http.Request) string { return r.URL.Query().Get("a") }}},
}

// tidies redirects every other spelling to the proper one.
func tidies(status int) rig.Handler {
	return func(w http.ResponseWriter, r *http.Request, _ int) {
		w.Header().Set("Cache-Control", "max-age=60")
		if r.Host == rig.Host && r.RequestURI == properTarget {
			fmt.Fprint(w, "page")
			return
		}
		w.Header().Set("Location", "http://"+rig.Host+properTarget)
		w.WriteHeader(status)
	}
}

func TestRedirectToTheProperSpellingDoesNotLoop(t *testing.T) {
	eachCase(t, spellings, func(t *testing.T, f rig.Framework, odd spelling) {
		for _, status := range []int{301, 302, 303, 307, 308} {
			fleet := f.Start(t, rig.Config{Pods: 2, Policy: odd.policy, Handler: tidies(status)})
			fleet.Pods[0].Get(odd.target, "Host", odd.host).Want(status, "")
			fleet.Pods[1].Get(properTarget).OK("page")
			fleet.Pods[0].Get(properTarget).OK("page")
			fleet.WantRuns(2)
			fleet.Stop()
		}
	})
}

func TestRedirectToTheProperSpellingReachesNoWaiter(t *testing.T) {
	eachCase(t, spellings, func(t *testing.T, f rig.Framework, odd spelling) {
		gate := rig.NewGate(t)
		fleet := f.Start(t, rig.Config{Pods: 2, Policy: odd.policy, Handler: rig.Held(gate, 1, tidies(301))})
		leader := lead(t, fleet, odd.target, "Host", odd.host)
		herd := fleet.Herd(6, properTarget)
		awaitArrival(t, fleet, 7)
		gate.Open()
		leader.Wait().Want(301, "")
		herd.Want(200, "page")
	})
}

func TestRefreshByAnotherSpellingDoesNotReplaceThePage(t *testing.T) {
	eachCase(t, spellings, func(t *testing.T, f rig.Framework, odd spelling) {
		odd.policy.StaleWhileRevalidate = time.Hour
		fleet := f.Start(t, rig.Config{Policy: odd.policy, Handler: rig.Tagged(tidies(301))})
		pod := fleet.Pods[0]
		pod.Get(properTarget).OK("page")
		makeStale(t, pod)
		pod.Get(odd.target, "Host", odd.host)
		awaitSecondRun(t, fleet)
		pod.Get(properTarget).OK("page")
		fleet.Add().Get(properTarget).OK("page")
	})
}

func TestRedirectThatDropsABareQuestionMarkDoesNotLoop(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		pod := f.Start(t, rig.Config{Handler: func(w http.ResponseWriter, r *http.Request, run int) {
			if r.URL.ForceQuery {
				rig.With(301, "Location", "/p")(w, r, run)
			} else {
				rig.Numbered(w, r, run)
			}
		}}).Pods[0]
		pod.Get("/p?").Want(301, "run 1")
		pod.Get("/p").OK("run 2")
	})
}

func TestRedirectPassesOnEachClientsOwnIgnoredParameter(t *testing.T) {
	orders := map[string][]string{"ignored first": {"gclid=A", "gclid=B", "", "gclid=A"}, "bare first": {"", "gclid=A", "gclid=B", ""}}
	eachCase(t, orders, func(t *testing.T, f rig.Framework, queries []string) {
		fleet := f.Start(t, rig.Config{Pods: 2, Policy: policy{IgnoreQuery: []string{"gclid"}}, Handler: func(w http.ResponseWriter, r *http.Request, _ int) {
			http.Redirect(w, r, "/new?"+r.URL.RawQuery, http.StatusMovedPermanently)
		}})
		for i, query := range queries {
			target := "/old"
			if query != "" {
				target += "?" + query
			}
			fleet.Pods[i%2].Get(target).Has("Location", "/new?"+query)
		}
	})
}

func TestRedirectIsStoredOnlyForTheSpellingOfItsKey(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		fleet := f.Start(t, rig.Config{Pods: 2, Handler: rig.With(301, "Location", "/new")})
		fleet.Pods[0].Get("/old?b=2&a=1").Want(301, "run 1").Because("redirect")
		fleet.Pods[0].Get("/old?a=1&b=2").Want(301, "run 2")
		fleet.Pods[1].Get("/old?b=2&a=1").Want(301, "run 3")
		for _, pod := range fleet.Pods {
			pod.Get("/old?a=1&b=2").Want(301, "run 2").Has("Location", "/new")
		}
	})
}
