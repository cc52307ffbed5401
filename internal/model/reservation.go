package model

import (
	"slices"
	"time"

	"github.com/pacer-vm/pacer/api"
)

// Reservation is a right to resources on one host over time. Its owner's guest holds its memory from
// Start until End, and has its work done by then. The steps are one way to do that beside the host's
// other reservations. The host may put some of them off, and then owes that CPU time; what a guest is
// offered and leaves unused is gone. The zero value reserves nothing.
type Reservation struct {
	Start, End time.Time
	// Total is the CPU time reserved: the work and the guest's boot. A guest that has
	// used this much has no right to more, whatever Steps say.
	Total api.CPUTime
	// Steps are in order and do not overlap.
	Steps []api.Step
}

// IsZero reports whether nothing is reserved.
func (r Reservation) IsZero() bool { return r.End.IsZero() }

// Equal reports whether two reservations give the same rights.
func (r Reservation) Equal(o Reservation) bool {
	return r.Start.Equal(o.Start) && r.End.Equal(o.End) && r.Total == o.Total && slices.EqualFunc(r.Steps, o.Steps, func(a, b api.Step) bool {
		return a.From.Equal(b.From) && a.Until.Equal(b.Until) && a.Rate == b.Rate
	})
}

// Shifted returns the same rights at another time.
func (r Reservation) Shifted(by time.Duration) Reservation {
	r.Start, r.End, r.Steps = r.Start.Add(by), r.End.Add(by), slices.Clone(r.Steps)
	for i, s := range r.Steps {
		r.Steps[i].From, r.Steps[i].Until = s.From.Add(by), s.Until.Add(by)
	}
	return r
}

// Peak is the highest rate of its steps.
func (r Reservation) Peak() (peak api.Rate) {
	for _, s := range r.Steps {
		peak = max(peak, s.Rate)
	}
	return peak
}

// Holds reports whether the guest's memory is reserved at t.
func (r Reservation) Holds(t time.Time) bool { return !t.Before(r.Start) && t.Before(r.End) }

// RateAt returns the rate reserved at t.
func (r Reservation) RateAt(t time.Time) api.Rate {
	for _, s := range r.Steps {
		if !t.Before(s.From) && t.Before(s.Until) {
			return s.Rate
		}
	}
	return 0
}

// After returns the CPU time reserved from t on.
func (r Reservation) After(t time.Time) api.CPUTime {
	var total api.CPUTime
	for _, s := range r.Steps {
		if s.Until.After(t) {
			total += s.Rate.For(min(s.Until.Sub(s.From), s.Until.Sub(t)))
		}
	}
	return total
}

// Between returns the CPU time reserved from one time until another.
func (r Reservation) Between(from, until time.Time) api.CPUTime {
	return r.After(from) - r.After(until)
}

// A guest that waits for something uses none of the CPU that is reserved meanwhile, and nobody knows
// when it will. So its steps have its work, and also all that could pass while it waits. The lower their
// highest rate, the less that is.

// RateLimit returns the highest rate to plan for a guest that has a top speed, and waits for some time in all.
func (r Reservation) RateLimit(top api.Rate, wait time.Duration) api.Rate {
	const waste = 0.25 // of its work, that is worth spending on the freedom to run fast
	if wait <= 0 {
		return top
	}
	return min(top, max((waste*r.Total).Over(wait), r.Peak()))
}

// Needed returns the most CPU time that must still be planned, at a rate limit, for a guest that has used some.
func (r Reservation) Needed(used api.CPUTime, limit api.Rate, wait time.Duration) api.CPUTime {
	if used >= r.Total {
		return 0
	}
	return r.Total - used + limit.For(wait)
}

// FirstUse returns the earlier of when r first has CPU and another such time. Zero is never.
func (r Reservation) FirstUse(other time.Time) time.Time {
	if len(r.Steps) > 0 && (other.IsZero() || r.Steps[0].From.Before(other)) {
		return r.Steps[0].From
	}
	return other
}
