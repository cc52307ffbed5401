package cluster_test

import (
	"math"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/agentapi"
	"github.com/pacer-vm/pacer/internal/clustertest"
)

func logOf(t *testing.T, c *clustertest.Cluster, id api.JobID, attempt int, stream api.Stream, offset int64) string {
	t.Helper()
	var text strings.Builder
	_, err := c.Log(t.Context(), id, attempt, stream, offset, &text)
	check(t, err)
	return text.String()
}

func TestAJobShowsWhatItsHostReports(t *testing.T) {
	c, host := withHost(t)
	id := c.Accept(due(time.Hour, 600)).ID
	a := host.Next()
	host.Tell(agentapi.AttemptStatus{AttemptID: a.AttemptID})
	if job := c.Show(id); job.State != api.Starting || job.Attempts != 1 || !host.Assigned()[0].Begun {
		t.Errorf("while it boots it is %+v", job)
	}

	status := clustertest.Running(a)
	status.Usage, status.Rate, status.AtRisk = api.Usage{CPUTime: 1, Progress: 0.25}, 0.5, true
	host.Tell(status)
	if job := c.Show(id); job.State != api.Running || job.Usage != status.Usage || job.Rate != 0.5 || !job.AtRisk || job.OnTime != nil {
		t.Errorf("while it runs it is %+v", job)
	}

	host.Exit(a, 0)
	if job := c.Show(id); job.State != api.Succeeded || !*job.OnTime || job.AtRisk || job.Progress != 1 || job.CPUTime != 2 || len(host.Assigned()) > 0 {
		t.Errorf("at the end it is %+v", job)
	}
}

func TestWaitingEndsWithTheJobOrWithPatience(t *testing.T) {
	c, host := withHost(t)
	id := c.Accept(bestEffort).ID
	a := host.Begin()
	waited := make(chan api.Job, 1)
	began := time.Now()
	go func() {
		job, _ := c.Wait(t.Context(), id, api.MaxWait)
		waited <- job
	}()
	if job, err := c.Wait(t.Context(), id, 20*time.Millisecond); err != nil || job.State != api.Running {
		t.Errorf("a short wait found it %q: %v", job.State, err)
	}
	host.Exit(a, 3)
	if job := <-waited; job.State != api.Failed || *job.ExitCode != 3 || time.Since(began) >= api.MaxWait {
		t.Errorf("after %v it is %+v", time.Since(began), job)
	}
}

func TestALostAttemptIsAdmittedAgainAndFencedOut(t *testing.T) {
	c, host := withHost(t)
	id := c.Accept(most()).ID
	first := host.Begin()
	host.End(first, agentapi.Result{Ending: agentapi.Vanished, Reason: "its guest was destroyed", Logs: host.Logs("first", "")})

	second := host.Begin()
	if second.Job != id || second.Number != 2 || second.Begun || second.Reservation.Total < 4000 || fits(t, c, most()) {
		t.Fatalf("the next assignment is %+v", second)
	}
	host.Exit(first, 1)
	_, err := host.AppendLog(t.Context(), first.AttemptID, api.Stdout, 0, []byte("stale"))
	rejected(t, err, http.StatusNotFound, "attempt 1")

	host.End(second, agentapi.Result{Ending: agentapi.Exited, Logs: host.Logs("second", "")})
	if job := c.Show(id); job.State != api.Succeeded || job.Attempts != 2 || job.Reason != "" {
		t.Errorf("it is %+v", job)
	}
	for attempt, want := range []string{"second", "first", "second"} {
		if got := logOf(t, c, id, attempt, api.Stdout, 0); got != want {
			t.Errorf("the log of attempt %d is %q, want %q", attempt, got, want)
		}
	}
}

func TestARetryThatNoLongerFitsRunsUnreservedAndAtRisk(t *testing.T) {
	c, host := withHost(t)
	id := c.Accept(most()).ID
	first := host.Begin()
	host.Resize(0.5)
	host.End(first, agentapi.Result{Ending: agentapi.Crashed})
	if second := host.Next(); second.Number != 2 || second.Reservation.Total != 0 || !c.Show(id).AtRisk {
		t.Errorf("the next assignment is %+v, and the job %+v", second, c.Show(id))
	}
}

func TestABestEffortJobWaitsForMemoryToComeFree(t *testing.T) {
	c, host := withHost(t)
	big := bestEffort
	big.Memory = 40 * api.GiB
	first, second := c.Accept(big), c.Accept(big)
	a := host.Begin()
	if waiting := c.Show(second.ID); a.Job != first.ID || a.Reservation.Total != 0 || waiting.Host != "" {
		t.Errorf("the host has %+v, and the second job is %+v", a, waiting)
	}
	if small := c.Accept(bestEffort); host.Next().Job != small.ID {
		t.Error("a job that fits is held up by one that does not")
	}
	c.Accept(big)
	host.Exit(a, 0)
	if host.Next().Job != second.ID {
		t.Error("the second job did not follow")
	}
}

