package cluster_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/agentapi"
	"github.com/pacer-vm/pacer/internal/clustertest"
)

func nightly(work api.CPUTime) api.ScheduleSpec {
	return api.ScheduleSpec{Name: "forecast", Due: "@every 1d", Window: 3600, Job: api.JobSpec{Command: []string{"forecast"}, Work: work}}
}

func schedule(t *testing.T, client clustertest.Client, spec api.ScheduleSpec) api.Schedule {
	t.Helper()
	answer, err := client.CreateSchedule(t.Context(), spec)
	if err != nil || !answer.Accepted {
		t.Fatalf("%+v, %v", answer, err)
	}
	return *answer.Schedule
}

func TestEachRunStartsOnceThroughAChangeOfLeader(t *testing.T) {
	t.Parallel()
	leader, follower := leaderOf(t, clustertest.StartSeveral(t, 3))
	host, spec := follower.AddHost(), nightly(0.5)
	spec.Due, spec.Window = "@every 10s", 8
	schedule(t, follower.Client, spec)
	first := host.Next()
	leader.Stop()
	var jobs []api.Job
	clustertest.Until(t, "the next run has begun", func() bool {
		jobs, _ = follower.Jobs(t.Context()) // there are none during the election
		return len(jobs) >= 2
	})
	if jobs[0].ID != first.Job || jobs[1].Schedule != "forecast" || !jobs[1].Deadline.After(*jobs[0].Deadline) {
		t.Errorf("%+v", jobs)
	}
}

func TestAScheduleIsItsTenantsAndItsOperators(t *testing.T) {
	t.Parallel()
	c, host := withHost(t)
	weather, other := granted(t, c, api.RoleTenant, "weather"), granted(t, c, api.RoleTenant, "other")
	booked, name := schedule(t, weather, nightly(600)), api.ScheduleName{Tenant: "weather", Name: "forecast"}
	clustertest.Until(t, "its host knows when it may no longer lend", func() bool {
		all, err := host.Assignments(t.Context(), agentapi.Assignments{})
		return err == nil && all.NextHeld.Sub(*booked.NextStart).Abs() < time.Minute
	})
	_, err := other.PauseSchedule(t.Context(), name)
	rejected(t, err, http.StatusNotFound, "no such schedule")
	if seen, err := other.Schedules(t.Context()); err != nil || len(seen) > 0 {
		t.Errorf("another tenant sees %v, %v", seen, err)
	}
	if paused, err := c.PauseSchedule(t.Context(), name); err != nil || paused.State != api.Paused {
		t.Errorf("the operator gets %+v, %v", paused, err)
	}
	_, err = c.RemoveTenant(t.Context(), "weather")
	check(t, err)
	if left, err := c.Schedules(t.Context()); err != nil || len(left) > 0 {
		t.Errorf("a removed tenant has left %v, %v", left, err)
	}
}

func TestAScheduleIsToldAtOnceWhenItsSecretGoes(t *testing.T) {
	t.Parallel()
	r := clustertest.NewReceiver(t)
	c, spec := clustertest.Start(t, allowing(r)), nightly(600)
	c.AddHost()
	spec.Job.Secrets, spec.Job.Notify = withSecret(t, c).Secrets, r.URL
	schedule(t, c.Client, spec)
	_, err := c.RemoveSecret(t.Context(), "db")
	check(t, err)
	r.Await(api.ScheduleRefused, http.StatusNoContent)
	withSecret(t, c)
	r.Await(api.ScheduleOnTrack, http.StatusNoContent)
}

func TestASnapshotBringsBackSchedulesDataAndSecrets(t *testing.T) {
	t.Parallel()
	old, _ := withHost(t)
	spec := nightly(600)
	pushData(t, old, "monday")
	spec.Job = reading(spec.Job)
	spec.Job.Secrets = withSecret(t, old).Secrets
	before, snapshot := schedule(t, old.Client, spec), snapshotOf(t, old)
	c := rebuilt(t, old)
	_, err := restore(t, c, snapshot)
	check(t, err)
	host := c.AddHost()
	if after, err := c.Schedule(t.Context(), api.ScheduleName{Name: "forecast"}); err != nil || !after.NextDue.Equal(*before.NextDue) {
		t.Errorf("%+v, %v", after, err)
	}
	job := reading(clustertest.Due(time.Hour, 10))
	job.Secrets = []api.SecretRef{{Name: "db"}}
	if given, err := host.Secrets(t.Context(), c.Accept(job).ID); err != nil || given.Env[0] != "db="+password {
		t.Errorf("%+v, %v", given, err)
	}
}
