package admission

import (
	"slices"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/times"
)

// Footprint is the host memory that a guest of this size takes, QEMU's own
// included.
func Footprint(guest api.Bytes) api.Bytes { return guest + 64*api.MiB }

// ReservedMemory returns the memory that is promised at t.
func (h Host) ReservedMemory(t time.Time) api.Bytes {
	var total api.Bytes
	for _, p := range h.Promises {
		if p.Reservation.Holds(t) {
			total += Footprint(p.Memory)
		}
	}
	return total
}

func (h Host) revocable() api.Bytes {
	var total api.Bytes
	for _, v := range h.Visitors {
		total += Footprint(v.Memory)
	}
	return total
}

// vacancy is the memory that a guest with no reservation could have now.
func (h Host) vacancy(now time.Time) api.Bytes {
	if len(h.Promises)+len(h.Visitors) >= MaxGuests {
		return 0
	}
	return h.Memory - h.ReservedMemory(now) - h.revocable()
}

// gaps returns, in order, the longest stretches of within during which a guest
// of this size fits beside what is promised.
func (h Host) gaps(within span, guest api.Bytes) []span {
	all := Footprint(guest)
	for i := range h.Promises {
		all += Footprint(h.Promises[i].Memory)
	}
	if all <= h.Memory && within.length() > 0 {
		return []span{within}
	}

	edges := make([]time.Time, 0, 2*len(h.Promises)+2)
	for _, p := range h.Promises {
		edges = append(edges, p.Reservation.Start, p.Reservation.End)
	}
	cuts := within.cut(edges)
	change := make([]api.Bytes, len(cuts))
	for _, p := range h.Promises {
		from, until := cuts.locate(p.held())
		if from < until {
			change[from] += Footprint(p.Memory)
			change[until] -= Footprint(p.Memory)
		}
	}

	var gaps []span
	used := Footprint(guest)
	for i := range cuts.slots() {
		if used += change[i]; used > h.Memory {
			continue
		}
		if n := len(gaps); n > 0 && gaps[n-1].until.Equal(cuts[i]) {
			gaps[n-1].until = cuts[i+1]
		} else {
			gaps = append(gaps, cuts.slot(i))
		}
	}
	return gaps
}

// memoryIsScarce reports whether p cannot hold its memory from now until its
// deadline, or another job could not.
func (h Host) memoryIsScarce(now time.Time, p Promise) bool {
	whole := span{times.Later(now, p.NotBefore), p.Deadline}
	cutShort := func(q Promise) bool {
		return q.Finish == api.FinishBy && (!q.started(now) && q.Reservation.Start.After(q.NotBefore) || q.Reservation.End.Before(q.Deadline))
	}
	return !slices.ContainsFunc(h.gaps(whole, p.Memory), whole.equal) || slices.ContainsFunc(h.Promises, cutShort)
}
