package cluster_test

import (
	"fmt"
	"math"
	"net/http"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/agentapi"
	"github.com/pacer-vm/pacer/internal/clustertest"
	"github.com/pacer-vm/pacer/internal/model"
	"github.com/pacer-vm/pacer/internal/rest"
)

var (
	check      = clustertest.Check
	due        = clustertest.Due
	bestEffort = api.JobSpec{Command: []string{"render"}}
)

func withHost(t *testing.T) (*clustertest.Cluster, *clustertest.Host) {
	t.Helper()
	c := clustertest.Start(t)
	return c, c.AddHost()
}

// most is a job that leaves no room on a host for another like it.
func most() api.JobSpec {
	spec := due(time.Hour, 4000)
	spec.CPUs = 2
	return spec
}

func fits(t *testing.T, c *clustertest.Cluster, spec api.JobSpec) bool {
	t.Helper()
	decision, err := c.Plan(t.Context(), spec)
	check(t, err)
	return decision.Accepted
}

func TestAnAcceptedJobReachesItsHostWithWorkAndBootReserved(t *testing.T) {
	c, host := withHost(t)
	spec := due(time.Hour, 600)
	job := c.Accept(spec)
	if job.State != api.Queued || job.Host != host.ID || !job.Deadline.Equal(spec.Deadline) {
		t.Errorf("the job is %+v", job)
	}
	a := host.Next()
	if a.Job != job.ID || a.Number != 1 || a.Begun || a.Spec.Memory != api.DefaultMemory {
		t.Errorf("the assignment is %+v", a)
	}
	if got := model.Reservation(a.Reservation).Between(job.SubmittedAt, spec.Deadline); math.Abs(float64(got-600-clustertest.Boot)) > 0.01 {
		t.Errorf("%.3f CPU-seconds are reserved before the deadline", got)
	}
}

func TestWithNoHostAJobIsRefusedWithNoOffer(t *testing.T) {
	c := clustertest.Start(t)
	answer, err := c.Submit(t.Context(), "", due(time.Hour, 1))
	check(t, err)
	if answer.Accepted || !strings.HasPrefix(answer.Reason, "no host is ready") || answer.EarliestDeadline != nil || len(c.List()) > 0 {
		t.Errorf("got %+v", answer)
	}
}

func TestACounterOfferIsAcceptedWhenTakenUp(t *testing.T) {
	c, _ := withHost(t)
	c.Accept(most())
	spec := most()
	refusal, err := c.Submit(t.Context(), "monday", spec)
	check(t, err)
	if refusal.Accepted || refusal.Job != nil || refusal.EarliestDeadline == nil || !strings.Contains(refusal.Reason, "the best host has") {
		t.Fatalf("got %+v", refusal)
	}
	spec.Deadline = refusal.EarliestDeadline.Add(-2 * time.Minute)
	if fits(t, c, spec) {
		t.Error("a much earlier deadline than the offer fits too")
	}
	spec.Deadline = *refusal.EarliestDeadline
	answer, err := c.Submit(t.Context(), "monday", spec)
	check(t, err)
	if !answer.Accepted || len(c.List()) != 2 {
		t.Errorf("got %+v", answer)
	}
}

func TestAPlanReservesNothing(t *testing.T) {
	c, host := withHost(t)
	if first, second := fits(t, c, most()), fits(t, c, most()); !first || !second {
		t.Errorf("the first plan fits: %v; the second: %v", first, second)
	}
	if jobs, assigned := c.List(), host.Assigned(); len(jobs)+len(assigned) > 0 {
		t.Errorf("the jobs are %v, and the host has %v", jobs, assigned)
	}
	c.Accept(most())
	if fits(t, c, most()) {
		t.Error("a plan does not see what is reserved")
	}
}

// together submits n jobs at once, and counts the acceptances of each ID.
func together(t *testing.T, c *clustertest.Cluster, n int, key string, spec api.JobSpec) map[api.JobID]int {
	t.Helper()
	answers := make([]api.Answer, n)
	var tenants sync.WaitGroup
	for i := range answers {
		tenants.Go(func() {
			var err error
			answers[i], err = c.Submit(t.Context(), key, spec)
			if err != nil {
				t.Error(err)
			}
		})
	}
	tenants.Wait()
	accepted := map[api.JobID]int{}
	for _, answer := range answers {
		if answer.Accepted {
			accepted[answer.Job.ID]++
		}
	}
	return accepted
}

func TestSubmissionsWithOneKeyMakeOneJob(t *testing.T) {
	c, _ := withHost(t)
	accepted := together(t, c, 8, "monday", most())
	if jobs := c.List(); len(jobs) != 1 || accepted[jobs[0].ID] != 8 {
		t.Errorf("%d jobs, and the answers named %v", len(jobs), accepted)
	}
	for _, key := range []string{"tuesday", "", ""} {
		together(t, c, 1, key, bestEffort)
	}
	if jobs := c.List(); len(jobs) != 4 {
		t.Errorf("another key and two without made it %d jobs", len(jobs))
	}
}

func TestConcurrentSubmissionsNeverOverReserve(t *testing.T) {
	c := clustertest.Start(t)
	hosts := []*clustertest.Host{c.AddHost(), c.AddHost()}
	// A host has 6480 CPU-seconds in the hour.
	if accepted := together(t, c, 24, "", due(time.Hour, 1000)); len(accepted) != 12 {
		t.Errorf("%d were accepted, and 12 fit", len(accepted))
	}
	for _, host := range hosts {
		assigned := host.Assigned()
		for _, a := range assigned {
			if reserved := model.Reservation(a.Reservation).Between(a.Reservation.Start, a.Spec.Deadline); reserved < 999 {
				t.Errorf("job %s is left with %v", a.Job, reserved)
			}
			for _, step := range a.Reservation.Steps {
				var total api.Rate
				for _, other := range assigned {
					total += model.Reservation(other.Reservation).RateAt(step.From)
				}
				if total > clustertest.Capacity+1e-6 {
					t.Errorf("%v are reserved at %v", total, step.From)
				}
			}
		}
	}
}

