package browser

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/clustertest"
)

func (b browser) signIn(token string) {
	b.Helper()
	b.until("document.activeElement.id == 'token'")
	b.do(chromedp.KeyEvent(token + kb.Enter))
}

// signedIn returns the operator's browser, on a cluster of one host.
func signedIn(t *testing.T) (browser, *clustertest.Cluster, *clustertest.Host) {
	c := clustertest.Start(t)
	host, b := c.AddHost(), open(t, c)
	b.do(chromedp.Navigate(b.site))
	b.signIn(c.Config.Token)
	b.shows("0 at risk")
	return b, c, host
}

func (b browser) visit(path string, texts ...string) {
	b.Helper()
	b.do(chromedp.Navigate(b.site + path))
	for _, text := range texts {
		b.shows(text)
	}
}

// run runs statements in the page.
func (b browser) run(script string) {
	b.Helper()
	if !b.holds("(() => {" + script + "; return true})()") {
		b.Fatalf("%s has failed", script)
	}
}

func TestALogIsABoxThatFollowsItsEnd(t *testing.T) {
	b, c, host := signedIn(t)
	job := c.Accept(clustertest.Due(time.Hour, 100))
	a := host.Begin()
	var log strings.Builder
	for i := range 5000 {
		fmt.Fprintf(&log, "line %d\n", i)
	}
	size := host.Print(a, api.Stdout, 0, log.String())
	b.visit("/ui/jobs/"+string(job.ID), "line 4999")
	const box = "document.querySelector('.log')"
	atEnd := fmt.Sprintf("%s.firstChild.getBoundingClientRect().bottom <= %[1]s.getBoundingClientRect().bottom", box)
	b.until(atEnd + " && document.documentElement.scrollHeight < 2500 && " + box + ".innerText.startsWith('line ')")

	size = host.Print(a, api.Stdout, size, "\x1b[1;31mred\x1b[0m alert\n10%\r100%\n")
	b.shows("red alert\n100%")
	b.until(atEnd)
	b.inspect("log")
	b.run(box + ".scrollTop = -3000")
	host.Print(a, api.Stdout, size, "the last\n")
	b.shows("the last")
	b.until("!(" + atEnd + ")")
}

func TestAPageStaysFreshOrSaysWhyNot(t *testing.T) {
	b, c, _ := signedIn(t)
	b.run("getSelection().selectAllChildren(document.querySelector('#live th'))")
	c.Accept(clustertest.Due(time.Hour, 100))
	b.shows("1 queued")
	b.until("getSelection().toString() == 'Job'")

	b.run("window.realFetch = fetch; fetch = (_, {signal}) => new Promise((_, fail) => signal.onabort = fail)")
	b.shows("The server is not answering")
	b.run("fetch = async () => new Response('', {status: 503})")
	b.shows("No leader is answering")
	b.run("fetch = () => Promise.reject(); Object.defineProperty(navigator, 'onLine', {value: false})")
	b.shows("This browser is offline")
	b.run("fetch = realFetch")
	b.until("document.getElementById('stale').hidden")

	_, err := c.SetTenant(t.Context(), "weather", api.Share{})
	clustertest.Check(t, err)
	token, err := c.CreateToken(t.Context(), api.Grant{Role: api.RoleTenant, Tenant: "weather", Name: "the other tab"})
	clustertest.Check(t, err)
	b.run("fetch('/ui/sign-in', {method: 'POST', body: new URLSearchParams({token: '" + token.Secret + "'})})")
	b.shows("the other tab")
	b.shows("0 queued")
}

func TestAWrongTokenLeadsBackToTheForm(t *testing.T) {
	b := open(t, clustertest.Start(t))
	b.do(chromedp.Navigate(b.site))
	b.signIn("wrong")
	b.until("document.querySelector('[role=alert]')")
	b.visit("/ui/sign-in", "in your client file")
}

func TestEachKindOfWorkIsShownAsWhatItIs(t *testing.T) {
	b, c, host := signedIn(t)
	staged := clustertest.Due(time.Hour, 10)
	staged.Name = strings.Repeat("a long name ", 6) + "to its end"
	staged.Stages = []api.Stage{{Name: "map", Tasks: 2, Command: []string{"count", "words"}}, {Name: "reduce", After: []string{"map"}}}
	job := c.Accept(staged)
	host.Exit(host.Next(), 0)
	host.Exit(host.Next(), 1)
	b.visit("/ui/jobs/"+string(job.ID), staged.Name, "map failed", "Retries\nnone", "Progress")
	b.inspect("failed")
	b.run("document.querySelector('.verdict a').click()")
	for _, text := range []string{"index 1 of stage map", "count words", "Ended", "Host\nhost-1"} {
		b.shows(text)
	}

	lease, err := c.CreateLease(t.Context(), "", api.LeaseSpec{Name: "desk", End: time.Now().Add(time.Hour), Terms: api.Terms{Rate: 0.5}})
	clustertest.Check(t, err)
	b.visit("/ui/jobs/"+string(lease.Lease.ID), "Lease desk", "Start", "0.50 CPUs", "256 MiB")
	b.inspect("lease")
	host.Deliver(0.8)
	b.visit("/ui/hosts/host-1", "0.76 CPUs for sale", "Leases")
	b.visit("/ui/hosts", "of 0.76")

	unnamed := clustertest.Due(time.Hour, 10)
	unnamed.Command = []string{"blastp", "-db", "swissprot"}
	c.Accept(unnamed)
	b.visit("/?q=blastp+-db", "1 queued", "swissprot")
}

func TestAScheduleHasAPageAndAPlaceInTheCalendar(t *testing.T) {
	b, c, host := signedIn(t)
	for _, spec := range []api.ScheduleSpec{
		{Name: "often", Due: "@every 10s", Window: 10, Job: api.JobSpec{Command: []string{"poll"}, Work: 2}},
		{Name: "forecast", Due: "0 6 * * *", Window: 7200, Job: api.JobSpec{Command: []string{"model"}, Work: 5000}},
	} {
		if answer, err := c.CreateSchedule(t.Context(), spec); err != nil || !answer.Accepted {
			t.Fatalf("%+v, %v", answer, err)
		}
	}
	for runs := 0; runs < 2; {
		if a := host.Next(); a.Spec.Name == "often" {
			host.Exit(a, 0)
			runs++
		}
	}
	b.visit("/ui/schedules", "forecast", "booked")
	b.inspect("schedules")
	b.visit("/ui/schedules/default/often", "Booked", "Margin of each run", "CPU time of each run", "on host-1")
	b.until("document.querySelectorAll('.wide circle').length >= 4")
	b.inspect("schedule")

	_, err := c.RemoveSchedule(t.Context(), api.ScheduleName{Name: "often"})
	clustertest.Check(t, err)
	b.visit("/ui/calendar?tz=Asia/Tokyo", "of 1.80 CPUs for sale", "Asia/Tokyo")
	b.until("[12, 13, 14, 15].map(hour => document.querySelectorAll('.calendar tbody tr')[hour].cells[4].innerText).join() == '1.8,1.1,1.1,1.8'")
	b.inspect("calendar")
}
