package admission

import (
	"slices"
	"time"

	"github.com/pacer-vm/pacer/api"
)

const (
	// launchTime passes between a reservation's start and the first CPU that
	// its guest can use: the agent hears of it and libvirt starts QEMU.
	launchTime = 500 * time.Millisecond
	// finishTime is left after a reservation's last CPU to store the result.
	finishTime = time.Second
	// vCPUYield is the most that is promised of one vCPU. A thread that shares
	// a host never has a core entirely to itself.
	vCPUYield api.Rate = 0.95
	// slowestPace is the least rate at which a FinishAt job is planned. Below
	// it a guest spends its quota on staying alive, so it starts later instead.
	slowestPace api.Rate = 0.05
)

// started reports whether p's agent may be starting its guest, so that the
// start can no longer move.
func (p Promise) started(now time.Time) bool {
	return !p.Reservation.Start.IsZero() && p.Reservation.Start.Before(now.Add(launchTime))
}

// left is the CPU time that p has a right to from now on. What it has let
// pass is gone, and so is what it has used by running ahead on slack.
func (p Promise) left(now time.Time) api.CPUTime {
	unused := max(0, p.Reservation.Total-p.Used)
	if p.Reservation.Steps == nil { // not planned yet
		return unused
	}
	return min(unused, p.Reservation.After(now))
}

func (p Promise) limit() api.Rate { return vCPUYield * api.Rate(p.CPUs) }

// lead is the time from p's start until its guest can use CPU.
func (h Host) lead(now time.Time, p Promise) time.Duration {
	moved := p.Staged
	if h.ReservedMemory(now)+h.revocable()+Footprint(p.Memory) > h.Memory {
		moved += min(h.revocable(), Footprint(p.Memory)) // others must be saved to disk first
	}
	return launchTime + h.Costs.StagingTime(moved)
}

// claim is p's need for CPU if its memory is held during held.
func (h Host) claim(now time.Time, p Promise, held span) claim {
	ready := held.from.Add(h.lead(now, p))
	if steps := p.Reservation.Steps; len(steps) > 0 && !held.from.After(p.Reservation.Start) {
		// Costs are measured and drift. That must not take back a promise.
		ready = earlier(ready, steps[0].From)
	}
	return claim{span{later(now, ready), held.until.Add(-finishTime)}, p.left(now), p.limit()}
}

// holdings lists the stretches for which p could hold its memory, best first.
func (h Host) holdings(now time.Time, p Promise) []span {
	wanted := span{now, p.Deadline}
	if p.started(now) {
		wanted.from = later(now, p.Reservation.Start)
	}
	var usable []span
	for _, gap := range h.gaps(wanted, p.Memory) {
		if p.started(now) {
			if gap.from.After(wanted.from) {
				break
			}
			gap.from = p.Reservation.Start
		}
		if p.Finish == api.FinishAt && gap.until.Before(p.Deadline) {
			continue
		}
		if p.Finish == api.FinishAt && !p.started(now) {
			if late := p.Deadline.Add(-p.left(now).At(slowestPace) - h.lead(now, p)); late.After(gap.from) {
				usable = append(usable, span{late, gap.until})
			}
		}
		usable = append(usable, gap)
	}
	return usable
}

// fit returns the reservations that make room for p on h, or nil. It disturbs
// as little as it can: first nothing, then when others get their CPU, and last
// when they hold their memory.
func (h Host) fit(now time.Time, p Promise) map[api.JobID]api.Reservation {
	if len(h.Promises) >= MaxGuests {
		return nil
	}
	for _, held := range h.holdings(now, p) {
		c := h.claim(now, p, held)
		if steps, ok := h.spare(c.span).evenly(c); ok {
			return map[api.JobID]api.Reservation{p.Job: p.reserve(held, steps)}
		}
		if changes, short := h.replan(now, p, held); short <= negligible {
			return changes
		}
	}
	if h.memoryIsScarce(now, p) {
		return h.takeTurns(now, p)
	}
	return nil
}

// replan shares out the CPU afresh with p holding its memory during held. If
// there is no way to, it returns by how much the host falls short.
func (h Host) replan(now time.Time, p Promise, held span) (map[api.JobID]api.Reservation, api.CPUTime) {
	p.Reservation.Start, p.Reservation.End = held.from, held.until
	all := append(slices.Clone(h.Promises), p)
	claims := make([]claim, len(all))
	for i, q := range all {
		claims[i] = h.claim(now, q, q.held())
	}
	steps, short := schedule(h.Capacity, claims)
	if short > negligible {
		return nil, short
	}
	changes := make(map[api.JobID]api.Reservation, len(all))
	for i, q := range all {
		changes[q.Job] = q.reserve(q.held(), steps[i])
	}
	return changes, 0
}

// takeTurns plans a host whose memory cannot hold everyone until their
// deadlines. Each job, the running ones and then the most urgent first, runs as
// soon and as fast as it can and then gives up its memory.
//
// Packing memory over time is NP-hard, so unlike replan this can miss a plan
// that exists.
func (h Host) takeTurns(now time.Time, p Promise) map[api.JobID]api.Reservation {
	all := append(slices.Clone(h.Promises), p)
	slices.SortStableFunc(all, byDeadline)
	waiting := func(q Promise) bool { return !q.started(now) }
	running := func(q Promise) bool { return q.started(now) }
	all = slices.Concat(slices.DeleteFunc(slices.Clone(all), waiting), slices.DeleteFunc(all, running))

	h.Promises = nil
	changes := make(map[api.JobID]api.Reservation, len(all))
	for _, q := range all {
		var ok bool
		if q.Reservation, ok = h.nextTurn(now, q); !ok {
			return nil
		}
		h.Promises = append(h.Promises, q)
		changes[q.Job] = q.Reservation
	}
	return changes
}

func (h Host) nextTurn(now time.Time, p Promise) (api.Reservation, bool) {
	if p.started(now) && p.Reservation.Steps != nil && p.Reservation.End.Before(now.Add(finishTime)) {
		return p.Reservation, true // about to end anyway
	}
	for _, held := range h.holdings(now, p) {
		c := h.claim(now, p, held)
		if p.Finish == api.FinishAt {
			if steps, ok := h.spare(c.span).evenly(c); ok {
				return p.reserve(held, steps), true
			}
		} else if steps, end, ok := h.spare(c.span).soonest(c); ok {
			return p.reserve(span{held.from, earlier(held.until, end.Add(finishTime))}, steps), true
		}
	}
	return api.Reservation{}, false
}

func (p Promise) held() span { return span{p.Reservation.Start, p.Reservation.End} }

func (p Promise) reserve(held span, steps []api.Step) api.Reservation {
	return api.Reservation{Start: held.from, End: held.until, Total: p.Reservation.Total, Steps: steps}
}
