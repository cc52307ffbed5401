package admission

import (
	"slices"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/times"
)

// schedule meets all the claims on a host if there is any way to, and
// otherwise returns the least work that must go unmet.
//
// Adding up steady rates would refuse a tight job beside a loose one, and
// earliest-deadline-first is not exact when each job has a top speed. This is
// a maximum flow from claims to slots. It starts from steady rates, most urgent
// claim first, so the search only moves what has to move.
func schedule(capacity api.Rate, claims []claim) (steps [][]api.Step, short api.CPUTime) {
	f := newFlow(capacity, claims)
	order := make([]int, len(claims))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return claims[a].until.Compare(claims[b].until) })

	unmet := make([]api.CPUTime, len(claims))
	for _, c := range order {
		f.rates[c], unmet[c] = f.pour(claims[c])
	}
	for _, c := range order {
		for unmet[c] > crumb {
			moved := f.augment(c, unmet[c])
			if moved == 0 {
				break
			}
			unmet[c] -= moved
		}
		short += unmet[c]
	}
	for _, rates := range f.rates {
		steps = append(steps, f.steps(rates))
	}
	return steps, short
}

// crumb is the least CPU time worth moving. It ends the search in spite of
// rounding, and MaxGuests of them are still negligible.
const crumb = negligible / (4 * MaxGuests)

type flow struct {
	timeline
	claims []claim
	rates  [][]api.Rate // by claim, then slot
	length []time.Duration
	// stuck marks claims from which no free CPU can be reached. Moving other
	// work never opens a way for them, so later searches pass them by.
	stuck []bool
}

func newFlow(capacity api.Rate, claims []claim) flow {
	all := claims[0].span
	var edges []time.Time
	for _, c := range claims {
		all = span{times.Earlier(all.from, c.from), times.Later(all.until, c.until)}
		edges = append(edges, c.from, c.until)
	}
	f := flow{timeline: newTimeline(all.cut(edges), capacity), claims: claims}
	f.rates, f.stuck = make([][]api.Rate, len(claims)), make([]bool, len(claims))
	for i := range f.slots() {
		f.length = append(f.length, f.slot(i).length())
	}
	return f
}

// augment finds the shortest chain in which claim first takes CPU in a slot,
// the claim it displaces takes CPU in another, and so on to a slot with CPU
// free. It moves as much as it can, up to want, and returns how much.
func (f flow) augment(first int, want api.CPUTime) api.CPUTime {
	const unseen = -1
	taker := slices.Repeat([]int{unseen}, f.slots())       // by slot: the claim that takes more there
	vacated := slices.Repeat([]int{unseen}, len(f.claims)) // by claim: the slot it gives up
	queue := append(make([]int, 0, len(f.claims)), first)
	reached := make([]int, 0, f.slots())
	for next := 0; next < len(queue); next++ {
		c := queue[next]
		from, until := f.locate(f.claims[c].span)
		reached = reached[:0]
		for slot := from; slot < until; slot++ {
			if taker[slot] != unseen || f.headroom(c, slot) <= crumb {
				continue
			}
			taker[slot] = c
			if f.free[slot].For(f.length[slot]) > crumb {
				return f.shift(first, slot, want, taker, vacated)
			}
			reached = append(reached, slot)
		}
		for other := range f.claims {
			if other == first || vacated[other] != unseen || f.stuck[other] {
				continue
			}
			if i := slices.IndexFunc(reached, func(slot int) bool { return f.share(other, slot) > crumb }); i >= 0 {
				vacated[other] = reached[i]
				queue = append(queue, other)
			}
		}
	}
	for _, c := range queue {
		f.stuck[c] = true
	}
	return 0
}

// shift moves work along the chain that leads back from last to first.
func (f flow) shift(first, last int, amount api.CPUTime, taker, vacated []int) api.CPUTime {
	amount = min(amount, f.free[last].For(f.length[last]))
	for slot := last; ; slot = vacated[taker[slot]] {
		c := taker[slot]
		if amount = min(amount, f.headroom(c, slot)); c == first {
			break
		}
		amount = min(amount, f.share(c, vacated[c]))
	}

	f.free[last] -= amount.Over(f.length[last])
	for slot := last; ; slot = vacated[taker[slot]] {
		c := taker[slot]
		if f.rates[c][slot] += amount.Over(f.length[slot]); c == first {
			return amount
		}
		f.rates[c][vacated[c]] -= amount.Over(f.length[vacated[c]])
	}
}

func (f flow) share(c, slot int) api.CPUTime { return f.rates[c][slot].For(f.length[slot]) }

func (f flow) headroom(c, slot int) api.CPUTime {
	return (f.claims[c].limit - f.rates[c][slot]).For(f.length[slot])
}