func TestCancellingFreesTheHostAndOutlastsALateResult(t *testing.T) {
	c, host := withHost(t)
	id := c.Accept(most()).ID
	a := host.Begin()
	job, err := c.Cancel(t.Context(), id)
	check(t, err)
	if job.State != api.Cancelled || len(host.Assigned()) > 0 || !fits(t, c, most()) {
		t.Errorf("it is %s, and its host has %v", job.State, host.Assigned())
	}
	host.Exit(a, 0)
	again, err := c.Cancel(t.Context(), id)
	check(t, err)
	if !reflect.DeepEqual(again, job) {
		t.Errorf("it went from %+v to %+v", job, again)
	}
}

func TestALaterDeadlineMakesRoomForOthers(t *testing.T) {
	c, host := withHost(t)
	job := c.Accept(most())
	later := job.Deadline.Add(time.Hour)
	answer, err := c.Extend(t.Context(), job.ID, later)
	check(t, err)
	if !answer.Accepted || !answer.Job.Deadline.Equal(later) || !host.Next().Spec.Deadline.Equal(later) {
		t.Errorf("got %+v", answer)
	}
	if !fits(t, c, most()) {
		t.Error("the first hour is still taken")
	}
}

func TestARefusedExtensionLeavesThePromiseAsItWas(t *testing.T) {
	c, _ := withHost(t)
	job := c.Accept(most())
	answer, err := c.Extend(t.Context(), job.ID, time.Now().Add(time.Minute))
	check(t, err)
	if now := c.Show(job.ID); answer.Accepted || answer.EarliestDeadline == nil || !reflect.DeepEqual(now, job) {
		t.Errorf("the answer is %+v, and the job %+v", answer, now)
	}
}

func TestOnlyALiveJobWithADeadlineCanBeGivenAnother(t *testing.T) {
	c, host := withHost(t)
	ended := c.Accept(most()).ID
	host.Exit(host.Begin(), 0)
	later := time.Now().Add(2 * time.Hour)

	_, err := c.Extend(t.Context(), ended, later)
	rejected(t, err, http.StatusUnprocessableEntity, "has ended")
	_, err = c.Extend(t.Context(), c.Accept(bestEffort).ID, later)
	rejected(t, err, http.StatusUnprocessableEntity, "best-effort")
	_, err = c.Extend(t.Context(), c.Accept(most()).ID, time.Time{})
	rejected(t, err, http.StatusUnprocessableEntity, "deadline")
	_, err = c.Extend(t.Context(), "nothing", later)
	rejected(t, err, http.StatusNotFound, "no such job")
}

func TestARepeatedJobReservesLess(t *testing.T) {
	c, host := withHost(t)
	for _, run := range []struct {
		code     int
		min, max api.CPUTime
	}{{1, 4040, 4041}, {0, 4040, 4041}, {0, 100, 200}} {
		c.Accept(most())
		a := host.Begin()
		if total := a.Reservation.Total; total < run.min || total > run.max {
			t.Fatalf("%v is reserved, want from %v to %v", total, run.min, run.max)
		}
		host.End(a, agentapi.Result{Ending: agentapi.Exited, ExitCode: run.code, Usage: api.Usage{CPUTime: 100}})
	}
	c.Accept(most())
	if host.Next().Earlier.Work != 100 {
		t.Error("the host is not told of the earlier runs")
	}
	other := most()
	other.Command = append(other.Command, "--fine")
	if total := c.Accept(other).Reservation.Total; total < 4000 {
		t.Errorf("another command has only %v reserved", total)
	}
}

func TestEveryJobIsListedOnceAcrossPages(t *testing.T) {
	c, _ := withHost(t)
	spec := bestEffort
	spec.Memory = 40 * api.GiB // so that placing them takes no time: only one fits
	const jobs = 503
	for n := range jobs {
		spec.Name = fmt.Sprint(n)
		c.Accept(spec)
	}
	page, err := rest.Call[api.JobPage](t.Context(), c.Raw, rest.Request{Method: http.MethodGet, Path: "/v1/jobs"})
	check(t, err)
	all := c.List()
	if page.Next == "" || len(page.Jobs) >= jobs || len(all) != jobs {
		t.Fatalf("the first page has %d jobs, and all have %d", len(page.Jobs), len(all))
	}
	for n, job := range all {
		if job.Name != fmt.Sprint(n) {
			t.Fatalf("job %s is in place %d", job.Name, n)
		}
	}
}

func TestAKeyIsForOneRequest(t *testing.T) {
	t.Parallel()
	c, _ := withHost(t)
	spec, lease := due(time.Hour, 1), api.LeaseSpec{End: time.Now().Add(time.Hour)}
	_, err := c.Submit(t.Context(), "job", spec)
	check(t, err)
	_, err = c.CreateLease(t.Context(), "lease", lease)
	check(t, err)

	_, jobAsLease := c.CreateLease(t.Context(), "job", lease)
	_, leaseAsJob := c.Submit(t.Context(), "lease", spec)
	spec.Work, lease.Name = 2, "another"
	_, otherJob := c.Submit(t.Context(), "job", spec)
	_, otherLease := c.CreateLease(t.Context(), "lease", lease)
	for _, err := range []error{jobAsLease, leaseAsJob, otherJob, otherLease} {
		rejected(t, err, http.StatusUnprocessableEntity, "was used for another request")
	}
}
