package admission

import (
	"math"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/times"
)

// need is the least that a request asks of one host, in the units of slack.
type need struct {
	work, limit float64
	memory      api.Bytes
	wait        float64 // from now until it could start
	setUp       float64 // from its start until its first CPU
	finish      float64 // from its last CPU until its deadline
}

// rounding is time by which a bound errs on the safe side, in seconds.
const rounding = 1e-5

// unbounded reports whether n is so little that fit may take it for nothing.
func (n need) unbounded() bool { return n.work <= forgiven }

// alone returns when n would be met if it had memory from a time and shared no CPU.
func (n need) alone(memory float64) float64 {
	return max(n.wait, memory) + n.setUp + (n.work-forgiven)/n.limit
}

// need leaves out whatever depends on m's promises, so that it is quick.
func (s *search) need(m *member, now time.Time) need {
	switch {
	case s.extended != nil: // a guest that may be running fits none of these bounds
		return need{}
	case s.Lease.Rate > 0:
		from, rate := times.Later(s.now, s.Lease.Start), float64(s.Lease.Rate)
		return need{work: rate * instantOf(from).to(s.Deadline), limit: rate, memory: Footprint(s.Memory), wait: max(0, instantOf(now).to(from))}
	}
	fetch, setUp := m.leastLead(&s.Request)
	return need{
		work: float64(m.total(&s.Request)), limit: float64(min(vCPULimit(s.CPUs), m.Capacity)), memory: Footprint(s.Memory),
		wait: max(fetch.Seconds(), s.held(now)), setUp: setUp.Seconds(), finish: finishSeconds,
	}
}

// held is the seconds from now until the request may start.
func (s *search) held(now time.Time) float64 { return positive(instantOf(now).to(s.NotBefore)) }

// leastLead returns the parts of r's lead if h had no other guests.
func (h *Host) leastLead(r *Request) (fetch, setUp time.Duration) {
	if !h.has(r.Image) {
		fetch = h.Costs.StagingTime(r.Image.Size)
	}
	if setUp = fixedSetUp(r.Network); r.Staged > 0 {
		setUp += h.Costs.StagingTime(r.Staged)
	}
	return fetch, setUp
}

// memoryWait returns, by m's outlook, the seconds from now before which this
// much memory cannot be free, if m's promises keep theirs and if they take turns.
func (m *member) memoryWait(memory api.Bytes, now time.Time) (kept, turns float64) {
	if memory <= m.ample {
		return 0, math.Inf(1)
	}
	age := m.origin.to(now)
	// A guest whose work is done need not be given its FinishTime again.
	return m.kept.memory.earliest(memory) - age, m.turns.memory.earliest(memory) - age - finishSeconds
}

// mayFit reports false only if fit would fail on m. It asks the cheapest questions first.
func (s *search) mayFit(m *member) bool {
	n := s.need(m, s.now)
	if n.unbounded() {
		return true
	}
	left := instantOf(s.now).to(s.Deadline) + rounding
	if n.alone(min(m.memoryWait(n.memory, s.now)))+n.finish > left ||
		m.turns.cpu.most(m.origin.to(s.now)+left-n.finish, n.limit, n.work) < n.work {
		return false
	}
	return s.roughBound(m, s.now) <= left && !m.full(s.now) && s.closeBound(m, s.now) <= left
}

// roughBound returns, by m's outlook, the seconds from now before which m can
// accept no deadline.
func (s *search) roughBound(m *member, now time.Time) float64 {
	n, age := s.need(m, now), m.origin.to(now)
	if n.unbounded() {
		return 0
	}
	kept, turns := m.memoryWait(n.memory, now)
	end := math.Inf(1)
	if n.memory > m.ample {
		end = max(n.alone(turns), m.turns.cpu.earliest(n.work, n.limit)-age)
		if s.Lease.Rate == 0 && age <= lapse { // a lease has the first turn
			end = max(end, m.leftovers.earliest(n, turns))
		}
	}
	if alone := n.alone(kept); alone < end {
		end = min(end, max(alone, m.kept.cpu.earliest(n.work, n.limit)-age))
	}
	return end + n.finish
}

// closeBound is roughBound from m's promises as they stand now. It costs more,
// but far less than fit, and on most hosts it is exact.
func (s *search) closeBound(m *member, now time.Time) float64 {
	n := s.need(m, now)
	if n.unbounded() {
		return 0
	}
	if s.Lease.Rate == 0 && (len(m.Visitors) > 0 || n.wait > 0) {
		n.wait, n.setUp = s.closeLead(m, now)
	}
	w, capacity := &s.fleet.scratch, float64(m.Capacity)
	w.debts = m.owed(w.debts[:0], instantOf(now))
	bySlack := func(from float64) float64 {
		w.points = slack(w.points).draw(w.debts, from, capacity, m.margin)
		return slack(w.points).earliest(n.work, n.limit)
	}
	shared := func(memory float64) float64 {
		return max(n.alone(memory), bySlack(0), bySlack(max(n.wait, memory)+n.setUp))
	}

	kept, turns := m.memoryWait(n.memory, now)
	end := math.Inf(1)
	switch {
	case n.memory <= m.ample:
	case s.Lease.Rate == 0:
		w.queue = w.leftovers.draw(w.debts, capacity, m.Memory, w.queue)
		end = w.leftovers.earliest(n, turns)
	default:
		loosen(w.debts)
		return shared(min(kept, turns))
	}
	if n.alone(kept) < end {
		end = min(end, shared(kept))
	}
	return end + n.finish
}

// closeLead returns the parts of the lead on m in seconds. It counts only the
// promises that have started, since only they come before a job in every plan.
func (s *search) closeLead(m *member, now time.Time) (fetch, setUp float64) {
	h, p := m.Host, s.promise(m)
	h.Promises = s.fleet.scratch.started[:0]
	for i := range m.Promises {
		if q := &m.Promises[i]; q.Reservation.End.After(now) && q.started(now) {
			h.Promises = append(h.Promises, *q)
		}
	}
	s.fleet.scratch.started = h.Promises
	return max(h.fetchTime(p).Seconds(), s.held(now)), h.setUp(now, p).Seconds()
}

// surplus returns, by m's outlook, the most CPU time that m could have to spare
// after the request, if memory were no object. It is negative if m falls short.
func (s *search) surplus(m *member) float64 {
	n := s.need(m, s.now)
	left := instantOf(s.now).to(s.Deadline) - n.finish
	return min(n.limit*(left-n.wait-n.setUp), m.kept.cpu.most(m.origin.to(s.now)+left, n.limit, math.Inf(-1))) - n.work
}
