package reliability

import (
	"math"
	"time"
)

const (
	// The priors decide for a fleet with a handful of failures, and fade beside a few dozen.
	// One is normal in the shape, and one in the logarithm of the likeness, around 0.
	usualShape, shapeSpread, likenessSpread = 0.7, 0.15, 1.0
	// grace is exposure that is credited to every fleet, so that a failure in its first
	// moment gives a finite rate.
	grace = 1.0

	// A shape above 1 would rank a host that has just failed above one that never has.
	minShape, maxShape       = 0.2, 1.0
	minLikeness, maxLikeness = 0.05, 50.0
	// minSettled, in days, tells a newcomer from a repaired host even in a fleet that fails daily.
	minSettled = 7

	// The level is measured over a season of so many days, and held toward 1 by so many failures.
	season, steady = 90, 10.0
)

// Fit finds the model that makes the fleet's records likeliest, whatever each host's frailty is.
func Fit(now time.Time, fleet []Record) Model {
	m := Model{at: now}
	var failures, up float64
	for _, r := range fleet {
		for s := range r.spells(now) {
			m.fleet.add(s)
			up += s.to - s.from
			if s.failed {
				failures++
			}
		}
	}
	if failures == 0 {
		return Model{}
	}
	// At about half the mean time between failures, a Weibull hazard equals the mean rate.
	m.settled = max(minSettled, up/failures/2)

	d := m.sample(fleet)
	profile := func(shape float64) float64 {
		d.expose(shape)
		m.likeness = math.Exp(peak(math.Log(minLikeness), math.Log(maxLikeness), func(x float64) float64 {
			return d.likelihood(math.Exp(x)) - square(x/likenessSpread)/2
		}))
		return d.likelihood(m.likeness) - square(math.Log(m.likeness)/likenessSpread)/2 - square((shape-usualShape)/shapeSpread)/2
	}
	m.shape = peak(minShape, maxShape, profile)
	profile(m.shape)
	m.scale = d.scale(m.likeness)
	m.level = m.lately(fleet, d)
	return m
}

// lately finds the level. Telling hosts apart takes years of history, but a whole fleet
// changes within months, as when a new one gets over its early faults.
func (m Model) lately(fleet []Record, d *sample) float64 {
	actual, expected := steady, steady
	for i, r := range fleet {
		frailty := (m.likeness + d.hosts[i].failures) / (m.likeness + m.scale*d.hosts[i].exposure)
		for s := range r.spells(m.at) {
			if s.to < -season {
				continue
			}
			young, old := m.ages(s)
			young = max(young, old-(s.to+season))
			expected += frailty * m.scale * (power(old, m.shape) - power(young, m.shape))
			if s.failed {
				actual++
			}
		}
	}
	return actual / expected
}

// sample is a fleet's records, with all that does not depend on the parameters worked out.
type sample struct {
	spans []span
	hosts []evidence
	// The count of failures, and the sum of the logarithms of their ages.
	failures, logAges float64
	shape             float64
}

// span is a spell between two ages, given as logarithms.
type span struct {
	host       int
	young, old float64
}

// evidence is a host's failures, and the hazard it has met at a scale of 1.
type evidence struct{ failures, exposure float64 }

func (m Model) sample(fleet []Record) *sample {
	d := &sample{hosts: make([]evidence, len(fleet))}
	for i, r := range fleet {
		for s := range r.spells(m.at) {
			young, old := m.ages(s)
			d.spans = append(d.spans, span{i, math.Log(young), math.Log(old)})
			if s.failed {
				d.hosts[i].failures++
				d.failures++
				d.logAges += math.Log(old)
			}
		}
	}
	return d
}

// expose sets the shape that scale and likelihood assume.
func (d *sample) expose(shape float64) {
	d.shape = shape
	for i := range d.hosts {
		d.hosts[i].exposure = 0
	}
	for _, s := range d.spans {
		d.hosts[s.host].exposure += math.Exp(shape*s.old) - math.Exp(shape*s.young)
	}
}

// scale is the one at which the fleet is expected to fail as often as it has. That
// expectation is concave in the scale, so Newton's method climbs to it from 0 and cannot overshoot.
func (d *sample) scale(likeness float64) float64 {
	var scale float64
	for range 100 {
		expected, slope := grace*scale, grace
		for _, h := range d.hosts {
			inverse := 1 / (likeness + scale*h.exposure)
			share := (likeness + h.failures) * h.exposure * inverse
			expected += share * scale
			slope += share * likeness * inverse
		}
		step := (d.failures - expected) / slope
		scale += step
		if step < 1e-4*scale {
			break
		}
	}
	return scale
}

// likelihood is its logarithm at the best scale, with the frailties integrated out.
func (d *sample) likelihood(likeness float64) float64 {
	scale := d.scale(likeness)
	sum := d.failures*math.Log(scale*d.shape/likeness) + (d.shape-1)*d.logAges - grace*scale
	none := logGamma(likeness)
	for _, h := range d.hosts {
		sum -= (likeness + h.failures) * math.Log(1+scale*h.exposure/likeness)
		if h.failures > 0 {
			sum += logGamma(likeness+h.failures) - none
		}
	}
	return sum
}

// peak finds where f is highest, to about a 100th of the range, by golden section.
func peak(low, high float64, f func(float64) float64) float64 {
	const cut = math.Phi - 1
	a, b := high-cut*(high-low), low+cut*(high-low)
	fa, fb := f(a), f(b)
	for range 8 {
		if fa > fb {
			high, b, fb = b, a, fa
			a = high - cut*(high-low)
			fa = f(a)
		} else {
			low, a, fa = a, b, fb
			b = low + cut*(high-low)
			fb = f(b)
		}
	}
	if fa > fb {
		return a
	}
	return b
}

func square(x float64) float64 { return x * x }

func logGamma(x float64) float64 {
	y, _ := math.Lgamma(x)
	return y
}
