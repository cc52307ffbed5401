package agent

import (
	"fmt"
	"slices"
	"time"

	"github.com/pacer-vm/pacer/admission"
	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/controller"
)

// samplePatience is how long a tick waits for libvirt. A guest that has not
// been sampled by then is steered on its last reading.
const samplePatience = 50 * time.Millisecond

// steer is one turn of the loop: sample, decide, actuate.
func (a *agent) steer() {
	a.sampleAll()
	var steered []*attempt
	var guests []controller.Guest
	for _, t := range a.attempts {
		if s := t.snapshot(); s.steerable {
			steered, guests = append(steered, t), append(guests, controller.Guest{Job: s.job(), Reading: s.reading})
		}
	}
	idle, err := a.machine.Idle()
	if err != nil {
		a.Log.Warn("reading the host's idle time", "error", err)
		return
	}
	for i, setting := range a.controller.Step(time.Now(), idle, guests) {
		if steered[i].set(setting) {
			a.changed.raise()
		}
	}
}

func (a *agent) sampleAll() {
	sampled, asked := make(chan struct{}, len(a.attempts)), 0
	for _, t := range a.attempts {
		if !t.snapshot().steerable {
			continue
		}
		select {
		case t.polls <- sampled:
			asked++
		default: // it is stuck, and has yet to take the last request
		}
	}
	timeout := time.NewTimer(samplePatience)
	defer timeout.Stop()
	for range asked {
		select {
		case <-sampled:
		case <-timeout.C:
			return
		}
	}
}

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
			answer <- a.controller.Curve(s.job().ID, s.used())
		default:
		}
		if s.Outcome != nil {
			continue
		}
		if reason := a.overstay(now, s); reason != "" {
			t.stop(verdict(reason))
		}
		owners = append(owners, t)
		occupants = append(occupants, controller.Occupant{Job: s.job(), Footprint: footprint, Resident: s.resident})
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

// overstay says why a job must be stopped, if it must.
func (a *agent) overstay(now time.Time, s snapshot) string {
	// Only the guest says that its program has ended, so the word buys it a
	// limited time to pack its outputs.
	const packingLimit = 2 * time.Minute
	if s.reading.Phase == controller.Finishing {
		now = now.Add(-packingLimit)
	}
	switch {
	case s.Spec.OnLate == api.OnLateKill && now.After(s.Spec.Deadline):
		return "it was killed at its deadline"
	case a.MaxRunTime > 0 && !s.StartedAt.IsZero() && now.Sub(s.StartedAt) > a.MaxRunTime && now.After(s.Reservation.End):
		return fmt.Sprintf("it passed the host's longest run time of %s", api.FormatDuration(a.MaxRunTime))
	}
	return ""
}
