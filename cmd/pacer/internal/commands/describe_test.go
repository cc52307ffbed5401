package commands

import (
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/clustertest"
	"github.com/pacer-vm/pacer/internal/model"
)

func TestTheStatusLineSaysWhereAJobStands(t *testing.T) {
	now := time.Date(2030, 1, 31, 5, 0, 0, 0, time.Local)
	in := func(d time.Duration) *time.Time { return new(now.Add(d).UTC()) }
	for want, job := range map[string]api.Job{
		"queued": {State: api.Queued},
		"queued until 05:10:00  deadline 06:00:00": {State: api.Queued, Deadline: in(time.Hour), Reservation: &api.Reservation{Start: *in(10 * time.Minute)}},
		"queued, at risk  deadline 06:00:00":       {State: api.Queued, Deadline: in(time.Hour), AtRisk: true},
		"starting  deadline 2030-02-01 05:00":      {State: api.Starting, Deadline: in(24 * time.Hour)},
		"suspended":                                {State: api.Running, Suspended: true},
		"░░░░░░░░░░░░░░░░   0%  0.00 CPUs  finish -": {State: api.Running},
		"████████████████ 100%  0.00 CPUs  finish -": {State: api.Running, Usage: api.Usage{Progress: 1}},
		"███████████████░  99%  0.50 CPUs  finish 05:30:00  deadline 06:00:00": {
			State: api.Running, Usage: api.Usage{Progress: 0.999}, Rate: 0.5, ExpectedFinish: in(30 * time.Minute), Deadline: in(time.Hour),
		},
	} {
		if got := statusLine(job, now); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestTheStatusLineFitsTheTerminalAndIsClearedForOutput(t *testing.T) {
	const columns = 30
	_, host := withCluster(t)
	run := startOnTerminal(t, columns, "run --deadline 1h --work 1m -- forecast")
	a := host.Next()
	status := clustertest.Running(a)
	status.Progress = 0.5
	host.Tell(status)
	run.stdout.await(t, "████████░░░░░░░░  50%")
	host.Print(a, api.Stdout, 0, "hello\n")
	run.stdout.await(t, "\r\x1b[Khello\r\n\r████")
	host.Exit(a, 0)
	run.exits(0).stdout.await(t, "\r\x1b[Kjob "+string(a.Job)+" succeeded")

	for _, line := range regexp.MustCompile("\r([^\r\n]*)\x1b\\[K").FindAllStringSubmatch(run.stdout.String(), -1) {
		if utf8.RuneCountInString(line[1]) >= columns {
			t.Errorf("%q would wrap", line[1])
		}
	}
}

func TestTheListOfHostsShowsWhatIsReserved(t *testing.T) {
	c, host := withCluster(t)
	reservation := c.Accept(clustertest.Due(time.Hour, 1800)).Reservation
	clustertest.Until(t, "its CPU is reserved", func() bool { return (*model.Reservation)(reservation).RateAt(time.Now()) > 0 })
	start(t, "host list").exits(0).prints(string(host.ID), "ready", "0.50 of 1.80", "of 64 GiB")
}

func TestAPipeGetsNewsButNoStatusLine(t *testing.T) {
	_, host := withCluster(t)
	run := start(t, "run --deadline 1h --work 1m -- forecast")
	a := host.Next()
	status := clustertest.Running(a)
	status.AtRisk, status.Suspended = true, true
	host.Tell(status)
	run.stderr.await(t, "at risk")
	host.Exit(a, 0)
	if said := run.exits(0).says("saved to disk").stderr.String(); strings.ContainsAny(said, "\r\x1b") || strings.Count(said, "at risk") != 1 {
		t.Errorf("got %q", said)
	}
}
