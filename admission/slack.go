package admission

import (
	"math"
	"slices"
)

// slack is, for each time, the most CPU time that a host could give a newcomer
// between the first point and then, if every promise put off all that it could.
// It is linear between points, and after the last it rises at the host's capacity.
//
// Each value is one cut of the flow that schedule solves, so it can refuse a
// job but never accept one. Bounds are read for every host in a decision, so they
// are in plain seconds, CPU-seconds and CPUs.
type slack []point

type point struct{ at, value float64 }

// insert adds value to the point at a time, searching from index i on. It returns
// that point's index. Promises share most of their edges, so this beats sorting.
func insert(points []point, i int, at, value float64) ([]point, int) {
	for i < len(points) && points[i].at < at {
		i++
	}
	if i == len(points) || points[i].at > at {
		points = append(points, point{})
		copy(points[i+1:], points[i:])
		points[i] = point{at: at}
	}
	points[i].value += value
	return points, i
}

// draw replaces s with the slack from a time on, which starts at margin.
func (s slack) draw(debts []debt, from, capacity, margin float64) slack {
	// Until the last loop, a point's value is the change of slope there.
	s = append(slices.Grow(s[:0], 2*len(debts)+1), point{from, capacity})
	for i := range debts {
		d := &debts[i]
		work := d.work - d.limit*positive(from-d.from)
		if work > 0 && d.until > from {
			var j int
			s, j = insert(s, 0, max(from, d.until-work/d.limit), -d.limit)
			s, _ = insert(s, j, d.until, d.limit)
		}
	}
	last, slope := point{from, margin}, 0.0
	for i, p := range s {
		last = point{p.at, last.value + slope*(p.at-last.at)}
		s[i], slope = last, slope+p.value
	}
	return s
}

// by returns the slack at t, or infinity outside the points, where it adds nothing
// to what they say.
func (s slack) by(t float64) float64 {
	if t <= s[0].at {
		return math.Inf(1)
	}
	for i, b := range s {
		if b.at >= t {
			a := s[i-1]
			return a.value + (b.value-a.value)*(t-a.at)/(b.at-a.at)
		}
	}
	return math.Inf(1)
}

// most returns the most work that a job could do by a time. It may stop as soon
// as it knows that to be less than enough.
func (s slack) most(until, limit, enough float64) float64 {
	most := math.Inf(1)
	for _, p := range s {
		if p.at < until {
			p.value += limit * (until - p.at)
		}
		if p.value < most {
			if most = p.value; most < enough {
				return most
			}
		}
	}
	return min(most, s.by(until))
}

// earliest is the inverse of most. Work that finds no room before a time must
// be done after it, at no more than limit.
func (s slack) earliest(work, limit float64) float64 {
	end := s[0].at
	for i, a := range s {
		if a.value >= work {
			continue
		}
		end = max(end, a.at+(work-a.value)/limit)
		if i+1 < len(s) && s[i+1].value >= work {
			b := s[i+1]
			end = max(end, a.at+(b.at-a.at)*(work-a.value)/(b.value-a.value))
		}
	}
	return end
}
