package admission

import (
	"math"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/model"
)

// residualLifetime is for how many seconds a summary's residual holds: long enough for a
// counter-offer made just before the host's next heartbeat.
const residualLifetime = float64(OfferLifetime/time.Second) + 8

// summary is the best that a host could do for a new job. It stays true as it
// ages, since waiting gains a host nothing that the summary did not count on.
//
// fit either leaves each promise's start and end as planned, or compacts the host.
// There are limits for each way, and the better of the two counts.
type summary struct {
	origin      instant         // its other times are in seconds from this
	firstEnd    float64         // of any promise
	vacant      model.Resources // the host's vacancy, which cannot grow before firstEnd
	uncontended model.Resources // a footprint within this never makes fit compact the host
	margin      float64         // CPU-seconds that fit may find beyond the host's capacity
	missed      api.Rate        // what has been promised since it was made

	planned, compacted limits
	residual           residual // its times are from whenever it is read, within residualLifetime
}

type limits struct {
	held availability
	cpu  slack
}

// scratch is memory that is used again for each host. A summary is built in it and then
// copied, so that each host keeps only as much as it needs.
type scratch struct {
	demands  []demand
	queue    []*demand
	slack    slack
	held     availability
	residual residual
	started  []Promise
	members  []*member
}

func (s *summary) rebuild(now time.Time, h *Host, w *scratch) {
	s.origin, s.missed = instantOf(now), 0
	s.vacant = h.vacancy(now)
	w.demands = h.appendDemands(w.demands[:0], s.origin)
	demands, cpu := w.demands, float64(h.Capacity.CPU)
	s.firstEnd = math.Inf(1)
	s.uncontended = h.Capacity.Held()
	for i := range demands {
		s.firstEnd = min(s.firstEnd, demands[i].end)
		s.uncontended = s.uncontended.Sub(demands[i].footprint)
		if demands[i].compacted {
			s.uncontended = model.Resources{}
		}
	}
	s.margin = w.oversold(s.origin, h) + float64(len(demands)+2)*float64(negligible)

	w.held = w.held.asPlanned(demands, h.Capacity)
	w.slack = w.slack.rebuild(demands, 0, cpu, s.margin)
	s.planned.set(w.held, w.slack)

	w.held = w.held.ifReleased(demands, h.Capacity)
	if extendToDeadlines(demands) {
		w.slack = w.slack.rebuild(demands, 0, cpu, s.margin)
	}
	s.compacted.set(w.held, w.slack)

	for i := range demands {
		demands[i].work = demands[i].lateWork
		demands[i].release -= residualLifetime + finishSeconds
	}
	w.queue = w.residual.rebuild(demands, h.Capacity, w.queue)
	s.residual = residual{append(s.residual.cpu[:0], w.residual.cpu...), append(s.residual.held[:0], w.residual.held...)}
}

func (l *limits) set(held availability, cpu slack) {
	l.held = append(l.held[:0], held...)
	l.cpu = append(l.cpu[:0], cpu...)
}

// extendToDeadlines gives each demand until its deadline, as compact may. It reports whether any gained.
func extendToDeadlines(demands []demand) (changed bool) {
	for i := range demands {
		if d := &demands[i]; d.end < d.deadline {
			d.until += d.deadline - d.end
			changed = true
		}
	}
	return changed
}

// allLive reports whether no promise has ended since the summary was made.
func (s *summary) allLive(now time.Time) bool { return s.origin.to(now) < s.firstEnd }

// footprintWait returns the seconds from now before which a footprint cannot be free, with
// the host as planned and with it compacted.
func (s *summary) footprintWait(footprint model.Resources, now time.Time) (planned, compacted float64) {
	if footprint.Within(s.uncontended) {
		return 0, math.Inf(1)
	}
	age := s.origin.to(now)
	// A guest whose work is done need not be given its FinishTime again.
	return s.planned.held.earliest(footprint) - age, s.compacted.held.earliest(footprint) - age - finishSeconds
}

// oversold returns the CPU time that h has promised above its capacity, as it
// has if that fell. Such a host still sells what is spare at other times.
func (w *scratch) oversold(now instant, h *Host) float64 {
	changes := w.slack[:0]
	for i := range h.Promises {
		for _, step := range h.Promises[i].Reservation.Steps {
			if until := now.to(step.Until); until > 0 {
				changes = addPulse(changes, positive(now.to(step.From)), until, float64(step.Rate))
			}
		}
	}
	w.slack = changes
	total, excess := 0.0, -float64(h.Capacity.CPU)
	for i := 1; i < len(changes); i++ {
		excess += changes[i-1].value
		total += positive(excess) * (changes[i].at - changes[i-1].at)
	}
	return total
}
