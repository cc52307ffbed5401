package reliability

import (
	"math"
	"time"
)

const (
	// The priors decide for a fleet with a handful of failures, and fade beside a few dozen.
	// One is normal in the shape, and one in the logarithm of the precision, around 0.
	priorShape, shapeSpread, precisionSpread = 0.7, 0.15, 1.0
	// priorExposure is exposure that is credited to every fleet, so that a failure in its first
	// moment gives a finite rate.
	priorExposure = 1.0

	// A shape above 1 would rank a host that has just failed above one that never has.
	minShape, maxShape         = 0.2, 1.0
	minPrecision, maxPrecision = 0.05, 50.0
	// minDefaultAge, in days, tells a newcomer from a repaired host even in a fleet that fails daily.
	minDefaultAge = 7

	// The trend is measured over trendDays, and shrunk toward 1 by a prior of trendPrior failures.
	trendDays, trendPrior = 90, 10.0
)

// Fit finds the model that makes the fleet's records likeliest, whatever each host's frailty is.
func Fit(now time.Time, fleet []Record) Model {
	m := Model{at: now}
	var failures, up float64
	for _, r := range fleet {
		for s := range r.uptimes(now) {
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
	m.defaultAge = max(minDefaultAge, up/failures/2)

	d := m.sample(fleet)
	profile := func(shape float64) float64 {
		d.setShape(shape)
		m.precision = math.Exp(maximize(math.Log(minPrecision), math.Log(maxPrecision), func(x float64) float64 {
			return d.likelihood(math.Exp(x)) - square(x/precisionSpread)/2
		}))
		return d.likelihood(m.precision) - square(math.Log(m.precision)/precisionSpread)/2 - square((shape-priorShape)/shapeSpread)/2
	}
	m.shape = maximize(minShape, maxShape, profile)
	profile(m.shape)
	m.scale = d.scale(m.precision)
	m.trend = m.fitTrend(fleet, d)
	return m
}

// fitTrend finds the trend. Telling hosts apart takes years of history, but a whole fleet
// changes within months, as when a new one gets over its early faults.
func (m Model) fitTrend(fleet []Record, d *sample) float64 {
	actual, expected := trendPrior, trendPrior
	for i, r := range fleet {
		frailty := (m.precision + d.hosts[i].failures) / (m.precision + m.scale*d.hosts[i].exposure)
		for s := range r.uptimes(m.at) {
			if s.to < -trendDays {
				continue
			}
			startAge, endAge := m.ages(s)
			startAge = max(startAge, endAge-(s.to+trendDays))
			expected += frailty * m.scale * (power(endAge, m.shape) - power(startAge, m.shape))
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
	hosts []hostTotals
	// The count of failures, and the sum of the logarithms of their ages.
	failures, logAges float64
	shape             float64
}

// span is an uptime between two ages, given as logarithms.
type span struct {
	host             int
	startAge, endAge float64
}

// hostTotals is a host's failures, and the hazard it has met at a scale of 1.
type hostTotals struct{ failures, exposure float64 }

func (m Model) sample(fleet []Record) *sample {
	d := &sample{hosts: make([]hostTotals, len(fleet))}
	for i, r := range fleet {
		for s := range r.uptimes(m.at) {
			startAge, endAge := m.ages(s)
			d.spans = append(d.spans, span{i, math.Log(startAge), math.Log(endAge)})
			if s.failed {
				d.hosts[i].failures++
				d.failures++
				d.logAges += math.Log(endAge)
			}
		}
	}
	return d
}

// setShape sets the shape that scale and likelihood assume.
func (d *sample) setShape(shape float64) {
	d.shape = shape
	for i := range d.hosts {
		d.hosts[i].exposure = 0
	}
	for _, s := range d.spans {
		d.hosts[s.host].exposure += math.Exp(shape*s.endAge) - math.Exp(shape*s.startAge)
	}
}

// scale returns the scale at which the fleet is expected to fail as often as it has. That
// expectation is concave in the scale, so Newton's method climbs to it from 0 and cannot overshoot.
func (d *sample) scale(precision float64) float64 {
	var scale float64
	for range 100 {
		expected, slope := priorExposure*scale, priorExposure
		for _, h := range d.hosts {
			inverse := 1 / (precision + scale*h.exposure)
			share := (precision + h.failures) * h.exposure * inverse
			expected += share * scale
			slope += share * precision * inverse
		}
		step := (d.failures - expected) / slope
		scale += step
		if step < 1e-4*scale {
			break
		}
	}
	return scale
}

// likelihood returns the log-likelihood at the best scale, with the frailties integrated out.
func (d *sample) likelihood(precision float64) float64 {
	scale := d.scale(precision)
	sum := d.failures*math.Log(scale*d.shape/precision) + (d.shape-1)*d.logAges - priorExposure*scale
	none := logGamma(precision)
	for _, h := range d.hosts {
		sum -= (precision + h.failures) * math.Log(1+scale*h.exposure/precision)
		if h.failures > 0 {
			sum += logGamma(precision+h.failures) - none
		}
	}
	return sum
}

// maximize finds where f is highest, to about a 100th of the range, by golden section.
func maximize(low, high float64, f func(float64) float64) float64 {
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
