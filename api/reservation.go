package api

import (
	"slices"
	"time"
)

// Reservation is a job's right to memory and CPU on one host. CPU that the job
// leaves unused goes to others and is not banked.
type Reservation struct {
	// The guest's memory is held from Start until End.
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
	// Total is the CPU time reserved: the job's work and its guest's boot. A
	// guest that has used this much has no right to more, whatever Steps say.
	Total CPUTime `json:"cpu_seconds"`
	// Steps are in order and do not overlap.
	Steps []Step `json:"steps"`
}

// Step is a stretch of time with one reserved rate.
type Step struct {
	From  time.Time `json:"from"`
	Until time.Time `json:"until"`
	Rate  Rate      `json:"cpus"`
}

// Equal reports whether two reservations give the same rights.
func (r Reservation) Equal(o Reservation) bool {
	return r.Start.Equal(o.Start) && r.End.Equal(o.End) && r.Total == o.Total && slices.EqualFunc(r.Steps, o.Steps, func(a, b Step) bool {
		return a.From.Equal(b.From) && a.Until.Equal(b.Until) && a.Rate == b.Rate
	})
}

// Holds reports whether the guest's memory is reserved at t.
func (r Reservation) Holds(t time.Time) bool { return !t.Before(r.Start) && t.Before(r.End) }

// RateAt returns the rate reserved at t.
func (r Reservation) RateAt(t time.Time) Rate {
	for _, s := range r.Steps {
		if !t.Before(s.From) && t.Before(s.Until) {
			return s.Rate
		}
	}
	return 0
}

// After returns the CPU time reserved from t on.
func (r Reservation) After(t time.Time) CPUTime {
	var total CPUTime
	for _, s := range r.Steps {
		if s.Until.After(t) {
			total += s.Rate.For(min(s.Until.Sub(s.From), s.Until.Sub(t)))
		}
	}
	return total
}

// Between returns the CPU time reserved from one time until another.
func (r Reservation) Between(from, until time.Time) CPUTime { return r.After(from) - r.After(until) }
