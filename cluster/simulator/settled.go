package simulator

import (
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/controller"
	"github.com/pacer-vm/pacer/internal/model"
	"github.com/pacer-vm/pacer/internal/times"
)

// lookAgain is how many times a crowded host is divided afresh, in the time left to its next deadline.
const lookAgain, soonestLook = 4, 5 * time.Second

// settled is the coarse model of a host's CPUs. Its guests use all their vCPUs and report steady
// progress. It moves from event to event, and asks the controller's allocator only while the host is
// crowded, as if the estimators had settled.
type settled struct {
	cpus int
	// fixedQuotas has no controller, and holds each guest to its reservation.
	fixedQuotas bool
}

// launch has the boot take as long as on one vCPU.
func (settled) launch(g *guest) { g.boot *= api.CPUTime(g.CPUs) }

func (s settled) delivered() api.Rate { return api.Rate(s.cpus) }

// cost is all the CPU time that a guest will take.
func (settled) cost(g *guest) api.CPUTime { return g.boot + max(0, g.work()-g.Inherited.CPUTime) }

func (s settled) advance(g *guest, since, now time.Time) {
	g.cpu += g.rate.For(now.Sub(since))
	g.host.takeCheckpoints(g)
	if cost := s.cost(g); cost-g.cpu < 1e-3 {
		g.stored = now
	} else if g.cpu > g.boot {
		g.progress = float64(g.used() / g.work())
	}
}

func (s settled) divide(now, nextStart time.Time, running []*guest) time.Time {
	wanted, until := 0, never
	for _, g := range running {
		g.rate = api.Rate(g.CPUs)
		wanted += g.CPUs
	}
	switch {
	case s.fixedQuotas:
		until = s.holdToReservations(now, running)
	case wanted > s.cpus:
		until = s.allocate(now, nextStart, running)
	}
	for _, g := range running {
		if g.rate > 0 {
			until = times.Earlier(until, now.Add(min(maxSpan, (s.cost(g)-g.cpu).At(g.rate))+1))
		}
	}
	return until
}

func (s settled) allocate(now, nextStart time.Time, running []*guest) (until time.Time) {
	until = never
	guests := make([]controller.Guest, len(running))
	for i, g := range running {
		progress := float64((g.Inherited.CPUTime + g.cpu) / (g.Inherited.CPUTime + s.cost(g)))
		guests[i] = controller.Guest{Job: g.Job, Reading: controller.Reading{CPU: g.cpu, Phase: controller.Running, Progress: progress}}
		if left := g.Deadline.Sub(now); left > 0 {
			until = times.Earlier(until, now.Add(max(soonestLook, left/lookAgain)))
			until = times.Earlier(until, nextStep(now, g.Reservation))
		}
	}
	sample := controller.Sample{Guests: guests, NextStart: nextStart}
	rates := controller.Settled(now, min(maxSpan, until.Sub(now)), s.cpus, sample)
	for i, rate := range rates {
		g := running[i]
		g.rate, g.forecast.Owed = rate, max(0, g.Reservation.Total-g.cpu-g.Reservation.After(now))
	}
	return until
}

// holdToReservations lets the guests that have none left share what is not reserved.
func (s settled) holdToReservations(now time.Time, running []*guest) (until time.Time) {
	until = never
	free, unreserved := api.Rate(s.cpus), 0
	for _, g := range running {
		g.rate = g.Reservation.RateAt(now)
		free -= g.rate
		until = times.Earlier(until, nextStep(now, g.Reservation))
		if g.Reservation.After(now) == 0 {
			unreserved += g.CPUs
		}
	}
	for _, g := range running {
		if g.Reservation.After(now) == 0 {
			g.rate = api.Rate(g.CPUs) * min(1, free/api.Rate(unreserved))
		}
	}
	return until
}

// nextStep is when a reservation's rate next changes.
func nextStep(now time.Time, r model.Reservation) time.Time {
	for _, step := range r.Steps {
		for _, edge := range []time.Time{step.From, step.Until} {
			if edge.After(now) {
				return edge
			}
		}
	}
	return never
}
