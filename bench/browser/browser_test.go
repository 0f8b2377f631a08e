// Package browser_test tries the admin page in headless Chromium.
package browser_test

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"

	"github.com/corral/corral/internal/scenarios/rig"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "4") // these tests mostly wait
	rig.Main(m)
}

// tab is the one tab of a browser that ends with its test.
type tab struct {
	ctx context.Context
	t   *testing.T
}

func newTab(t *testing.T) tab {
	t.Parallel()
	chromium, err := exec.LookPath("chromium")
	if err != nil && os.Getenv("CI") != "true" {
		t.Skip("needs chromium")
	}
	rig.Must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 4*rig.Patience)
	t.Cleanup(cancel)
	// The defaults turn off background networking and sync, and make an empty profile.
	ctx, cancel = chromedp.NewExecAllocator(ctx, slices.Concat(chromedp.DefaultExecAllocatorOptions[:], []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(chromium), chromedp.DisableGPU, chromedp.WindowSize(1200, 900),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), // Chromium refuses to sandbox as root
	})...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	rig.Must(t, chromedp.Do(ctx))
	return tab{ctx, t}
}

func (b tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	rig.Must(b.t, chromedp.Do(b.ctx, steps...))
}

// open goes to the page, and makes it poll ten times as often.
func (b tab) open(url string) {
	b.t.Helper()
	b.do(chromedp.Navigate(url))
	evaluate[chromedp.Void](b, `{ const later = setTimeout; setTimeout = (f, ms) => later(f, ms / 10) }`)
}

// awaitPolls waits until the page has had n more answers.
func (b tab) awaitPolls(n int) {
	b.t.Helper()
	want := evaluate[int](b, "polls") + n
	rig.Until(b.t, "the page has polled", func() bool { return evaluate[int](b, "polls") >= want })
}

// is fails the test unless the expression holds.
func (b tab) is(what, expression string) {
	b.t.Helper()
	rig.Equal(b.t, what, evaluate[bool](b, expression), true)
}

func (b tab) inspect(url, headers string) {
	b.t.Helper()
	b.fill("url", url)
	b.fill("headers", headers)
	b.click("inspect")
}

func (b tab) purge(tags, paths string) {
	b.t.Helper()
	b.fill("tags", tags)
	b.fill("paths", paths)
	b.click("purge")
}

func evaluate[T any](b tab, expression string) T {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](expression))
	rig.Must(b.t, err)
	return value
}

func quote(text string) string {
	quoted, _ := json.Marshal(text) // a string always marshals
	return string(quoted)
}

// fill replaces the value of the field with the id.
func (b tab) fill(id, value string) {
	b.t.Helper()
	evaluate[string](b, fmt.Sprintf("document.getElementById(%s).value = %s", quote(id), quote(value)))
}

func (b tab) click(id string) {
	b.t.Helper()
	b.do(chromedp.Click(chromedp.ID(id)))
}

// clickAndConfirm clicks a button that asks first, and answers.
func (b tab) clickAndConfirm(id string, accept bool) {
	b.t.Helper()
	dialogs := chromedp.Events(b.ctx, page.JavascriptDialogOpening)
	clicked := make(chan error, 1)
	go func() { clicked <- chromedp.Do(b.ctx, chromedp.Click(chromedp.ID(id))) }() // blocks while the dialog is open
	for _, err := range dialogs {
		rig.Must(b.t, err)
		break
	}
	_, err := chromedp.Call(b.ctx, page.HandleJavaScriptDialog, page.HandleJavaScriptDialogParams{Accept: accept})
	rig.Must(b.t, err)
	rig.Must(b.t, rig.Receive(b.t, "the click", clicked))
}

// see waits until the element with the id shows the text, whatever the spacing.
func (b tab) see(id, want string) {
	b.t.Helper()
	for deadline := time.Now().Add(rig.Patience); ; time.Sleep(20 * time.Millisecond) {
		got := strings.Join(strings.Fields(evaluate[string](b, "document.getElementById("+quote(id)+").innerText")), " ")
		if strings.Contains(got, want) {
			return
		}
		if time.Now().After(deadline) {
			b.t.Fatalf("#%s shows %q, want %q", id, got, want)
		}
	}
}

// watchConsole returns a function that fails the test for each message so far,
// such as an exception or a breach of the page's content policy.
func (b tab) watchConsole() (wantQuiet func()) {
	messages := chromedp.Console(b.ctx)
	return func() {
		b.t.Helper()
		evaluate[chromedp.Void](b, `console.log("end")`)
		for m, err := range messages {
			if rig.Must(b.t, err); m.Text == "end" {
				return
			}
			b.t.Errorf("console: %s", m.Text)
		}
	}
}

// screenshot saves the page among the test's artifacts, which go test -artifacts keeps.
func (b tab) screenshot(name string) {
	b.t.Helper()
	png, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
	rig.Must(b.t, err)
	rig.Must(b.t, os.WriteFile(filepath.Join(b.t.ArtifactDir(), name+".png"), png, 0o600))
}
