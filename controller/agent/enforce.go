package agent

import (
	"slices"
	"time"

	"github.com/pacer-vm/pacer/admission"
	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/controller"
	"github.com/pacer-vm/pacer/internal/agentapi"
	"github.com/pacer-vm/pacer/internal/model"
	"github.com/pacer-vm/pacer/internal/times"
)

// enforce does what is due without a reading: it stops jobs that have had their
// time, says who may be in memory, and hands over finished jobs' curves.
func (a *agent) enforce(now time.Time) {
	a.attempts = slices.DeleteFunc(a.attempts, (*attempt).isDone)
	var occupants []controller.Occupant
	var owners []*attempt
	free := a.offer.Memory
	for _, t := range a.attempts {
		s := t.snapshot()
		footprint := admission.Footprint(s.Spec.Memory)
		if s.resident {
			free -= footprint
		}
		select {
		case answer := <-t.wantsCurve:
			answer <- a.controller.Curve(s.job(a.clock).ID, s.used())
		default:
		}
		if s.Outcome != nil {
			continue
		}
		a.expel(a.clock.toCluster(now), t, s)
		owners = append(owners, t)
		occupant := controller.Occupant{Job: s.job(a.clock), Footprint: footprint, Resident: s.resident}
		if s.draining { // its reservation may already be another job's
			occupant.Reservation = model.Reservation{}
		}
		occupants = append(occupants, occupant)
	}

	// One that is to come in waits until those that are to leave have really gone.
	in := controller.Residents(now, a.offer.Memory, occupants)
	for _, reserved := range []bool{true, false} {
		for i, o := range occupants {
			if o.Reservation.Holds(now) != reserved {
				continue
			}
			enters := in[i] && !o.Resident && o.Footprint <= free
			if enters {
				free -= o.Footprint
			}
			owners[i].admit(enters || in[i] && o.Resident, enters)
		}
	}
}

const (
	// stopLimit is how long a guest has to end its program when it is asked to.
	stopLimit = 5 * time.Second
	// Only the guest says that its program has ended, so the word buys it a
	// limited time to pack its outputs.
	packingLimit = 2 * time.Minute
)

// expel stops a guest that has had its time: first by asking, so that a job keeps
// its outputs and a lease shuts down cleanly, and then by force. now is the leader's.
func (a *agent) expel(now time.Time, t *attempt, s snapshot) {
	since, why := a.timeUp(s)
	patience := stopLimit
	switch {
	case why == nil || now.Before(since) || !a.clock.set.Load(): // a wall clock alone is no ground for it
		return
	case !s.steerable && s.StartedAt.IsZero() || s.Saved:
		patience = 0
	case s.Lease != nil:
		patience = api.ShutdownTime
	case s.reading.Phase == controller.Booting:
		patience = 0
	case s.reading.Phase == controller.Finishing:
		patience = packingLimit
	}
	switch {
	case now.Before(since.Add(patience)):
		t.windUp(why)
	case s.Lease != nil && patience > 0:
		t.stop(ending{agentapi.Exited, "it had not shut down " + api.FormatDuration(patience) + " after its end, and was powered off"})
	default:
		t.stop(why)
	}
}

// timeUp says when a guest must stop, and why. The reason is nil if never.
func (a *agent) timeUp(s snapshot) (when time.Time, why error) {
	switch {
	case s.Lease != nil:
		return s.Spec.Deadline, errLeaseOver
	case s.Spec.OnLate == api.OnLateKill:
		return s.Spec.Deadline, verdict("it was killed at its deadline")
	case a.MaxRunTime > 0 && !s.StartedAt.IsZero():
		when = times.Later(s.StartedAt.Add(a.MaxRunTime), s.Reservation.End)
		return when, verdict("it passed the host's longest run time of " + api.FormatDuration(a.MaxRunTime))
	}
	return when, nil
}
