package scenarios

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/corral/corral/internal/scenarios/rig"
)

func TestWritesPurge(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		handler := func(w http.ResponseWriter, r *http.Request, run int) {
			switch {
			case r.Method == "GET":
				rig.With(200, "Cache-Groups", `"`+r.URL.Path[1:]+`"`)(w, r, run)
			case r.Header.Get("Fail") != "":
				w.WriteHeader(http.StatusConflict)
			default:
				w.Header().Set("Location", "location")
				w.Header().Add("Content-Location", "http://"+rig.Host+"/content")
				w.Header().Add("Content-Location", "http://other.example/foreign")
				w.Header().Set("Cache-Group-Invalidation", `"group", "else"`)
				w.WriteHeader(http.StatusNoContent)
			}
		}
		check := func(fleet *rig.Fleet, write func(*rig.Pod), want string) {
			t.Helper()
			paths := []string{"/path", "/path?q", "/location", "/content", "/group", "/foreign"}
			for _, path := range paths {
				fleet.Pods[1].Get(path)
			}
			write(fleet.Pods[0])
			var purged []string
			for _, path := range paths {
				if fleet.Pods[1].Get(path).Detail() != "memory" {
					purged = append(purged, path)
				}
			}
			rig.Equal(t, "purged", strings.Join(purged, " "), want)
		}
		fleet, all := f.Start(t, rig.Config{Pods: 2, Handler: handler}), "/path /path?q /location /content /group"
		check(fleet, func(p *rig.Pod) { p.Do("POST", "/path", "x").Want(204, "").Because("write") }, all)
		check(fleet, func(p *rig.Pod) { p.Do("DELETE", "/path", "", "Authorization", "a") }, all)
		check(fleet, func(p *rig.Pod) { p.Do("PUT", "/path", "", "Fail", "yes").Want(409, "") }, "")
		check(fleet, func(p *rig.Pod) { p.Do("OPTIONS", "/path", "").Because("method") }, "")
		fleet = f.Start(t, rig.Config{Pods: 2, Handler: handler, Policy: policy{NoWritePurge: true}})
		check(fleet, func(p *rig.Pod) { p.Do("POST", "/path", "x") }, "")
	})
}

// watcher calls a function when the first byte of a response would leave.
type watcher struct {
	rig.Discard
	sent func()
}

func (w watcher) WriteHeader(int) { w.sent() }

func TestWritePurgesBeforeItsResponseAndAfterItsHandler(t *testing.T) {
	for _, flushes := range []bool{false, true} {
		t.Run(fmt.Sprint("flushes ", flushes), func(t *testing.T) {
			rig.Each(t, func(t *testing.T, f rig.Framework) {
				var db database
				fleet := f.Start(t, rig.Config{Pods: 2, Handler: func(w http.ResponseWriter, r *http.Request, run int) {
					if r.Method == "GET" {
						db.read(w, r, run)
						return
					}
					defer db.Add(1) // a commit that comes after the answer
					db.Add(1)
					if text("done")(w, r, run); flushes {
						w.(http.Flusher).Flush()
					}
				}})
				reader, seen := fleet.Pods[1], ""
				reader.Get("/").OK("value 0")
				fleet.Pods[0].Handler.ServeHTTP(watcher{rig.Discard{}, func() { seen = reader.Get("/").Body }}, rig.NewRequest("PUT", "/", ""))
				rig.Equal(t, "as the response left", seen, map[bool]string{false: "value 2", true: "value 1"}[flushes])
				reader.Get("/").OK("value 2")
			})
		})
	}
}

func TestWriteAfterCloseStillPurgesTheOthers(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		var log rig.Log
		fleet := f.Start(t, rig.Config{Pods: 2, Options: options{Logger: log.Logger()}})
		closed, other := fleet.Pods[0], fleet.Pods[1]
		other.Get("/").OK("run 1")
		rig.Must(t, closed.Close())
		closed.Do("PUT", "/", "").OK("run 2")
		other.Get("/").OK("run 3").Because("purged")
		rig.Equal(t, "the log", log.String(), "")

		rig.Must(t, closed.Client.Close())
		closed.Do("PUT", "/", "").OK("run 4")
		closed.Do("PUT", "/", "").OK("run 5")
		rig.Equal(t, "warnings", strings.Count(log.String(), "a write after Close"), 1)
	})
}
