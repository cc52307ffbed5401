package admission

import (
	"cmp"
	"math"
	"slices"

	"github.com/pacer-vm/pacer/internal/model"
)

// residual is the most that compact could leave a new job, which comes after
// the guests that are running. Those take all the CPU they can, so it is far
// less than the slack.
//
// With less work or fewer competitors no guest ends later. So it is safe to leave out
// any promise, or any of its work.
type residual struct {
	cpu  []point[float64] // the rate that is free from each time on
	held availability
}

// rebuild runs the running demands by deadline, as compact does, and sets their releases
// to when they end. It returns queue, whose memory it uses.
func (r *residual) rebuild(demands []demand, capacity model.Resources, queue []*demand) []*demand {
	queue = queue[:0]
	for i := range demands {
		if d := &demands[i]; d.running && d.work > workTolerance {
			queue = append(queue, d)
		}
	}
	slices.SortStableFunc(queue, func(a, b *demand) int { return cmp.Compare(a.deadline, b.deadline) })

	r.cpu = append(r.cpu[:0], point[float64]{0, float64(capacity.CPU)})
	for _, d := range queue {
		i, end := r.run(0, d.work-workTolerance, d.limit)
		if math.IsInf(end, 1) {
			break
		}
		r.cpu = slices.Insert(r.cpu, i+1, point[float64]{end, r.cpu[i].value})
		for j := range r.cpu[:i+1] {
			r.cpu[j].value = positive(r.cpu[j].value - d.limit)
		}
		d.release = end + finishSeconds
	}
	r.held = r.held.ifReleased(demands, capacity)
	return queue
}

// run returns when work that begins at a time is done with the free CPU, and the
// index of the point that then applies.
func (r *residual) run(from, work, limit float64) (int, float64) {
	last := len(r.cpu) - 1
	for i, p := range r.cpu[:last] {
		until := r.cpu[i+1].at
		if until <= from {
			continue
		}
		rate := min(p.value, limit)
		if rate*(until-from) >= work {
			return i, from + work/rate
		}
		work -= rate * (until - from)
		from = until
	}
	return last, from + work/min(r.cpu[last].value, limit)
}

// earliest returns when n could be met, if it cannot have its footprint before a time.
func (r *residual) earliest(n *need, notBefore float64) float64 {
	ready := max(n.wait, notBefore, r.held.earliest(n.footprint)) + n.setUp
	_, end := r.run(ready, n.work-workTolerance, n.limit)
	return end
}
