package admission

import (
	"slices"
	"sort"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/model"
	"github.com/pacer-vm/pacer/internal/times"
)

// A schedule keeps the same room on the same host in each of its runs. That is one record however many runs
// are to come, and a decision looks only at those that fall in the time that it is about. Unlike a promise,
// it does not move to make room: it is taken from what the host has, before anything is planned.

const (
	// KnownRuns is how many coming runs of a schedule admission is told of, and the most that one span is given.
	KnownRuns = 2 * checkedRuns
	// A schedule's room must be free in so many runs, as far as they are within checkedTime, which takes in a monthly one.
	checkedRuns = 35
	checkedTime = checkedRuns * 24 * time.Hour
)

// Standing is one task's room in every coming run of a schedule.
type Standing struct {
	Schedule    string
	Size        model.Resources
	Reservation model.Reservation // in the next run
	Repeats     []time.Duration   // how long after that run each is, the first being itself
}

func (r *Request) standing() bool { return len(r.Repeats) > 0 }

func (s span) shifted(by time.Duration) span { return span{s.from.Add(by), s.until.Add(by)} }

// during returns the repeats of s that overlap a span, and from when it must count as running all the
// time, since its runs are too many or unknown. Runs at even intervals are known for ever.
func (s *Standing) during(within span) (repeats []time.Duration, restFrom time.Time) {
	r, last := &s.Reservation, len(s.Repeats)-1
	earliest, latest := within.from.Sub(r.End)+1, within.until.Sub(r.Start)
	if gap := s.Repeats[min(1, last)]; latest > s.Repeats[last] && gap > 0 && s.Repeats[last] == gap*time.Duration(last) {
		by := max(0, earliest+gap-1) / gap * gap
		for ; by < latest && len(repeats) < KnownRuns; by += gap {
			repeats = append(repeats, by)
		}
		return repeats, r.Start.Add(by)
	}
	first, _ := slices.BinarySearch(s.Repeats, earliest)
	end, _ := slices.BinarySearch(s.Repeats, latest)
	return s.Repeats[first:max(first, end)], r.End.Add(s.Repeats[last])
}

// unbooked returns what h's schedules and its maintenance leave of it during a span.
func (h *Host) unbooked(during span) *timeline {
	t := newTimeline(during.from, h.Capacity, len(h.Promises))
	if m := h.Maintenance; !m.IsZero() {
		t.take(span{m.From, m.Until}, h.Capacity)
	}
	for i := range h.Standing {
		s := &h.Standing[i]
		if !s.Reservation.Start.Before(during.until) {
			continue
		}
		footprint := FootprintOf(s.Size)
		repeats, restFrom := s.during(during)
		for _, by := range repeats {
			t.takeReservation(&s.Reservation, footprint, by)
		}
		if restFrom.Before(during.until) {
			t.take(span{restFrom, during.until}, footprint.Add(model.Resources{CPU: s.Reservation.Peak()}))
		}
	}
	return t
}

// standingWork is the CPU time that h's schedules have in the known runs during a span.
func (h *Host) standingWork(during span) (total api.CPUTime) {
	for i := range h.Standing {
		s := &h.Standing[i]
		repeats, _ := s.during(during)
		for _, by := range repeats {
			total += s.Reservation.Between(during.from.Add(-by), during.until.Add(-by))
		}
	}
	return total
}

// standingDemands returns one for each step of each run during a span, in seconds from its start.
func (h *Host) standingDemands(during span) (demands []demand) {
	now := instantOf(during.from)
	for i := range h.Standing {
		s := &h.Standing[i]
		repeats, _ := s.during(during)
		for _, by := range repeats {
			for _, step := range s.Reservation.Steps {
				d := demand{from: positive(now.to(step.From.Add(by))), until: now.to(step.Until.Add(by)), limit: float64(step.Rate)}
				d.work = d.limit * (d.until - d.from)
				demands = append(demands, d)
			}
		}
	}
	return demands
}

