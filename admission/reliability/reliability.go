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

// ageAtRepair is the age, in days, of a host at its repair. At 0 the hazard is infinite, and
// one failure a second after a repair would decide the fleet's shape.
const ageAtRepair = 1.0 / 24

// Model is what a fleet's hosts have in common. The zero value knows of no failure.
type Model struct {
	// A host of frailty 1 meets a hazard of scale × age^shape between its repair and that age.
	shape, scale float64
	// precision is 1 over the frailties' variance: the weight, in failures, of the fleet's mean as a host's prior.
	precision float64
	// trend is the ratio of the fleet's recent failures to what the rest of the model expects.
	trend float64
	// defaultAge is the age, in days, that a host starts with when no repair of it is known.
	defaultAge float64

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
	scale, gammaShape float64
}

// Of returns the estimate for a host of the fleet, or one that has joined since. The record may be newer than
// the model. A host that is down is taken to be repaired now.
func (m Model) Of(now time.Time, r Record) Estimate {
	var e Estimate
	var exposure float64
	for s := range r.uptimes(now) {
		if s.failed {
			e.Failures++
		}
		startAge, endAge := m.ages(s)
		exposure += power(endAge, m.shape) - power(startAge, m.shape)
		e.age = endAge
	}
	if m.scale == 0 {
		return Estimate{Failures: e.Failures}
	}
	e.at, e.shape, e.gammaShape = now, m.shape, m.precision+float64(e.Failures)
	e.scale = m.trend * m.scale * e.gammaShape / (m.precision + m.scale*exposure)
	e.Offender = e.Failures >= offenderFailures && m.isOffender(now, r)
	return e
}

// ages gives the host's age in days at each end of an uptime.
func (m Model) ages(s uptime) (startAge, endAge float64) {
	startAge = m.defaultAge
	if s.repaired {
		startAge = ageAtRepair
	}
	return startAge, startAge + (s.to - s.from)
}

// Survival is the chance of no failure between from and until, for a host that is up at from.
func (e Estimate) Survival(from, until time.Time) float64 {
	if e.scale == 0 || !until.After(from) {
		return 1
	}
	// This is exp(-hazard), averaged over what the host's frailty may be.
	return math.Exp(-e.gammaShape * math.Log1p(e.hazard(from, until.Sub(from))/e.gammaShape))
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
