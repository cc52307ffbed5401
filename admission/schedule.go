package admission

import (
	"slices"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/times"
)

// schedule meets all the claims on a host from now on if there is any way to, and
// otherwise returns the least work that must go unmet.
//
// Adding up steady rates would refuse a tight job beside a loose one, and
// earliest-deadline-first is not exact when each job has a top speed. This is
// a maximum flow from claims to slots. It starts from steady rates, most urgent
// claim first, so the search only moves what has to move.
func (h *Host) schedule(now time.Time, claims []claim) (steps [][]api.Step, short api.CPUTime) {
	last := now
	for _, c := range claims {
		last = times.Later(last, c.until)
	}
	f := newFlow(h.unbooked(span{now, last}), claims)
	order := make([]int, len(claims))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return claims[a].until.Compare(claims[b].until) })

	unmet := make([]api.CPUTime, len(claims))
	for _, c := range order {
		a := &f.claims[c]
		unmet[c] = f.waterFill(a.claim, a.first, a.rates[a.first:a.end])
		for i := a.first; i < a.end; i++ {
			f.slots[i].free.CPU -= a.rates[i]
		}
	}
	for _, c := range order {
		for unmet[c] > epsilon {
			moved := f.augment(c, unmet[c])
			if moved == 0 {
				break
			}
			unmet[c] -= moved
		}
		short += unmet[c]
	}
	if short > negligible {
		return nil, short
	}
	for _, a := range f.claims {
		steps = append(steps, f.steps(a.first, a.rates[a.first:a.end]))
	}
	return steps, short
}

// epsilon is the least CPU time worth moving. It ends the search in spite of
// rounding, and MaxGuests of them are still negligible.
const epsilon = negligible / (4 * MaxGuests)

// flow is a share-out of a timeline's CPU among claims.
type flow struct {
	*timeline
	claims  []allocation
	seconds []float64 // the length of each slot

	// These are the state of one search for an augmenting path.
	taker   []int // by slot: the claim that would take more there
	vacated []int // by claim: the slot that it would give up
	queue   []int // of claims
	reached []int // slots
}

// allocation is a claim and what it has been given.
type allocation struct {
	claim
	first, end int        // the slots that it may use
	rates      []api.Rate // by slot
	// stuck marks a claim from which no free CPU can be reached. Moving other
	// work never opens a path for it, so later searches skip it.
	stuck bool
}

func newFlow(t *timeline, claims []claim) *flow {
	for _, c := range claims {
		t.cover(c.span)
	}
	slots := len(t.slots) - 1
	f := &flow{
		timeline: t, claims: make([]allocation, len(claims)), seconds: make([]float64, slots),
		taker: make([]int, slots), vacated: make([]int, len(claims)),
	}
	for i := range slots {
		f.seconds[i] = t.length(i).Seconds()
	}
	rates := make([]api.Rate, slots*len(claims))
	for i, c := range claims {
		first, end := t.cover(c.span)
		f.claims[i] = allocation{claim: c, first: first, end: end, rates: rates[i*slots:][:slots]}
	}
	return f
}

// augment finds the shortest chain in which claim first takes CPU in a slot,
// the claim it displaces takes CPU in another, and so on to a slot with CPU
// free. It moves as much as it can, up to want, and returns how much.
func (f *flow) augment(first int, want api.CPUTime) api.CPUTime {
	const unseen = -1
	for i := range f.taker {
		f.taker[i] = unseen
	}
	for i := range f.vacated {
		f.vacated[i] = unseen
	}
	f.queue = append(f.queue[:0], first)
	for next := 0; next < len(f.queue); next++ {
		c := f.queue[next]
		f.reached = f.reached[:0]
		for slot := f.claims[c].first; slot < f.claims[c].end; slot++ {
			if f.taker[slot] != unseen || f.headroom(c, slot) <= epsilon {
				continue
			}
			f.taker[slot] = c
			if f.work(f.slots[slot].free.CPU, slot) > epsilon {
				return f.shift(first, slot, want)
			}
			f.reached = append(f.reached, slot)
		}
		for other := 0; other < len(f.claims) && len(f.reached) > 0; other++ {
			if other == first || f.vacated[other] != unseen || f.claims[other].stuck {
				continue
			}
			if i := slices.IndexFunc(f.reached, func(slot int) bool { return f.share(other, slot) > epsilon }); i >= 0 {
				f.vacated[other] = f.reached[i]
				f.queue = append(f.queue, other)
			}
		}
	}
	for _, c := range f.queue {
		f.claims[c].stuck = true
	}
	return 0
}

// shift moves work along the chain that leads back from slot last to claim first.
func (f *flow) shift(first, last int, amount api.CPUTime) api.CPUTime {
	amount = min(amount, f.work(f.slots[last].free.CPU, last))
	for slot := last; ; slot = f.vacated[f.taker[slot]] {
		c := f.taker[slot]
		amount = min(amount, f.headroom(c, slot))
		if c == first {
			break
		}
		amount = min(amount, f.share(c, f.vacated[c]))
	}

	f.slots[last].free.CPU -= f.rate(amount, last)
	for slot := last; ; slot = f.vacated[f.taker[slot]] {
		c := f.taker[slot]
		f.claims[c].rates[slot] += f.rate(amount, slot)
		if c == first {
			return amount
		}
		f.claims[c].rates[f.vacated[c]] -= f.rate(amount, f.vacated[c])
	}
}

// share is the CPU time that a claim has in a slot.
func (f *flow) share(c, slot int) api.CPUTime { return f.work(f.claims[c].rates[slot], slot) }

// headroom is how much more CPU time a claim could use in a slot.
func (f *flow) headroom(c, slot int) api.CPUTime {
	return f.work(f.claims[c].limit-f.claims[c].rates[slot], slot)
}

func (f *flow) work(rate api.Rate, slot int) api.CPUTime {
	return api.CPUTime(float64(rate) * f.seconds[slot])
}

func (f *flow) rate(work api.CPUTime, slot int) api.Rate {
	return api.Rate(float64(work) / f.seconds[slot])
}
