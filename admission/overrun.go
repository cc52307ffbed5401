package admission

import (
	"slices"
	"time"

	"github.com/pacer-vm/pacer/internal/times"
)

// The steps do not show all that a host's jobs need. The host may owe one CPU time that it has lent to
// another, and a job may have turned out to need more than was reserved. Neither gets steps, since both
// change from moment to moment. They keep new jobs from the room that they will take.

// overrunClaim is for p's overrun by its deadline, or as soon after that as it could have it.
func (p *Promise) overrunClaim(now time.Time) claim {
	soonest := now.Add((p.Overrun + max(0, p.Reservation.Total-p.Used)).At(p.topSpeed()))
	return claim{span{now, times.Later(soonest, p.Deadline.Add(-FinishTime))}, p.Overrun, p.topSpeed()}
}

// crowdsOut reports whether the changes that fit p would take CPU from those needs. An overrun
// is only a guest's word, so it keeps out no job that has been accepted already.
func (h *Host) crowdsOut(now time.Time, p *Promise, changes Reservations) bool {
	var before []claim
	if p.leased() || p.Reservation.Start.IsZero() {
		before = slices.Clone(h.overruns)
	}
	if len(before) == 0 && !h.owes() {
		return false
	}
	after := slices.Clone(before)
	for _, q := range h.promisesAnd(p) {
		held := q.held()
		if q != p {
			before = append(before, h.claim(now, q, held))
		}
		if moved, is := changes[q.Job]; is {
			held = span{moved.Start, moved.End}
		}
		after = append(after, h.claim(now, q, held))
	}
	_, shortBefore := h.schedule(now, before)
	_, shortAfter := h.schedule(now, after)
	return shortAfter > shortBefore+2*negligible
}

func (h *Host) owes() bool {
	for i := range h.Promises {
		if h.Promises[i].Owed > 0 {
			return true
		}
	}
	return false
}
