package admission

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/model"
)

// negligible is CPU time small enough to be rounding error.
const negligible api.CPUTime = 1e-4

// span is the time from one instant up to another. It is empty if they are the
// wrong way round.
type span struct{ from, until time.Time }

func (s span) length() time.Duration { return max(0, s.until.Sub(s.from)) }

func (s span) equal(t span) bool { return s.from.Equal(t.from) && s.until.Equal(t.until) }

// claim is a need for CPU time within a span, at no more than a limit.
type claim struct {
	span
	work  api.CPUTime
	limit api.Rate
}

// timeline is the resources that a host has free from some time on. They are constant
// within each slot, and negative where the host is oversold.
type timeline struct {
	origin time.Time
	slots  []slot // in order; the last has no end
}

type slot struct {
	from time.Duration // after the origin
	free model.Resources
}

// newTimeline has room for so many reservations before it must grow.
func newTimeline(origin time.Time, capacity model.Resources, reservations int) *timeline {
	return &timeline{origin.Round(0), append(make([]slot, 0, 3*reservations+4), slot{0, capacity})}
}

// timeline returns what is free on h during a span. After that it lacks h's schedules.
func (h *Host) timeline(during span) *timeline {
	t := h.unbooked(during)
	for i := range h.Promises {
		t.book(&h.Promises[i])
	}
	return t
}

// book takes what p has reserved.
func (t *timeline) book(p *Promise) { t.takeReservation(&p.Reservation, p.footprint(), 0) }

// takeReservation takes one as if it were later by some time.
func (t *timeline) takeReservation(r *model.Reservation, footprint model.Resources, by time.Duration) {
	t.take(span{r.Start, r.End}.shifted(by), footprint)
	for _, s := range r.Steps {
		t.take(span{s.From, s.Until}.shifted(by), model.Resources{CPU: s.Rate})
	}
}

// limitTo leaves no more free than another timeline has, for some time from the origin of each.
func (t *timeline) limitTo(other *timeline, length time.Duration) {
	for i := range other.split(length) {
		first := t.split(other.slots[i].from)
		for j, end := first, t.split(other.slots[i+1].from); j < end; j++ {
			t.slots[j].free = t.slots[j].free.Min(other.slots[i].free)
		}
	}
}

// least returns what is free for the whole of a span.
func (t *timeline) least(during span) model.Resources {
	first, end := t.cover(during)
	least := t.slots[first].free
	for _, s := range t.slots[first:end] {
		least = least.Min(s.free)
	}
	return least
}

func (t *timeline) take(during span, r model.Resources) {
	first, end := t.cover(during)
	for i := first; i < end; i++ {
		t.slots[i].free = t.slots[i].free.Sub(r)
	}
}

// cover splits slots at the ends of s, and returns the range of those that make it up.
func (t *timeline) cover(s span) (first, end int) {
	from, until := max(0, s.from.Sub(t.origin)), s.until.Sub(t.origin)
	if until <= from {
		return 0, 0
	}
	first = t.split(from)
	return first, t.split(until)
}

// split makes a slot begin at a time, and returns its index.
func (t *timeline) split(at time.Duration) int {
	i, found := slices.BinarySearchFunc(t.slots, at, func(s slot, at time.Duration) int { return cmp.Compare(s.from, at) })
	if !found {
		t.slots = slices.Insert(t.slots, i, slot{at, t.slots[i-1].free})
	}
	return i
}

func (t *timeline) start(i int) time.Time { return t.origin.Add(t.slots[i].from) }

func (t *timeline) length(i int) time.Duration { return t.slots[i+1].from - t.slots[i].from }

// gaps returns, in order, the longest stretches of within during which a footprint is free.
func (t *timeline) gaps(within span, footprint model.Resources) []span {
	var gaps []span
	first, end := t.cover(within)
	for i := first; i < end; i++ {
		from := i
		for i < end && footprint.Within(t.slots[i].free.Held()) {
			i++
		}
		if i > from {
			gaps = append(gaps, span{t.start(from), t.start(i)})
		}
	}
	return gaps
}

// hasThroughout reports whether a footprint is free for the whole of a span.
func (t *timeline) hasThroughout(s span, footprint model.Resources) bool {
	return slices.ContainsFunc(t.gaps(s, footprint), s.equal)
}

// evenly meets c at as steady a rate as the free CPU allows, which is what
// leaves most room for a tight job at any later moment, and suits pacing.
func (t *timeline) evenly(c claim) ([]api.Step, bool) {
	first, end := t.cover(c.span)
	rates := make([]api.Rate, end-first)
	if t.waterFill(c, first, rates) > negligible {
		return nil, false
	}
	return t.steps(first, rates), true
}

// waterFill sets c's rate in each slot from the first on: the same in all, but for those that have
// less CPU free than that. It returns the work that does not fit, and takes nothing from t.
func (t *timeline) waterFill(c claim, first int, rates []api.Rate) (short api.CPUTime) {
	type opening struct {
		slot int
		free api.Rate
	}
	var open time.Duration
	openings := make([]opening, 0, 64)
	for i := first; i < first+len(rates); i++ {
		if free := t.slots[i].free.CPU; free > 0 {
			openings = append(openings, opening{i, min(free, c.limit)})
			open += t.length(i)
		}
	}
	slices.SortFunc(openings, func(a, b opening) int { return cmp.Compare(a.free, b.free) })

	short = c.work
	for _, o := range openings {
		rate := max(0, min(short.Over(open), o.free))
		rates[o.slot-first] = rate
		short -= rate.For(t.length(o.slot))
		open -= t.length(o.slot)
	}
	return short
}

// soonest meets c as early as the free CPU allows, and says when it is done.
func (t *timeline) soonest(c claim) (steps []api.Step, done time.Time, ok bool) {
	steps, done = []api.Step{}, c.from
	first, end := t.cover(c.span)
	for i := first; i < end && c.work > negligible; i++ {
		rate := min(t.slots[i].free.CPU, c.limit)
		if rate <= 0 {
			continue
		}
		from, length := t.start(i), min(t.length(i), c.work.At(rate))
		done = from.Add(length)
		steps = appendStep(steps, span{from, done}, rate)
		c.work -= rate.For(length)
	}
	return steps, done, c.work <= negligible
}

// steps turns the rates in the slots from the first on into steps. The result is never nil,
// which would mean a promise that is not planned yet.
func (t *timeline) steps(first int, rates []api.Rate) []api.Step {
	steps := []api.Step{}
	for i, rate := range rates {
		steps = appendStep(steps, span{t.start(first + i), t.start(first + i + 1)}, rate)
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
