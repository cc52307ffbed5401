package admission

import (
	"cmp"
	"slices"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/model"
	"github.com/pacer-vm/pacer/internal/times"
)

const (
	// launchTime passes between a reservation's start and the first CPU that
	// its guest can use: the agent hears of it and libvirt starts QEMU.
	launchTime = 500 * time.Millisecond
	// joinTime is for DHCP. A server first listens for 3 s, in case the address is in use.
	joinTime = 5 * time.Second
	// FinishTime is left after a reservation's last CPU to store the result.
	FinishTime = time.Second
	// slowestPace is the least rate at which a FinishAt job is planned. Below
	// it a guest spends its quota on staying alive, so it starts later instead.
	slowestPace api.Rate = 0.05
)

// started reports whether p's agent may be starting its guest, so that the
// start can no longer move. A lease's never can.
func (p Promise) started(now time.Time) bool {
	return p.leased() || !p.Reservation.Start.IsZero() && p.Reservation.Start.Before(now.Add(launchTime))
}

// left is the CPU time that p has a right to from now on. What it has let
// pass is gone, and so is what it has used by running ahead on slack.
func (p Promise) left(now time.Time) api.CPUTime {
	if p.leased() {
		return p.Lease.Rate.For(span{times.Later(now, p.Reservation.Start), p.Deadline}.length())
	}
	unused := max(0, p.Reservation.Total-p.Used)
	if p.Reservation.Steps == nil { // not planned yet
		return unused
	}
	return min(unused, p.Reservation.After(now))
}

func (p Promise) limit() api.Rate { return vCPULimit(p.CPUs) }

func vCPULimit(cpus int) api.Rate { return api.VCPUYield * api.Rate(cpus) }

// lead is the time until p's guest can use CPU, if it starts now.
func (h Host) lead(now time.Time, p Promise) time.Duration {
	return h.fetchTime(p) + h.setUp(now, p)
}

// setUp is the part of the lead that cannot be done ahead of p's start.
func (h Host) setUp(now time.Time, p Promise) time.Duration {
	moved := p.Staged
	if h.ReservedMemory(now)+h.revocable()+Footprint(p.Memory) > h.Memory {
		moved += min(h.revocable(), Footprint(p.Memory)) // others must be saved to disk first
	}
	return fixedSetUp(p.Network) + h.Costs.StagingTime(moved)
}

func fixedSetUp(network string) time.Duration {
	if network != "" {
		return launchTime + joinTime
	}
	return launchTime
}

// claim is p's need for CPU if its memory is held during held.
func (h Host) claim(now time.Time, p Promise, held span) claim {
	if p.leased() { // its only way to be met is at its rate throughout
		return claim{span{times.Later(now, held.from), held.until}, p.left(now), p.Lease.Rate}
	}
	ready := held.from.Add(h.setUp(now, p))
	if !h.has(p.Image) {
		ready = times.Later(ready, now.Add(h.lead(now, p)))
	}
	if steps := p.Reservation.Steps; len(steps) > 0 && !held.from.After(p.Reservation.Start) {
		// Costs are measured and drift. That must not take back a promise.
		ready = times.Earlier(ready, steps[0].From)
	}
	return claim{span{times.Later(now, ready), held.until.Add(-FinishTime)}, p.left(now), p.limit()}
}

// holdings lists the stretches for which p could hold its memory, best first.
func (h Host) holdings(now time.Time, p Promise) []span {
	wanted := span{times.Later(now, p.NotBefore), p.Deadline}
	if p.started(now) {
		wanted.from = times.Later(now, p.Reservation.Start)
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
func (h Host) fit(now time.Time, p Promise) map[api.JobID]model.Reservation {
	if len(h.Promises) >= MaxGuests {
		return nil
	}
	for _, held := range h.holdings(now, p) {
		if own := h.slipIn(now, p, held); own != nil {
			return own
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

// slipIn returns p's reservation if what is spare will do, while it holds its memory during held.
func (h Host) slipIn(now time.Time, p Promise, held span) map[api.JobID]model.Reservation {
	c := h.claim(now, p, held)
	if steps, ok := h.spare(c.span).evenly(c); ok {
		return map[api.JobID]model.Reservation{p.Job: p.reserve(held, steps)}
	}
	return nil
}

// replan shares out the CPU afresh with p holding its memory during held. If
// there is no way to, it returns by how much the host falls short.
func (h Host) replan(now time.Time, p Promise, held span) (map[api.JobID]model.Reservation, api.CPUTime) {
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
	changes := make(map[api.JobID]model.Reservation, len(all))
	for i, q := range all {
		changes[q.Job] = q.reserve(q.held(), steps[i])
	}
	return changes, 0
}

// takeTurns plans a host whose memory cannot hold everyone until their
// deadlines. After the leases, each job, the running ones and then the most
// urgent first, runs as soon and as fast as it can and then gives up its memory.
//
// Packing memory over time is NP-hard, so unlike replan this can miss a plan
// that exists.
func (h Host) takeTurns(now time.Time, p Promise) map[api.JobID]model.Reservation {
	all := append(slices.Clone(h.Promises), p)
	turn := func(q Promise) int { return slices.Index([]bool{q.leased(), q.started(now), true}, true) }
	slices.SortStableFunc(all, func(a, b Promise) int { return cmp.Or(turn(a)-turn(b), byDeadline(a, b)) })

	h.Promises = nil
	changes := make(map[api.JobID]model.Reservation, len(all))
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

func (h Host) nextTurn(now time.Time, p Promise) (model.Reservation, bool) {
	if p.started(now) && p.Reservation.Steps != nil && p.Reservation.End.Before(now.Add(FinishTime)) {
		return p.Reservation, true // about to end anyway
	}
	for _, held := range h.holdings(now, p) {
		c := h.claim(now, p, held)
		if p.Finish == api.FinishAt {
			if steps, ok := h.spare(c.span).evenly(c); ok {
				return p.reserve(held, steps), true
			}
		} else if steps, end, ok := h.spare(c.span).soonest(c); ok {
			return p.reserve(span{held.from, times.Earlier(held.until, end.Add(FinishTime))}, steps), true
		}
	}
	return model.Reservation{}, false
}

func (p Promise) held() span { return span{p.Reservation.Start, p.Reservation.End} }

func (p Promise) reserve(held span, steps []api.Step) model.Reservation {
	return model.Reservation{Start: held.from, End: held.until, Total: p.Reservation.Total, Steps: steps}
}
