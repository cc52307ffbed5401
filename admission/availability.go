package admission

import "github.com/pacer-vm/pacer/internal/model"

// availability is the most of each held resource that a host could have had free by each time.
// It rises in steps.
type availability []point[model.Resources]

// earliest returns the first time at which a footprint could be free.
func (a availability) earliest(footprint model.Resources) float64 {
	for _, p := range a {
		if footprint.Within(p.value) {
			return p.at
		}
	}
	return a[len(a)-1].at
}

// asPlanned returns the availability if every promise holds its footprint as planned. It uses a's memory.
func (a availability) asPlanned(demands []demand, capacity model.Resources) availability {
	a = append(a[:0], point[model.Resources]{0, capacity.Held()})
	for i := range demands {
		d := &demands[i]
		a = a.hold(max(0, d.start), d.end, d.footprint)
	}
	return a.runningMax()
}

// ifReleased returns the availability if every promise gives up its footprint at its release. It uses a's memory.
func (a availability) ifReleased(demands []demand, capacity model.Resources) availability {
	a = append(a[:0], point[model.Resources]{0, capacity.Held()})
	for i := range demands {
		// compact lets a guest that is about to end overlap with others.
		if d := &demands[i]; d.release >= finishSeconds {
			a = a.hold(0, d.release, d.footprint)
		}
	}
	return a.runningMax()
}

// hold records in a list of changes that a footprint is taken from one time until another.
func (a availability) hold(from, until float64, footprint model.Resources) availability {
	a, i := pointAt(a, 0, from)
	a[i].value = a[i].value.Sub(footprint)
	a, i = pointAt(a, i, until)
	a[i].value = a[i].value.Add(footprint)
	return a
}

// runningMax adds up a list of changes, and keeps the points at which some resource reaches a new high.
func (a availability) runningMax() availability {
	highs, total := a[:1], a[0].value
	for _, change := range a[1:] {
		total = total.Add(change.value)
		if high := highs[len(highs)-1].value; !total.Within(high) {
			highs = append(highs, point[model.Resources]{change.at, high.Max(total)})
		}
	}
	return highs
}
