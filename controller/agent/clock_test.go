package agent

import (
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/agentapi"
)

// shifted returns an assignment as a leader whose clock is ahead would give it.
func shifted(a agentapi.Assignment, ahead time.Duration) agentapi.Assignment {
	shift := &clock{local: time.Now().Add(ahead), cluster: time.Now()}
	a.Spec.Deadline, a.Reservation = shift.toLocal(a.Spec.Deadline), api.Reservation(shift.reservation(a.Reservation))
	return a
}

func TestAHostWhoseClockIsWrongEndsItsJobAtTheRightMoment(t *testing.T) {
	for _, ahead := range []time.Duration{-3 * time.Hour, 20 * time.Second, 10 * 365 * 24 * time.Hour} {
		onRig(t, func(t *testing.T, r *rig) {
			r.ahead = ahead
			job, began := r.paced("job", 10, time.Minute), time.Now()
			r.run(shifted(job, ahead))
			started := r.awaitSuccess(job).StartedAt
			if r.wantJustInTime(job); started.Sub(began.Add(ahead)).Abs() > 5*time.Second {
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

func TestASlowAnswerDoesNotMoveTheClock(t *testing.T) {
	c, now := newClock(), time.Now()
	if moved := c.hear(now, now.Add(5*time.Second), now.Add(time.Second)); moved != 0 {
		t.Errorf("it moved by %v", moved)
	}
}

func TestTheLeadersTimeOutlastsTheAgent(t *testing.T) {
	c, dir, now := newClock(), t.TempDir(), time.Now()
	c.hear(now, now, now.Add(-time.Hour))
	if err := c.save(dir); err != nil {
		t.Fatal(err)
	}
	if off := loadClock(dir).now().Sub(c.now()); off.Abs() > time.Minute {
		t.Errorf("the next agent is off by %v", off)
	}
}

func TestAnAttemptThatIsYieldedDoesNotStartUnlessItIsGivenBack(t *testing.T) {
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
		if time.Sleep(time.Minute); r.guest(job).Starts > 0 {
			t.Fatal("the next agent started it")
		}
		job.Withdrawal = 0
		r.setDown(false)
		r.assign(job, running)
		r.awaitSuccess(job)
	})
}
