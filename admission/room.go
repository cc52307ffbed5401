package admission

import (
	"slices"

	"github.com/pacer-vm/pacer/api"
)

// room is the most memory that a host could have had free by each time. It rises in steps.
type room []point

// earliest returns the first time at which this much memory could be free.
func (r room) earliest(memory api.Bytes) float64 {
	for _, p := range r {
		if p.value >= float64(memory) {
			return p.at
		}
	}
	return r[len(r)-1].at
}

// kept replaces r with the room if every promise holds its memory as planned.
func (r room) kept(debts []debt, memory api.Bytes) room {
	r = append(slices.Grow(r[:0], len(debts)+1), point{0, float64(memory)})
	for i := range debts {
		d, j := &debts[i], 0
		r, j = insert(r, j, max(0, d.start), -d.memory)
		r, _ = insert(r, j, d.end, d.memory)
	}
	return r.rising()
}

// soonest replaces r with the room if every promise gives up its memory at its release.
func (r room) soonest(debts []debt, memory api.Bytes) room {
	r = append(slices.Grow(r[:0], len(debts)+1), point{0, float64(memory)})
	for i := range debts {
		// nextTurn lets a guest that is about to end overlap with others.
		if d := &debts[i]; d.release >= finishSeconds {
			r[0].value -= d.memory
			r, _ = insert(r, 0, d.release, d.memory)
		}
	}
	return r.rising()
}

// rising turns changes into totals, and keeps each that is the highest so far.
func (r room) rising() room {
	highs, total := r[:1], r[0].value
	for _, p := range r[1:] {
		if total += p.value; total > highs[len(highs)-1].value {
			highs = append(highs, point{p.at, total})
		}
	}
	return highs
}
