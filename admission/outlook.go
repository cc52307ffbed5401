package admission

import (
	"math"
	"time"

	"github.com/pacer-vm/pacer/api"
)

// lapse is for how many seconds an outlook's leftovers hold: long enough for a
// counter-offer made just before the host's next heartbeat.
const lapse = float64(Grace/time.Second) + 8

// outlook is the best that a host could do for a newcomer. It stays true as it
// ages, since waiting gains a host nothing that the outlook did not count on.
//
// fit either keeps each promise's hold on memory as it is, or has them take
// turns. There are bounds for each way, and the better of the two counts.
type outlook struct {
	origin   instant   // its other times are in seconds from this
	firstEnd float64   // of any promise
	vacant   api.Bytes // the host's vacancy, which cannot grow before firstEnd
	ample    api.Bytes // a guest with no larger a footprint never has to take turns
	margin   float64   // CPU-seconds that fit may find beyond the host's capacity

	kept, turns struct {
		memory room
		cpu    slack
	}
	leftovers leftovers // its times are from whenever it is read, until it lapses
}

// scratch is space that is used again for each host.
type scratch struct {
	debts     []debt
	queue     []*debt
	points    []point
	leftovers leftovers
	started   []Promise
	shuffled  []*member
}

func (o *outlook) survey(now time.Time, h *Host, s *scratch) {
	o.origin, o.firstEnd, o.vacant, o.ample = instantOf(now), math.Inf(1), h.vacancy(now), h.Memory
	s.debts = h.owed(s.debts[:0], o.origin)
	debts, capacity := s.debts, float64(h.Capacity)
	for i := range debts {
		o.firstEnd, o.ample = min(o.firstEnd, debts[i].end), o.ample-api.Bytes(debts[i].memory)
		if debts[i].cutShort {
			o.ample = 0
		}
	}
	o.margin = s.oversold(o.origin, h) + float64(len(debts)+2)*float64(negligible)

	o.kept.memory = o.kept.memory.kept(debts, h.Memory)
	o.kept.cpu = o.kept.cpu.draw(debts, 0, capacity, o.margin)
	o.turns.memory = o.turns.memory.soonest(debts, h.Memory)
	if loosen(debts) {
		o.turns.cpu = o.turns.cpu.draw(debts, 0, capacity, o.margin)
	} else {
		o.turns.cpu = append(o.turns.cpu[:0], o.kept.cpu...)
	}
	for i := range debts {
		debts[i].work, debts[i].release = debts[i].lasting, debts[i].release-lapse-finishSeconds
	}
	s.queue = o.leftovers.draw(debts, capacity, h.Memory, s.queue)
}

// loosen gives each debt until its deadline, as takeTurns may. It reports whether any gained.
func loosen(debts []debt) (changed bool) {
	for i := range debts {
		if d := &debts[i]; d.end < d.deadline {
			d.until, changed = d.until+d.deadline-d.end, true
		}
	}
	return changed
}

// intact reports whether every promise that the outlook saw is still live.
func (o *outlook) intact(now time.Time) bool { return o.origin.to(now) < o.firstEnd }

// oversold returns the CPU time that h has promised above its capacity, as it
// has if that fell. Such a host still sells what is spare at other times.
func (s *scratch) oversold(now instant, h *Host) float64 {
	changes := s.points[:0]
	for i := range h.Promises {
		steps, at := h.Promises[i].Reservation.Steps, 0
		for j := range steps {
			if until := now.to(steps[j].Until); until > 0 {
				changes, at = insert(changes, at, positive(now.to(steps[j].From)), float64(steps[j].Rate))
				changes, at = insert(changes, at, until, -float64(steps[j].Rate))
			}
		}
	}
	s.points = changes
	total, excess := 0.0, -float64(h.Capacity)
	for i := 1; i < len(changes); i++ {
		excess += changes[i-1].value
		total += positive(excess) * (changes[i].at - changes[i-1].at)
	}
	return total
}
