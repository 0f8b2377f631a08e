package scenarios

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
)

// gone stores the targets, acts, and returns those for which the pod then runs the handler.
func gone(pod *rig.Pod, targets string, act func()) string {
	for target := range strings.FieldsSeq(targets) {
		pod.Get(target)
	}
	act()
	var missed []string
	for target := range strings.FieldsSeq(targets) {
		if !strings.Contains(pod.Get(target).Header.Get("Cache-Status"), "hit") {
			missed = append(missed, target)
		}
	}
	return strings.Join(missed, " ")
}

// onNetHTTP starts a fleet for a scenario in which the framework has no part.
func onNetHTTP(t *testing.T, c rig.Config) *rig.Fleet {
	t.Parallel()
	return rig.Frameworks[0].Start(t, c)
}

func TestPurgePrefix(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		fleet := f.Start(t, rig.Config{Pods: 2})
		const docs = "/docs /docs/ /docs?q /docs/a /docs/a/b /docs/caf%C3%A9/x"
		const all = "/ /docsearch /other/docs " + docs
		for prefix, want := range map[string]string{
			"/docs": docs, "/docs/": docs, "https://x.example/docs?q=*": docs, "/docs/a": "/docs/a /docs/a/b", "/doc": "", "/": all,
			"/docs/café": "/docs/caf%C3%A9/x", "/docs/caf%C3%A9": "/docs/caf%C3%A9/x",
		} {
			rig.Equal(t, prefix, gone(fleet.Pods[1], all, func() { rig.Must(t, fleet.Pods[0].PurgePrefix(t.Context(), prefix)) }), want)
		}

		rig.Must(t, fleet.Pods[0].PurgePrefix(t.Context(), "/docs"))
		late := fleet.Add()
		late.Get("/docs/a").Because("purged")
		late.Get("/docsearch").Because("redis")
	})
}

func TestPurgePrefixReachesARunInFlight(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		gate := rig.NewGate(t)
		fleet := f.Start(t, rig.Config{Pods: 2, Handler: rig.Held(gate, 1, rig.Numbered)})
		early := fleet.Pods[1].Go(t.Context(), "/docs/a")
		fleet.AwaitRuns(1)
		rig.Must(t, fleet.Pods[0].PurgePrefix(t.Context(), "/docs"))
		gate.Open()
		early.Wait().OK("run 1")
		fleet.Herd(2, "/docs/a").Want(200, "run 2")
	})
}

// The first release takes each eight bytes of a record for a subject, and zero for everything.
func TestTheFirstReleaseReadsAPrefixAsEverything(t *testing.T) {
	fleet := onNetHTTP(t, rig.Config{})
	pod := fleet.Pods[0]
	rig.Must(t, pod.PurgePrefix(t.Context(), "/docs"))
	records, err := pod.Client.XRange(t.Context(), fleet.Options.Namespace+":{log}:records", "-", "+").Result()
	rig.Must(t, err)
	parts := strings.SplitN(fmt.Sprint(records[0].Values["r"]), " ", 6)
	rig.Equal(t, "the sequence number", parts[1], fmt.Sprint(len(parts[5])/8))
	rig.Equal(t, "the last subject", parts[5][len(parts[5])-8:], string(make([]byte, 8)))
}

func TestPatternsAreRefusedAndRealPathsCanBeEscaped(t *testing.T) {
	pod := onNetHTTP(t, rig.Config{}).Pods[0]
	const all = "/a /a/* /a/%7Bid%7D /a/:id /a/b:c /a/:1"
	rig.Equal(t, "purged", gone(pod, all, func() {
		for _, pattern := range []string{"/a/*", "/a*", "*", "/a/*.png", "/a/{id}", "/a/{rest...}", "/a/:id", "GET /a/{id}", "https://x.example/a/*"} {
			for _, err := range []error{pod.PurgePath(t.Context(), "/a", pattern), pod.PurgePrefix(t.Context(), "/a", pattern)} {
				if !errors.Is(err, middleware.ErrBadPath) || !strings.Contains(err.Error(), "PurgePrefix") {
					t.Errorf("%s: %v", pattern, err)
				}
			}
		}
		for _, text := range []string{"", "a"} {
			rig.Equal(t, "a bad prefix", errors.Is(pod.PurgePrefix(t.Context(), text), middleware.ErrBadPath), true)
		}
	}), "")
	for path, want := range map[string]string{
		"/a/%2A": "/a/*", "/a/%7Bid}": "/a/%7Bid%7D", "/a/%3Aid": "/a/:id", "/a/b:c": "/a/b:c", "/a/:1": "/a/:1", "/a?q={x}*": "/a",
	} {
		rig.Equal(t, path, gone(pod, all, func() { rig.Must(t, pod.PurgePath(t.Context(), path)) }), want)
	}
}

func TestAFinalSlashMakesNoDifferenceToAPurge(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		pod := f.Start(t, rig.Config{}).Pods[0]
		const both, all = "/about/us /about/us/", "/ /about/us /about/us/ /about/us/x"
		for path := range strings.FieldsSeq(both) {
			rig.Equal(t, "PurgePath "+path, gone(pod, all, func() { rig.Must(t, pod.PurgePath(t.Context(), path)) }), both)
			rig.Equal(t, "PUT "+path, gone(pod, all, func() { pod.Do("PUT", path, "") }), both)
		}
	})
}
