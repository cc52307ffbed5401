package agent

import (
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/controller/agent/host"
	"github.com/pacer-vm/pacer/internal/agentapi"
)

// shifted returns an assignment as a leader whose clock is ahead would give it.
func shifted(a agentapi.Assignment, ahead time.Duration) agentapi.Assignment {
	now := time.Now()
	shift := host.LoadClock("")
	shift.Sync(now, now, now.Add(-ahead))
	a.Spec.Deadline = shift.ToLocal(a.Spec.Deadline)
	a.Reservation = api.Reservation(shift.LocalReservation(a.Reservation))
	return a
}

func TestAHostWhoseClockIsWrongEndsItsJobAtTheRightMoment(t *testing.T) {
	for _, ahead := range []time.Duration{-3 * time.Hour, 20 * time.Second, 10 * 365 * 24 * time.Hour} {
		onRig(t, func(t *testing.T, r *rig) {
			r.ahead = ahead
			job, began := r.paced("job", 10, time.Minute), time.Now()
			r.run(shifted(job, ahead))
			started := r.awaitSuccess(job).StartedAt
			r.wantJustInTime(job)
			if started.Sub(began.Add(ahead)).Abs() > 5*time.Second {
				t.Errorf("it is said to have started at %v", started)
			}
		})
	}
}

func TestAJobFollowsTheLeadersClockThroughAJump(t *testing.T) {
	for _, jump := range []time.Duration{-time.Minute, 15 * time.Second} {
		onRig(t, func(_ *testing.T, r *rig) {
			job := r.paced("job", 10, time.Minute)
			r.run(job)
			r.awaitQuota(job)
			r.locked(func() { r.ahead = jump })
			r.awaitSuccess(job)
			r.wantJustInTime(shifted(job, -jump))
		})
	}
}

func TestAnAttemptThatIsWithdrawnDoesNotStartUnlessItIsGivenBack(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		job, running := r.reserved("job", 2, 10*time.Second, 5*time.Minute, computes(1)), r.bestEffort("running", neverEnds)
		leave := r.run(job, running)
		r.awaitStart(running)
		job.Withdrawal, running.Withdrawal = 7, 8
		r.assign(job, running)
		r.await("its word", func() (given bool) {
			r.locked(func() { given = len(r.report.Withdrawn) == 1 && r.report.Withdrawn["job"] == 7 })
			return given
		})

		leave()
		r.setDown(true)
		r.startAgent()
		time.Sleep(time.Minute)
		if r.guest(job).Starts > 0 {
			t.Fatal("the next agent started it")
		}
		job.Withdrawal = 0
		r.setDown(false)
		r.assign(job, running)
		r.awaitSuccess(job)
	})
}
