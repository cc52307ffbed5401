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
	spec := clustertest.Due(time.Hour, 1800)
	spec.Checkpoint = api.CheckpointOff
	reservation := c.Accept(spec).Reservation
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
