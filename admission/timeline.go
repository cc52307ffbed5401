package admission

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/times"
)

// negligible is CPU time small enough to be rounding error.
const negligible api.CPUTime = 1e-4

// claim is a need for CPU time within a span, at no more than a limit.
type claim struct {
	span
	work  api.CPUTime
	limit api.Rate
}

// timeline is a host's unreserved CPU, slot by slot.
type timeline struct {
	cuts
	free []api.Rate
}

// spare returns what the host's promises leave free during within.
func (h Host) spare(within span) timeline {
	steps := 0
	for i := range h.Promises {
		steps += len(h.Promises[i].Reservation.Steps)
	}
	edges := make([]time.Time, 0, 2*steps+2)
	for _, p := range h.Promises {
		for _, s := range p.Reservation.Steps {
			edges = append(edges, s.From, s.Until)
		}
	}
	t := newTimeline(within.cut(edges), h.Capacity)
	for _, p := range h.Promises {
		for _, s := range p.Reservation.Steps {
			from, until := t.locate(span{s.From, s.Until})
			for i := from; i < until; i++ {
				t.free[i] = max(0, t.free[i]-s.Rate)
			}
		}
	}
	return t
}

func newTimeline(c cuts, capacity api.Rate) timeline {
	return timeline{c, slices.Repeat([]api.Rate{capacity}, c.slots())}
}

// evenly meets c at as steady a rate as the free CPU allows, which is what
// leaves most room for a tight job at any later moment, and suits pacing.
func (t timeline) evenly(c claim) ([]api.Step, bool) {
	rates, short := t.pour(c)
	return t.steps(rates), short <= negligible
}

// pour takes c's work from the free CPU like water finding its level. It
// returns the rate taken in each slot and the work that found no room.
func (t timeline) pour(c claim) (rates []api.Rate, short api.CPUTime) {
	from, until := t.locate(c.span)
	var open time.Duration
	order := make([]int, 0, until-from)
	for i := from; i < until; i++ {
		order = append(order, i)
		open += t.slot(i).length()
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(t.free[a], t.free[b]) })

	rates, short = make([]api.Rate, t.slots()), c.work
	for _, i := range order {
		rates[i] = max(0, min(short.Over(open), t.free[i], c.limit))
		t.free[i] -= rates[i]
		short -= rates[i].For(t.slot(i).length())
		open -= t.slot(i).length()
	}
	return rates, short
}

// soonest meets c as early as the free CPU allows, and says when it is done.
func (t timeline) soonest(c claim) (steps []api.Step, end time.Time, ok bool) {
	steps, end = []api.Step{}, c.from
	for i := 0; i < t.slots() && c.work > negligible; i++ {
		slot, rate := t.slot(i), min(t.free[i], c.limit)
		end = times.Earlier(slot.until, slot.from.Add(c.work.At(rate)))
		steps = appendStep(steps, span{slot.from, end}, rate)
		c.work -= rate.For(end.Sub(slot.from))
	}
	return steps, end, c.work <= negligible
}

// steps is never nil, which would mean a promise that is not planned yet.
func (t timeline) steps(rates []api.Rate) []api.Step {
	steps := []api.Step{}
	for i, rate := range rates {
		steps = appendStep(steps, t.slot(i), rate)
	}
	return steps
}

func appendStep(steps []api.Step, s span, rate api.Rate) []api.Step {
	const same = 1e-12
	if rate < same {
		return steps
	}
	if n := len(steps); n > 0 && steps[n-1].Until.Equal(s.from) && math.Abs(float64(steps[n-1].Rate-rate)) < same {
		steps[n-1].Until = s.until
		return steps
	}
	return append(steps, api.Step{From: s.from, Until: s.until, Rate: rate})
}
