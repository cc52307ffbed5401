package model

import (
	"slices"
	"time"

	"github.com/pacer-vm/pacer/api"
)

// Reservation is a right to resources on one host over time. Its owner's guest holds its
// memory from Start until End, and has CPU by the steps. CPU that it leaves unused goes to
// others and is not banked. The zero value reserves nothing.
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