func TestALogIsReadLiveAndThenFromTheStore(t *testing.T) {
	c, host := withHost(t)
	id := c.Accept(bestEffort).ID
	expect := func(stream api.Stream, offset int64, want string) {
		t.Helper()
		if got := logOf(t, c, id, 0, stream, offset); got != want {
			t.Errorf("%s from %d is %q, want %q", stream, offset, got, want)
		}
	}
	expect(api.Stdout, 0, "")
	a := host.Begin()
	for _, part := range []struct {
		offset, size int64
		text         string
	}{{0, 4, "one "}, {0, 4, "one "}, {9, 4, "after a hole"}, {2, 8, "e two "}} {
		if size := host.Print(a, api.Stdout, part.offset, part.text); size != part.size {
			t.Errorf("after %+v the size is %d", part, size)
		}
	}
	expect(api.Stdout, 0, "one two ")
	expect(api.Stdout, 4, "two ")
	expect(api.Stderr, 0, "")

	host.End(a, agentapi.Result{Ending: agentapi.Exited, Logs: host.Logs("one two three", "\x00\xff")})
	expect(api.Stdout, 8, "three")
	expect(api.Stdout, math.MaxInt64, "")
	expect(api.Stderr, 0, "\x00\xff")
}

func TestACancelledJobKeepsItsLog(t *testing.T) {
	c, host := withHost(t)
	id := c.Accept(bestEffort).ID
	a := host.Begin()
	host.Print(a, api.Stdout, 0, "so far")
	_, err := c.Cancel(t.Context(), id)
	check(t, err)
	host.End(a, agentapi.Result{Ending: agentapi.Stopped, Logs: host.Logs("so far", "")})
	if got := logOf(t, c, id, 1, api.Stdout, 0); got != "so far" {
		t.Errorf("got %q", got)
	}
}

func TestInputsReachTheHostAndOutputsTheTenant(t *testing.T) {
	c, host := withHost(t)
	spec := due(time.Hour, 10)
	spec.Inputs, spec.Outputs = []api.File{c.File("in", "question")}, []string{"out"}
	id := c.Accept(spec).ID
	a := host.Begin()
	var input, output strings.Builder
	check(t, host.Input(t.Context(), id, a.Spec.Inputs[0].Blob, &input))
	host.Exit(a, 0, c.File("out", "answer"))
	check(t, c.Output(t.Context(), id, c.Show(id).Outputs[0], &output))
	if input.String() != "question" || output.String() != "answer" {
		t.Errorf("the input is %q, and the output %q", &input, &output)
	}
	rejected(t, c.Output(t.Context(), id, c.File("other", "another job's"), &output), http.StatusNotFound, "of this job")
}

func TestAJobIsNotFinishedUntilItsBlobsAreStored(t *testing.T) {
	c, host := withHost(t)
	id := c.Accept(bestEffort).ID
	a := host.Begin()
	absent := api.Blob{Digest: api.Digest("sha256:" + strings.Repeat("a", 64)), Size: 1}
	short := c.File("out", "answer")
	short.Size++
	for _, r := range []agentapi.Result{
		{Outputs: []api.File{{Name: "out", Blob: absent}}},
		{Outputs: []api.File{short}},
		{Logs: map[api.Stream]api.Blob{api.Stdout: absent}},
	} {
		r.AttemptID, r.Ending = a.AttemptID, agentapi.Exited
		rejected(t, host.Finish(t.Context(), r), http.StatusUnprocessableEntity, "has not been stored")
	}
	if job := c.Show(id); job.State != api.Running {
		t.Errorf("it is %s", job.State)
	}
}

func TestOnlyAJobThatSucceededIsOnTime(t *testing.T) {
	t.Parallel()
	c, host := withHost(t)
	for code, want := range map[int]bool{0: true, 3: false} {
		id := c.Accept(due(time.Hour, 1)).ID
		host.Exit(host.Next(), code)
		if job := c.Show(id); *job.OnTime != want {
			t.Errorf("one that exits %d has on_time %v", code, *job.OnTime)
		}
	}
}

func TestAFaultyHostTakesNoWorkAndSaysWhy(t *testing.T) {
	t.Parallel()
	c, host := withHost(t)
	host.SetFault("libvirtd is not answering")
	shown, err := c.Host(t.Context(), host.ID)
	if err != nil || shown.State != api.HostFaulty || shown.Reason != "libvirtd is not answering" || fits(t, c, due(time.Hour, 1)) {
		t.Errorf("%+v: %v", shown, err)
	}
	host.SetFault("")
	c.Accept(due(time.Hour, 1))
}
