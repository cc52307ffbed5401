package agent

import (
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/controller"
	"github.com/pacer-vm/pacer/controller/agent/attempt"
	"github.com/pacer-vm/pacer/internal/agentapi"
	"github.com/pacer-vm/pacer/vmimages/protocol"
)

func TestFinishAtIsHeldToAQuotaAndEndsJustInTime(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		job := r.paced("job", 10, time.Minute)
		r.run(job)
		r.awaitQuota(job)
		if quota := r.guest(job).Limits.Quota; quota > 0.5 {
			t.Errorf("its quota is %v", quota)
		}
		r.awaitSuccess(job)
		r.wantJustInTime(job)
	})
}

func TestAnAgentThatLeavesLiftsItsQuotas(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		job := r.paced("job", 10, time.Minute)
		leave := r.run(job)
		r.awaitQuota(job)
		before := r.guest(job).Limits
		leave()
		if after := r.guest(job); !after.Running || after.Limits.Quota != 0 || after.Limits.Shares != before.Shares {
			t.Errorf("a guest with %+v was left as %+v", before, after)
		}
	})
}

func TestAResultIsNeverHeldBackByAQuota(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		job := r.reserved("job", 10, 0, 2*time.Minute, func(g *guest) {
			g.boot()
			g.Compute(1)
			g.announce(func(s *protocol.Status) { s.Exit = &protocol.Exit{} })
			exited := time.Now()
			g.Compute(3) // packing its outputs
			if took := time.Since(exited).Round(time.Millisecond); took != 3*time.Second {
				t.Errorf("3s of packing took %v", took)
			}
			g.exit(protocol.Exit{})
		})
		job.Spec.Finish = api.FinishAt
		r.run(job)
		r.awaitQuota(job)
		if got := r.awaitSuccess(job); !near(got.CPUTime, 1) {
			t.Errorf("the program is said to have used %v", got.CPUTime)
		}
	})
}

func TestPacingGoesOnWithNoServerAndTheResultWaitsForOne(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		job := r.paced("job", 10, time.Minute)
		r.run(job)
		r.await("its guest", func() bool { return r.guest(job).Running })
		r.setDown(true)
		r.awaitQuota(job)
		r.await("its end", func() bool { return !r.guest(job).Running })
		r.wantJustInTime(job)

		time.Sleep(time.Minute)
		r.setDown(false)
		back := time.Now()
		if got := r.awaitSuccess(job); !near(got.CPUTime, 10) {
			t.Errorf("the result is %+v", got)
		}
		r.wantElapsed(back, 0)
	})
}

// restless gives every guest new shares at every tick.
type restless struct {
	Controller
	shares int
}

func (c *restless) Step(now time.Time, sample controller.Sample) []controller.Setting {
	settings := c.Controller.Step(now, sample)
	c.shares++
	for i := range settings {
		settings[i].Shares = c.shares
	}
	return settings
}

func TestAStuckCallOnOneGuestDoesNotDelayTheOthersLimits(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		r.config.Controller = func(cpus int) Controller { return &restless{controller.NewHost(cpus), 100} }
		stuck, job := r.bestEffort("stuck", computes(70)), r.paced("job", 10, time.Minute)
		r.run(stuck, job)
		r.awaitStart(stuck)
		r.awaitQuota(job)
		release := r.driver.Hang(stuck.String())
		defer release()

		for time.Until(job.Spec.Deadline) > 5*time.Second {
			before, since := r.guest(job).Limits, time.Now()
			r.await("new limits", func() bool { return r.guest(job).Limits != before })
			if gap := time.Since(since); gap > controller.Tick+2*sampleTimeout {
				t.Fatalf("its limits stood for %v", gap)
			}
		}
		r.awaitSuccess(job)
		r.wantJustInTime(job)
		release()
		r.awaitSuccess(stuck)
	})
}

func TestOnLateKillStopsAJobAtItsDeadlineAndOthersRunOn(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		overruns := func(g *guest) {
			g.boot()
			g.print(protocol.Stdout, "so far\n")
			g.work(30)
			g.exit(protocol.Exit{})
		}
		killed, late := r.reserved("killed", 5, 0, 20*time.Second, overruns), r.reserved("late", 5, 0, 20*time.Second, overruns)
		killed.Spec.OnLate = api.OnLateKill
		began := time.Now()
		r.run(killed, late)

		got := r.awaitEnd(killed, agentapi.Stopped, "killed at its deadline")
		r.wantElapsed(began, 20*time.Second+attempt.StopLimit) // its guest pays no heed to being asked
		if log := r.content(got.Logs[api.Stdout]); log != "so far\n" || got.CPUTime < 18 || r.guest(killed).Running {
			t.Errorf("the result is %+v with log %q, and the guest %+v", got, log, r.guest(killed))
		}
		if !r.status(late).AtRisk {
			t.Error("the late job is not reported as at risk")
		}
		r.awaitSuccess(late)
	})
}

func TestAnExtensionReachesARunningJob(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		job, extended := r.paced("job", 10, 30*time.Second), r.paced("job", 10, time.Minute)
		r.run(job)
		r.awaitQuota(job)
		r.assign(extended)
		r.awaitSuccess(job)
		r.wantJustInTime(extended)
	})
}

func TestMaxRunTimeStopsOnlyJobsWithNoReservation(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		r.config.MaxRunTime = 10 * time.Second
		endless, promised := r.bestEffort("endless", neverEnds), r.paced("promised", 5, 30*time.Second)
		late := r.reserved("late", 5, 0, 20*time.Second, neverEnds)
		began := time.Now()
		r.run(endless, promised, late)

		r.wantElapsed(r.awaitEnd(endless, agentapi.Stopped, "longest run time of 10s").StartedAt, 10*time.Second+attempt.StopLimit)
		r.awaitEnd(late, agentapi.Stopped, "longest run time of 10s")
		r.wantElapsed(began, 20*time.Second+attempt.StopLimit)
		r.awaitSuccess(promised)
	})
}

func TestAPacedJobLeavesTimeToFreeItsMemory(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		a := r.reserved("job", 15, 0, time.Minute, func(g *guest) {
			g.boot()
			g.announce(func(s *protocol.Status) { s.Peaks.Memory = int64(2 * api.GiB) })
			g.work(10)
			g.Compute(1.5 * bootCPU)
			g.exit(protocol.Exit{})
		})
		a.Spec.Finish, a.Spec.Memory = api.FinishAt, 3*api.GiB
		r.run(a)
		r.awaitSuccess(a)
		r.wantJustInTime(a)
	})
}
