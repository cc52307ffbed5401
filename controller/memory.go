package controller

import (
	"cmp"
	"slices"
	"time"

	"github.com/pacer-vm/pacer/api"
)

const (
	// notice is how long before a reserved start other guests make room for it.
	notice = 5 * time.Second
	// worthwhile is the least stay that is worth bringing a guest into memory for.
	worthwhile = 30 * time.Second
)

// Occupant is a guest that is in the host's memory, or wants to be.
type Occupant struct {
	Job
	Footprint api.Bytes
	Resident  bool
}

// Residents says which occupants should be in memory now. A reservation always
// has its memory. Guests without one share the rest: those that are already in
// stay in if they can, and late jobs come before best-effort ones.
func Residents(now time.Time, memory api.Bytes, occupants []Occupant) []bool {
	in := make([]bool, len(occupants))
	var unreserved []int
	for i, o := range occupants {
		in[i] = o.Reservation.Holds(now)
		if !o.Reservation.End.After(now) {
			unreserved = append(unreserved, i)
		}
	}
	rank := func(o Occupant) (n int) {
		if !o.Resident {
			n += 2
		}
		if o.Deadline.IsZero() {
			n++
		}
		return n
	}
	slices.SortStableFunc(unreserved, func(a, b int) int { return cmp.Compare(rank(occupants[a]), rank(occupants[b])) })

	soon, later := peak(now, notice, occupants), peak(now, worthwhile, occupants)
	for _, i := range unreserved {
		o, reserved := occupants[i], later
		if o.Resident {
			reserved = soon
		}
		in[i] = reserved+o.Footprint <= memory
		if in[i] {
			memory -= o.Footprint
		}
	}
	return in
}

// peak returns the most memory that is reserved at once from now until within
// has passed.
func peak(now time.Time, within time.Duration, occupants []Occupant) api.Bytes {
	at := func(t time.Time) (total api.Bytes) {
		for _, o := range occupants {
			if o.Reservation.Holds(t) {
				total += o.Footprint
			}
		}
		return total
	}
	most := at(now)
	for _, o := range occupants {
		if wait := o.Reservation.Start.Sub(now); wait > 0 && wait <= within {
			most = max(most, at(o.Reservation.Start))
		}
	}
	return most
}
