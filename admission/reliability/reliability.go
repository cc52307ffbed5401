// Package reliability estimates a host's chance of staying up, from its outages and its fleet's.
//
// Failures cluster, so the hazard is a Weibull one in the time since the last repair. Hosts
// also differ for good, so each has a factor of its own on that hazard, its frailty, drawn
// from a gamma distribution with mean 1. A host with little history stays near that mean.
//
// It is pure: records and the time go in, and chances come out.
package reliability

import (
	"math"
	"time"
)

// newborn is the age, in days, of a host at its repair. At 0 the hazard is infinite, and
// one failure a second after a repair would decide the fleet's shape.
const newborn = 1.0 / 24

// Model is what a fleet's hosts have in common. The zero value knows of no failure.
type Model struct {
	// A host of frailty 1 meets a hazard of scale × age^shape between its repair and that age.
	shape, scale float64
	// likeness is 1 over the frailties' variance: the failures' worth of trust put in the fleet.
	likeness float64
	// level is how the fleet has failed lately, against what the rest of the model expects.
	level float64
	// settled is the age, in days, that a host starts with when no repair of it is known.
	settled float64

	at    time.Time
	fleet tallies
}

// Estimate is one host's outlook. The zero value never fails.
type Estimate struct {
	Failures int  // within Memory
	Offender bool // it fails far more often than the other hosts do

	at         time.Time
	age, shape float64
	// The host's own scale has a gamma distribution with this mean and this shape.
	scale, evidence float64
}

// Of judges a host of the fleet, or one that has joined since. The record may be newer than
// the model. A host that is down is taken to be repaired now.
func (m Model) Of(now time.Time, r Record) Estimate {
	var e Estimate
	var exposure float64
	for s := range r.spells(now) {
		if s.failed {
			e.Failures++
		}
		young, old := m.ages(s)
		exposure += power(old, m.shape) - power(young, m.shape)
		e.age = old
	}
	if m.scale == 0 {
		return Estimate{Failures: e.Failures}
	}
	e.at, e.shape, e.evidence = now, m.shape, m.likeness+float64(e.Failures)
	e.scale = m.level * m.scale * e.evidence / (m.likeness + m.scale*exposure)
	e.Offender = e.Failures >= repeats && m.offends(now, r)
	return e
}

// ages gives the host's age in days at each end of a spell.
func (m Model) ages(s spell) (young, old float64) {
	young = m.settled
	if s.repaired {
		young = newborn
	}
	return young, young + (s.to - s.from)
}

// Survival is the chance of no failure between from and until, for a host that is up at from.
func (e Estimate) Survival(from, until time.Time) float64 {
	if e.scale == 0 || !until.After(from) {
		return 1
	}
	// This is exp(-hazard), averaged over what the host's frailty may be.
	return math.Exp(-e.evidence * math.Log1p(e.hazard(from, until.Sub(from))/e.evidence))
}

// Rate is the failures to expect in the day from at, without those that they would bring on.
// It is 0 only if the fleet has no known failure.
func (e Estimate) Rate(at time.Time) float64 {
	if e.scale == 0 {
		return 0
	}
	return e.hazard(at, day)
}

func (e Estimate) hazard(from time.Time, length time.Duration) float64 {
	age := e.age + max(0, days(from.Sub(e.at)))
	// A difference of two powers would lose a short window to rounding.
	return e.scale * power(age, e.shape) * math.Expm1(e.shape*math.Log1p(days(length)/age))
}

// power is a cheaper math.Pow, for x above 0.
func power(x, y float64) float64 { return math.Exp(y * math.Log(x)) }
