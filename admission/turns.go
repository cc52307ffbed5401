package admission

import (
	"cmp"
	"math"
	"slices"

	"github.com/pacer-vm/pacer/api"
)

// leftovers is the most that takeTurns could leave a new job, which comes after
// the guests that are running. Those take all the CPU they can, so it is far
// less than the slack.
//
// With less work or fewer rivals no guest ends later. So it is safe to leave out
// any promise, or any of its work.
type leftovers struct {
	cpu    []point // the rate that is free from each time on
	memory room
}

// draw replaces l. It puts off the releases in debts, and returns queue for use again.
func (l *leftovers) draw(debts []debt, capacity float64, memory api.Bytes, queue []*debt) []*debt {
	queue = queue[:0]
	for i := range debts {
		if d := &debts[i]; d.running && d.work > forgiven {
			queue = append(queue, d)
		}
	}
	slices.SortStableFunc(queue, func(a, b *debt) int { return cmp.Compare(a.deadline, b.deadline) })

	l.cpu = append(slices.Grow(l.cpu[:0], len(queue)+1), point{0, capacity})
	for _, d := range queue {
		i, end := run(l.cpu, 0, d.work-forgiven, d.limit)
		if math.IsInf(end, 1) {
			break
		}
		l.cpu = slices.Insert(l.cpu, i+1, point{end, l.cpu[i].value})
		for j := range l.cpu[:i+1] {
			l.cpu[j].value = positive(l.cpu[j].value - d.limit)
		}
		d.release = end + finishSeconds
	}
	l.memory = l.memory.soonest(debts, memory)
	return queue
}

// run returns when work that begins at a time is done with the free CPU, and the
// index of the point that then applies.
func run(free []point, from, work, limit float64) (int, float64) {
	last := len(free) - 1
	for i, p := range free[:last] {
		if until := free[i+1].at; until > from {
			rate := min(p.value, limit)
			if rate*(until-from) >= work {
				return i, from + work/rate
			}
			work, from = work-rate*(until-from), until
		}
	}
	return last, from + work/min(free[last].value, limit)
}

// earliest returns when n could be met, if it cannot have its memory before a time.
func (l *leftovers) earliest(n need, notBefore float64) float64 {
	ready := max(n.wait, notBefore, l.memory.earliest(n.memory)) + n.setUp
	_, end := run(l.cpu, ready, n.work-forgiven, n.limit)
	return end
}
