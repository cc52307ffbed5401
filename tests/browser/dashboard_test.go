// Package browser uses the dashboard in headless Chromium. With $PACER_SCREENSHOTS set to a
// directory, it leaves a picture of each page there.
package browser

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/clustertest"
)

type browser struct {
	*testing.T
	ctx  context.Context
	site string
}

func open(t *testing.T, c *clustertest.Cluster) browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.IgnoreCertErrors, chromedp.DisableGPU, chromedp.WSURLReadTimeout(time.Minute),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), 3*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	return browser{t, ctx, "https://" + c.Address()}
}

func (b browser) do(actions ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	if err := chromedp.Do(b.ctx, actions...); err != nil {
		b.Fatal(err)
	}
}

// until waits for a script's expression to hold, through any change of page.
func (b browser) until(expression string) {
	b.Helper()
	clustertest.Until(b.T, expression, func() bool { return b.holds(expression) })
}

func (b browser) holds(expression string) bool {
	holds, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool]("Boolean("+expression+")"))
	return err == nil && holds
}

func (b browser) shows(text string) {
	b.Helper()
	b.until("document.body.innerText.includes(`" + text + "`)")
}

// inspect checks the page on a desk in the light and on a phone in the dark.
func (b browser) inspect(name string) {
	b.Helper()
	for _, look := range []struct {
		scheme, background string
		width              int64
	}{{"dark", "rgb(20, 23, 28)", 380}, {"light", "rgb(255, 255, 255)", 1150}} {
		b.do(chromedp.EmulateViewport(look.width, 500))
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: look.scheme}}})
		clustertest.Check(b.T, err)
		b.until("getComputedStyle(document.documentElement).backgroundColor == '" + look.background + "'")
		b.until("document.documentElement.scrollWidth <= innerWidth && !window.hacked && !document.querySelector('main img, main script')")
		b.until("[...document.querySelectorAll('svg text')].every(t => !t.checkVisibility() || 13 * t.getScreenCTM().a >= 12)")
		b.until("[...document.querySelectorAll('.id')].every(id => id.offsetHeight < 30 && id.getClientRects().length <= 1)")
		b.until("performance.getEntriesByType('resource').every(r => r.name.startsWith(location.origin))")
		if dir := os.Getenv("PACER_SCREENSHOTS"); dir != "" {
			picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
			clustertest.Check(b.T, err)
			clustertest.Check(b.T, os.WriteFile(filepath.Join(dir, name+"-"+look.scheme+".png"), picture, 0o644))
		}
	}
}

func TestTheDashboardIsLiveSafeAndWorksByKeyboard(t *testing.T) {
	const markup = `<img src=x onerror="hacked=1">`
	c := clustertest.Start(t)
	host, spec := c.AddHost(), clustertest.Due(time.Hour, 100)
	staged := clustertest.Due(30*time.Minute, 200)
	staged.Stages = []api.Stage{{Name: "map", Tasks: 2}, {Name: "reduce", After: []string{"map"}}}
	spec.Name, spec.Command = markup, []string{"</code><script>hacked=1</script>", strings.Repeat("long", 100)}
	c.Accept(spec)
	a, other := host.Next(), c.Accept(staged)
	host.Print(a, api.Stdout, 0, "</pre>"+markup)

	b := open(t, c)
	b.do(chromedp.Navigate(b.site))
	b.inspect("sign-in")
	b.signIn(c.Config.Token)
	b.shows("0 at risk")

	// The job keeps the focus while it moves to the top of the list.
	onJob := "document.activeElement.innerText == `" + markup + "`"
	for presses := 0; !b.holds(onJob) && presses < 20; presses++ {
		b.do(chromedp.KeyEvent(kb.Tab))
	}
	status := clustertest.Running(a)
	status.AtRisk, status.Usage = true, api.Usage{CPUTime: 90, Progress: 0.25}
	host.Tell(status)
	b.shows("1 at risk")
	b.until(onJob + " && document.querySelector('tbody a') == document.activeElement")
	b.inspect("jobs")

	b.do(chromedp.KeyEvent(kb.Enter))
	b.shows("Why: its progress shows that it needs about 6m of CPU")
	b.shows("</pre>" + markup)
	b.until("document.querySelectorAll('svg polyline').length >= 4")
	b.inspect("job")
	host.Exit(a, 0)
	b.shows("On time")

	for name, page := range map[string][2]string{
		"stages": {"/ui/jobs/" + string(other.ID), "on the critical path"}, "hosts": {"/ui/hosts", "host-1"},
		"host": {"/ui/hosts/host-1", "CPUs, from now"}, "cluster": {"/ui/cluster", "cannot lose another server"},
	} {
		b.do(chromedp.Navigate(b.site + page[0]))
		b.shows(page[1])
		b.inspect(name)
	}
	c.Stop()
	b.shows("The server is not answering, so this may be out of date")
}
