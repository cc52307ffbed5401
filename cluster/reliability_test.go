package cluster_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/clustertest"
)

func reliabilityOf(t *testing.T, c *clustertest.Cluster, host *clustertest.Host) api.Reliability {
	t.Helper()
	shown, err := c.Host(t.Context(), host.ID)
	check(t, err)
	return shown.Reliability
}

func TestImportedOutagesPlaceJobsUnderTheNextLeaderToo(t *testing.T) {
	t.Parallel()
	servers := clustertest.StartSeveral(t, 3)
	c := servers[0]
	flaky, sound := c.AddHost(), c.AddHost()
	var log api.History
	for day := range 8 {
		down := time.Now().AddDate(0, 0, -2*day-1)
		log.Outages = append(log.Outages, api.Outage{Host: "HOST-1", Down: down, Up: down.Add(time.Hour)})
	}
	for _, want := range []api.Imported{{Added: 8}, {Known: 8}} {
		if got, err := c.ImportHistory(t.Context(), log); err != nil || got != want {
			t.Fatal(got, err)
		}
	}
	_, err := c.ImportHistory(t.Context(), api.History{Outages: []api.Outage{{Host: "a", Down: time.Now().AddDate(1, 0, 0)}}})
	rejected(t, err, http.StatusUnprocessableEntity, "in the future")

	for range 2 {
		bad, good := reliabilityOf(t, c, flaky), reliabilityOf(t, c, sound)
		if !bad.Offender || bad.Failures != 8 || good.Offender || good.Day <= bad.Day {
			t.Errorf("the hosts are %+v and %+v", bad, good)
		}
		long, small := c.Accept(due(48*time.Hour, 36_000)), c.Accept(due(time.Hour, 10))
		if long.Host != sound.ID || long.Placement.Rank != 1 || long.Placement.Undisturbed >= 1 || small.Host != flaky.ID || small.Placement.Need != api.NeedLow {
			t.Errorf("the long job has %+v, and the small one %+v", long.Placement, small.Placement)
		}
		c.Stop()
		flaky.Tell()
		sound.Tell()
	}
}

func TestAnOutageThatEndsInTheFutureHidesNoLaterOne(t *testing.T) {
	t.Parallel()
	c, host := withHost(t)
	ago := func(days int) time.Time { return time.Now().AddDate(0, 0, -days) }
	_, err := c.ImportHistory(t.Context(), api.History{Outages: []api.Outage{
		{Host: string(host.ID), Down: ago(9), Up: time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC)},
		{Host: string(host.ID), Down: ago(5), Up: ago(4)},
	}})
	check(t, err)
	if got := reliabilityOf(t, c, host); got.Failures != 2 {
		t.Errorf("the host is %+v", got)
	}
}

func TestALostHostHasFailedUnlessItWasDrained(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, impatient)
	crashed, drained := c.AddHost(), c.AddHost()
	_, err := c.DrainHost(t.Context(), drained.ID)
	check(t, err)
	for failures := 1; failures <= 2; failures++ {
		crashed.FallSilent()
		drained.FallSilent()
		untilHostIs(t, c, crashed, api.HostLost)
		untilHostIs(t, c, drained, api.HostLost)
		crashed.Tell()
		drained.Tell()
		clustertest.Until(t, "the failure counts", func() bool { return reliabilityOf(t, c, crashed).Failures == failures })
	}
	c.Restart()
	if bad, good := reliabilityOf(t, c, crashed), reliabilityOf(t, c, drained); bad.Failures != 2 || good.Failures != 0 {
		t.Errorf("the hosts are %+v and %+v", bad, good)
	}
}

func TestTheQueueGoesByWhatEarlierRunsTook(t *testing.T) {
	t.Parallel()
	c, host := withHost(t)
	whole := func(command string) api.JobSpec { return api.JobSpec{Command: []string{command}, Memory: 60 * api.GiB} }
	c.Accept(whole("quick"))
	host.Exit(host.Begin(), 0) // after 2s of CPU
	c.Accept(whole("first"))
	first := host.Begin()
	unknown, quick := c.Accept(whole("unknown")), c.Accept(whole("quick"))
	host.Exit(first, 0)
	second := host.Begin()
	host.Exit(second, 0)
	if third := host.Begin(); second.Job != quick.ID || third.Job != unknown.ID {
		t.Errorf("they ran as %v, %v", second.Spec.Command, third.Spec.Command)
	}
}
