package attempt

import (
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/controller"
	"github.com/pacer-vm/pacer/internal/agentapi"
	"github.com/pacer-vm/pacer/internal/times"
)

const (
	// StopLimit is how long a guest has to end its program when it is asked to.
	StopLimit = 5 * time.Second
	// packingLimit is how long it has to pack its outputs. It is limited because we
	// have only the guest's word that its program has ended.
	packingLimit = 2 * time.Minute
)

// EnforceTimeLimit stops a guest that has had its time: first by asking, so that a job
// keeps its outputs and a lease shuts down cleanly, and then by force.
func (t *Attempt) EnforceTimeLimit(now time.Time) {
	s := t.Snapshot()
	// The host's wall clock alone is no ground for stopping a job, a drain has limits of its own, and
	// a guest that is on its way here is still the other host's to stop.
	if !t.env.Clock.Synced() || s.State == Draining || s.Origin.Pending {
		return
	}
	limit, reason := s.timeLimit(t.env.MaxRunTime)
	now = t.env.Clock.ToCluster(now)
	if reason == nil || now.Before(limit) {
		return
	}
	grace := s.stopGrace()
	switch {
	case now.Before(limit.Add(grace)):
		t.requestStop(reason)
	case s.Lease != nil && grace > 0:
		t.fireBecause(ended, ending{agentapi.Exited, "it had not shut down " + api.FormatDuration(grace) + " after its end, and was powered off"})
	default:
		t.fireBecause(ended, reason)
	}
}

// requestStop has the guest asked to stop, and to hand over what it has.
func (t *Attempt) requestStop(reason error) {
	t.update(func(s *Snapshot) {
		if s.stopReason == nil {
			s.stopReason = reason
			t.wake.Raise()
		}
	})
}

// timeLimit says when the attempt must stop, by the leader's clock, and why. The reason is nil if never.
func (s Snapshot) timeLimit(maxRunTime time.Duration) (limit time.Time, reason error) {
	switch {
	case s.Lease != nil:
		return s.Spec.Deadline, errLeaseOver
	case s.Spec.OnLate == api.OnLateKill:
		return s.Spec.Deadline, stoppedBecause("it was killed at its deadline")
	case maxRunTime > 0 && !s.StartedAt.IsZero():
		limit = times.Later(s.StartedAt.Add(maxRunTime), s.Reservation.End)
		return limit, stoppedBecause("it passed the host's longest run time of " + api.FormatDuration(maxRunTime))
	}
	return time.Time{}, nil
}

// stopGrace is how long past its time limit the guest has to stop by itself.
func (s Snapshot) stopGrace() time.Duration {
	switch {
	case !s.Steerable() && s.StartedAt.IsZero(), s.Saved: // there is no guest to ask
		return 0
	case s.Lease != nil:
		return api.ShutdownTime
	case s.reading.Phase == controller.Booting:
		return 0
	case s.reading.Phase == controller.Finishing:
		return packingLimit
	}
	return StopLimit
}
