package scenarios

import (
	"cmp"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/corral/corral/internal/scenarios/rig"
)

func TestRenewedCopyServesEveryEncoding(t *testing.T) {
	eachCase(t, map[string]string{"renewed plain": "", "renewed by gzip": "gzip"}, func(t *testing.T, f rig.Framework, renewer string) {
		fleet := f.Start(t, rig.Config{Pods: 2, Policy: policy{Compress: true}, Handler: rig.Tagged(content(prose))})
		fleet.Pods[0].Get("/")
		makeStale(t, fleet.Pods[0])
		fleet.Pods[0].Get("/", "Accept-Encoding", renewer).Because("revalidated")
		for i, c := range [][2]string{{"gzip", "gzip"}, {"zstd", "zstd"}, {"gzip, br", "gzip"}, {"identity", ""}, {"br, zstd, gzip", "zstd"}} {
			reply := fleet.Pods[i%2].Get("/", "Accept-Encoding", c[0])
			rig.Equal(t, "coding for "+c[0], reply.Header.Get("Content-Encoding"), c[1])
			rig.Equal(t, "body", decoded(t, reply), prose)
		}
		fleet.WantRuns(2)
	})
}

func TestRenewalKeepsTheTargetedLifetimeUnlessItStatesAnother(t *testing.T) {
	type renewal struct {
		field, renewal string
		want           time.Duration
	}
	eachCase(t, map[string]renewal{
		"corral's own field": {field: "Corral-Cache-Control", want: 500 * time.Second},
		"a listed field":     {field: "Cdn-Cache-Control", want: 500 * time.Second},
		"a new lifetime":     {field: "Corral-Cache-Control", renewal: "max-age=2000", want: 2000 * time.Second},
	}, func(t *testing.T, f rig.Framework, c renewal) {
		later := content(prose, "Cache-Control", "max-age=86400")
		if c.renewal != "" {
			later = content(prose, "Cache-Control", "max-age=86400", c.field, c.renewal)
		}
		fleet := f.Start(t, rig.Config{
			Options: options{ControlHeaders: []string{"Cdn-Cache-Control"}},
			Handler: rig.Tagged(rig.First(1, content(prose, "Cache-Control", "max-age=86400", c.field, "max-age=500"), later)),
		})
		fleet.Pods[0].Get("/")
		for range 2 { // each renewal is by a pod that knows the entry only from Redis
			makeStale(t, fleet.Pods[0])
			pod := fleet.Add()
			pod.Get("/").OK(prose).Because("revalidated").Has("Corral-Cache-Control")
			stored := pod.Stored("/")[0]
			rig.Equal(t, "lifetime", (stored.FreshFor + stored.Age).Round(100*time.Second), c.want)
		}
	})
}

// guardedWrite serves a page whose ETag is "v1", and takes a write only if its If-Match names that.
func guardedWrite(w http.ResponseWriter, r *http.Request, run int) {
	switch {
	case r.Method == http.MethodGet:
		content(prose)(w, r, run)
	case strings.Contains(r.Header.Get("If-Match"), `"v1"`):
		w.WriteHeader(http.StatusNoContent)
	default:
		w.WriteHeader(http.StatusPreconditionFailed)
	}
}

func TestWriteMatchesTheETagOfACompressedForm(t *testing.T) {
	eachCase(t, map[string]string{"gzip": "gzip", "zstd": "zstd", "plain": ""}, func(t *testing.T, f rig.Framework, coding string) {
		fleet := f.Start(t, rig.Config{Pods: 2, Policy: policy{Compress: true}, Handler: guardedWrite})
		etag := fleet.Pods[0].Get("/", "Accept-Encoding", coding).Header.Get("Etag")
		writer := fleet.Pods[1]
		writer.Do("PUT", "/", "new", "If-Match", etag).Want(204, "")
		writer.Do("DELETE", "/", "", "If-Match", `"v0", `+etag).Want(204, "")
		writer.Do("PUT", "/", "new", "If-Match", strings.Replace(etag, "v1", "v0", 1)).Want(412, "")
	})
}

func TestReadMatchesTheETagOfACompressedForm(t *testing.T) {
	rig.Each(t, func(t *testing.T, f rig.Framework) {
		pod := f.Start(t, rig.Config{Policy: policy{Compress: true}, Handler: content(prose)}).Pods[0]
		etag := pod.Get("/", "Accept-Encoding", "gzip").Header.Get("Etag")
		reply := pod.Get("/", "Accept-Encoding", "gzip", "If-Match", etag)
		rig.Equal(t, "status", reply.Status, 200)
		rig.Equal(t, "body", decoded(t, reply), prose)
	})
}

// file serves ranges of a text that can change, and gives no validator.
type file struct{ text atomic.Pointer[string] }

func (f *file) serve(w http.ResponseWriter, r *http.Request, _ int) {
	http.ServeContent(w, r, "a.txt", time.Time{}, strings.NewReader(*cmp.Or(f.text.Load(), &prose)))
}

var resumeHeaders = map[string]string{"If-Match": "If-Match", "If-Range": "If-Range"}

func TestDownloadResumesWithAnETagThatCorralMade(t *testing.T) {
	eachCase(t, resumeHeaders, func(t *testing.T, f rig.Framework, condition string) {
		fleet := f.Start(t, rig.Config{Pods: 2, Handler: new(file).serve})
		etag := fleet.Pods[0].Get("/").Header.Get("Etag")
		for _, pod := range fleet.Pods {
			pod.Get("/", "Range", "bytes=10-", condition, etag).Want(206, prose[10:])
		}
	})
}

func TestDownloadOfAnUnchangedFileIsNotRefusedOnceItsCopyIsGone(t *testing.T) {
	eachCase(t, resumeHeaders, func(t *testing.T, f rig.Framework, condition string) {
		pod := f.Start(t, rig.Config{Handler: new(file).serve}).Pods[0]
		etag := pod.Get("/").Header.Get("Etag")
		rig.Must(t, pod.PurgeAll(t.Context()))
		if reply := pod.Get("/", "Range", "bytes=10-", condition, etag); reply.Status == 200 {
			reply.OK(prose)
		} else {
			reply.Want(206, prose[10:])
		}
	})
}

func TestDownloadOfAChangedFileIsNotResumed(t *testing.T) {
	eachCase(t, resumeHeaders, func(t *testing.T, f rig.Framework, condition string) {
		var download file
		pod := f.Start(t, rig.Config{Handler: download.serve}).Pods[0]
		etag := pod.Get("/").Header.Get("Etag")
		download.text.Store(new(strings.ToUpper(prose)))
		rig.Must(t, pod.PurgeAll(t.Context()))
		for range 2 { // without a copy, and then with the new one
			status := pod.Get("/", "Range", "bytes=10-", condition, etag).Status
			rig.Equal(t, "status", status, map[string]int{"If-Match": 412, "If-Range": 200}[condition])
			pod.Get("/")
		}
	})
}
