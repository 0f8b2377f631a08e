package scenarios

import (
	"encoding/binary"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/corral/corral/internal/scenarios/rig"
)

var catalogue = func() string {
	var page strings.Builder
	for i := range 400 {
		fmt.Fprintf(&page, `<li><a href="/items/%d">Item %d</a></li>`, i, i*7)
	}
	return page.String()
}()

// onlyValue returns the one key that a fleet has stored, and its value.
func onlyValue(t *testing.T, fleet *rig.Fleet) (key string, value []byte) {
	t.Helper()
	client := fleet.Pods[0].Client
	keys := result(t, client.Keys(t.Context(), fleet.Options.Namespace+":{"+strings.Repeat("?", 24)+"}"))
	rig.Equal(t, "keys", len(keys), 1)
	return keys[0], []byte(result(t, client.Get(t.Context(), keys[0])))
}

// alter changes the one value that a fleet has stored, and seals it again.
func alter(t *testing.T, fleet *rig.Fleet, change func(value []byte)) {
	t.Helper()
	key, value := onlyValue(t, fleet)
	change(value)
	binary.LittleEndian.PutUint64(value[4:], entrySum(key, value))
	result(t, fleet.Pods[0].Client.Set(t.Context(), key, value, time.Minute))
}

func TestLargeBodyIsStoredOnceAndSentAlikeByAllPods(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		for _, compress := range []bool{false, true} {
			fleet := f.Start(t, rig.Config{Pods: 2, Policy: policy{Compress: compress}, Handler: text(catalogue)})
			fleet.Pods[0].Get("/").OK(catalogue)
			if _, value := onlyValue(t, fleet); len(value) > len(catalogue)/4 {
				t.Errorf("Redis holds %d bytes for a body of %d", len(value), len(catalogue))
			}
			for _, coding := range []string{"gzip", "zstd", "identity"} {
				want := fleet.Pods[0].Get("/", "Accept-Encoding", coding)
				got := fleet.Pods[1].Get("/", "Accept-Encoding", coding).OK(want.Body)
				for _, name := range []string{"Etag", "Content-Length", "Content-Encoding", "Vary"} {
					got.Has(name, want.Header[name]...)
				}
				rig.Equal(t, "encoded", got.Header.Get("Content-Encoding") == coding, compress && coding != "identity")
				rig.Equal(t, "text", decoded(t, got), catalogue)
			}
			fleet.Add().Get("/", "Range", "bytes=5000-5099", "Accept-Encoding", "gzip").Want(http.StatusPartialContent, catalogue[5000:5100])
			fleet.WantRuns(1)
		}
	})
}

func TestGzipOfAnotherBuildHasAWeakETag(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		fleet := f.Start(t, rig.Config{Pods: 2, Policy: policy{Compress: true}, Handler: text(catalogue)})
		etag := fleet.Pods[0].Get("/", "Accept-Encoding", "gzip").Header.Get("Etag")
		// The head ends with the digest of the gzip form.
		alter(t, fleet, func(value []byte) { value[16+binary.LittleEndian.Uint32(value[12:])-2] ^= 1 })
		rig.Equal(t, "text", decoded(t, fleet.Pods[1].Get("/", "Accept-Encoding", "gzip").Has("Etag", "W/"+etag)), catalogue)
		fleet.Pods[1].Get("/", "Accept-Encoding", "gzip", "If-None-Match", etag).Want(http.StatusNotModified, "")
		fleet.WantRuns(1)
	})
}

// This is how the first release meets format 2, and how this one will meet the next.
func TestUnknownFormatCostsOneRun(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		gate := rig.NewGate(t)
		fleet := f.Start(t, rig.Config{Handler: rig.Held(gate, 2, text(catalogue))})
		fleet.Pods[0].Get("/")
		alter(t, fleet, func(value []byte) { value[3] = 3 })
		var herd rig.Calls
		for _, pod := range []*rig.Pod{fleet.Add(), fleet.Add()} {
			herd = append(herd, pod.Go(t.Context(), "/"), pod.Go(t.Context(), "/"))
		}
		fleet.AwaitWaiting(3)
		gate.Open()
		herd.Want(http.StatusOK, catalogue)
		fleet.Add().Get("/").Because("redis")
		fleet.WantRuns(2)
	})
}