// inEveryRun returns the least that is free at each moment of a window, in all the runs that are checked.
//
// Those of a frequent schedule are soon over, and would miss a nightly one. So for the rest of a week it must fit
// at every moment, beside all but the schedules that its checked runs have met often enough.
func (h *Host) inEveryRun(window span, repeats []time.Duration, free func(*Host, span) *timeline) *timeline {
	const week, oftenEnough = 8 * 24 * time.Hour, 7
	checked := min(checkedRuns, sort.Search(len(repeats), func(i int) bool { return repeats[i] > checkedTime }))
	least := free(h, window)
	for _, by := range repeats[1:checked] {
		least.limitTo(free(h, window.shifted(by)), window.length())
	}
	if rest := (span{window.until.Add(repeats[checked-1]), window.from.Add(week)}); checked == checkedRuns && rest.length() > 0 {
		others := *h
		others.Standing = slices.DeleteFunc(slices.Clone(h.Standing), func(s Standing) bool {
			met, _ := s.during(span{window.from, rest.from})
			return len(met) >= oftenEnough
		})
		least.limitTo(newTimeline(window.from, free(&others, rest).least(rest), 0), window.length())
	}
	return least
}

// fitStanding is fit for a task of a schedule. If it must, it changes when other jobs get their CPU.
func (h *Host) fitStanding(now time.Time, p *Promise) Reservations {
	if len(h.Standing) >= MaxGuests {
		return nil
	}
	own, fits := h.reserveEveryRun(now, p, (*Host).timeline)
	if fits && !h.owes() {
		return Reservations{p.Job: own}
	}
	if !fits && slices.ContainsFunc(h.Promises, func(q Promise) bool { return q.Reservation.End.After(p.NotBefore) }) {
		own, fits = h.reserveEveryRun(now, p, (*Host).withoutJobsCPU)
	}
	if !fits {
		return nil
	}
	booked := *h
	booked.Standing = append(slices.Clip(h.Standing), p.standingIn(own))
	changes, _ := booked.shareOut(now, h.promisesAnd())
	if changes != nil {
		changes[p.Job] = own
	}
	return changes
}

func (p *Promise) standingIn(r model.Reservation) Standing {
	return Standing{Size: p.Size, Reservation: r, Repeats: p.Repeats}
}

// reserveEveryRun tries the first run alone before them all, since that rules most hosts out.
func (h *Host) reserveEveryRun(now time.Time, p *Promise, free func(*Host, span) *timeline) (model.Reservation, bool) {
	window := span{times.Later(now, p.NotBefore), p.Deadline}
	reserve := func(t *timeline) (model.Reservation, bool) {
		for _, held := range h.windows(now, t, p) {
			if steps, ok := t.evenly(h.claim(now, p, held)); ok {
				return p.reserve(held, steps), true
			}
		}
		return model.Reservation{}, false
	}
	if _, fits := reserve(free(h, window)); !fits {
		return model.Reservation{}, false
	}
	return reserve(h.inEveryRun(window, p.Repeats, free))
}

// withoutJobsCPU is [Host.timeline] as if no job needed any CPU.
func (h *Host) withoutJobsCPU(during span) *timeline {
	t := h.unbooked(during)
	for i := range h.Promises {
		if p := &h.Promises[i]; p.leased() {
			t.book(p)
		} else {
			t.take(p.held(), p.footprint())
		}
	}
	return t
}

// Keeps reports whether h still has the room that a schedule has there. Its capacity may have fallen, and
// runs that once were too far off to be checked may meet those of another schedule.
func (h *Host) Keeps(schedule string) bool {
	const rounding = 1e-6
	var all span
	var repeats []time.Duration
	for _, s := range h.Standing {
		if s.Schedule != schedule {
			continue
		}
		if repeats == nil {
			all, repeats = span{s.Reservation.Start, s.Reservation.End}, s.Repeats
		}
		all = span{times.Earlier(all.from, s.Reservation.Start), times.Later(all.until, s.Reservation.End)}
	}
	return repeats == nil || model.Resources{CPU: -rounding}.Within(h.inEveryRun(all, repeats, (*Host).timeline).least(all))
}
