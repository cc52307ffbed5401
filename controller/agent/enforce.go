package agent

import (
	"slices"
	"time"

	"github.com/pacer-vm/pacer/controller"
	"github.com/pacer-vm/pacer/controller/agent/attempt"
)

// enforce does what is due without a reading: it hands over finished jobs' curves,
// stops jobs that have had their time, and says who may be in memory.
func (a *agent) enforce(now time.Time) {
	a.attempts = slices.DeleteFunc(a.attempts, func(t *attempt.Attempt) bool { return t.Snapshot().State == attempt.Done })
	for _, t := range a.attempts {
		t.OfferCurve(a.controller.Curve)
		t.EnforceTimeLimit(now)
	}
	a.allocateMemory(now)
}

// allocateMemory admits or evicts each active attempt. One that is to come in waits
// until those that are to leave have really gone, and reserved ones go first.
func (a *agent) allocateMemory(now time.Time) {
	var active []*attempt.Attempt
	var occupants []controller.Occupant
	free := a.offer.Memory
	for _, t := range a.attempts {
		s := t.Snapshot()
		occupant := s.Occupant(a.env.Clock)
		if occupant.Resident {
			free -= occupant.Footprint
		}
		if s.State.Active() {
			active = append(active, t)
			occupants = append(occupants, occupant)
		}
	}

	allowed := controller.Residents(now, a.offer.Memory, occupants)
	for _, reserved := range []bool{true, false} {
		for i, o := range occupants {
			if o.Reservation.Holds(now) != reserved {
				continue
			}
			switch {
			case !allowed[i]:
				active[i].Evict(now)
			case o.Resident:
				active[i].Admit()
			case o.Footprint <= free:
				free -= o.Footprint
				active[i].Admit()
			}
		}
	}
}
