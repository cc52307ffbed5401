package admission

import (
	"math"
	"slices"
)

// point is the value of some function of time, at a time.
type point[V any] struct {
	at    float64
	value V
}

// pointAt returns the index of the point at a time, which it adds if there is none. It searches
// from index i on. Promises share most of their edges, so this is faster than sorting.
func pointAt[V any](points []point[V], i int, at float64) ([]point[V], int) {
	for i < len(points) && points[i].at < at {
		i++
	}
	if i == len(points) || points[i].at > at {
		points = append(points, point[V]{})
		copy(points[i+1:], points[i:])
		points[i] = point[V]{at: at}
	}
	return points, i
}

// addPulse records in a list of changes that a value is higher by some amount from one time until another.
func addPulse(changes []point[float64], from, until, amount float64) []point[float64] {
	changes, i := pointAt(changes, 0, from)
	changes[i].value += amount
	changes, i = pointAt(changes, i, until)
	changes[i].value -= amount
	return changes
}

// slack is, for each time, the most CPU time that a host could give a new job
// between the first point and then, if every promise put off all that it could.
// It is linear between points, and after the last it rises at the host's capacity.
//
// Each value is one cut of the flow that schedule solves, so it can refuse a
// job but never accept one.
type slack []point[float64]

// rebuild returns the slack from a time on, which starts at margin. It uses s's memory.
func (s slack) rebuild(demands []demand, from, capacity, margin float64) slack {
	// Until the last loop, a point's value is the change of slope there.
	s = append(slices.Grow(s[:0], 2*len(demands)+1), point[float64]{from, capacity})
	for i := range demands {
		d := &demands[i]
		work := d.work - d.limit*positive(from-d.from)
		if work > 0 && d.until > from {
			s = addPulse(s, max(from, d.until-work/d.limit), d.until, -d.limit)
		}
	}
	last := point[float64]{from, margin}
	var slope float64
	for i, change := range s {
		last = point[float64]{change.at, last.value + slope*(change.at-last.at)}
		s[i] = last
		slope += change.value
	}
	return s
}

// mostWork returns the most work that a job could do by a time, at no more than limit.
// It may stop as soon as it knows that to be less than enough.
func (s slack) mostWork(until, limit, enough float64) float64 {
	most := math.Inf(1)
	for i, p := range s {
		if p.at < until {
			p.value += limit * (until - p.at)
		} else if i > 0 && s[i-1].at < until {
			before := s[i-1]
			p.value = min(p.value, before.value+(p.value-before.value)*(until-before.at)/(p.at-before.at))
		}
		if p.value < most {
			most = p.value
		}
		if most < enough {
			break
		}
	}
	return most
}

// earliest is the inverse of mostWork. Work that finds no room before a time must
// be done after it, at no more than limit.
func (s slack) earliest(work, limit float64) float64 {
	end := s[0].at
	for i, a := range s {
		if a.value >= work {
			continue
		}
		if after := a.at + (work-a.value)/limit; after > end {
			end = after
		}
		if i+1 < len(s) && s[i+1].value >= work {
			b := s[i+1]
			end = max(end, a.at+(b.at-a.at)*(work-a.value)/(b.value-a.value))
		}
	}
	return end
}
