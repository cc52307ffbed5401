package admission

import (
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/model"
)

// Summaries and bounds are read for every host in a decision. So they are in plain float64s:
// seconds from some instant, CPU-seconds and CPUs.
const (
	launchSeconds = float64(launchTime) / float64(time.Second)
	finishSeconds = float64(FinishTime) / float64(time.Second)
	// workTolerance is more than the work that fit may leave out of one claim.
	workTolerance = 2 * float64(negligible)
	// timeTolerance is the seconds by which a bound errs on the safe side.
	timeTolerance = 1e-5
)

// instant is a wall time that is quick to subtract.
type instant struct{ seconds, nanoseconds int64 }

func instantOf(t time.Time) instant { return instant{t.Unix(), int64(t.Nanosecond())} }

// to returns the seconds from i to t.
func (i instant) to(t time.Time) float64 {
	return float64(t.Unix()-i.seconds) + float64(int64(t.Nanosecond())-i.nanoseconds)*1e-9
}

// demand is the least that a promise takes of its host, whether it keeps its steps or is planned again.
type demand struct {
	start, end, deadline float64
	from, until          float64 // when it could have CPU
	work, limit          float64
	footprint            model.Resources
	lateWork             float64 // the work that is still left after residualLifetime
	release              float64 // the soonest that it could give up its footprint; 0 if it need not hold one now
	compacted            bool    // see Promise.compacted
	running              bool    // compact would run it from now, as fast as it can
}

// appendDemands appends those of h's live promises, in seconds from now.
func (h *Host) appendDemands(demands []demand, now instant) []demand {
	for i := range h.Promises {
		if p := &h.Promises[i]; now.to(p.Reservation.End) > 0 {
			demands = append(demands, h.demand(p, now))
		}
	}
	return demands
}

func (h *Host) demand(p *Promise, now instant) demand {
	r := &p.Reservation
	d := demand{start: now.to(r.Start), end: now.to(r.End), deadline: now.to(p.Deadline), footprint: p.footprint()}
	if p.leased() {
		d.from, d.until = max(0, d.start), d.end
		d.limit = float64(p.Lease.Rate)
		d.work = d.limit * max(0, d.deadline-d.from)
	} else {
		d.until = d.end - finishSeconds
		d.limit = float64(p.topSpeed())
		d.work = float64(max(0, r.Total-p.Used))
	}
	var planned float64
	for i := range r.Steps {
		s := &r.Steps[i]
		from, until := now.to(s.From), now.to(s.Until)
		planned += float64(s.Rate) * positive(until-positive(from))
		d.lateWork += float64(s.Rate) * positive(until-residualLifetime-positive(from-residualLifetime))
		if until > d.until {
			d.until = until
		}
	}
	d.work = min(d.work, planned)
	d.lateWork = min(d.work, d.lateWork)

	started := d.start < launchSeconds-timeTolerance
	d.compacted = p.compacted(started)
	switch {
	case !started:
	case p.Finish == api.FinishAt:
		d.release = min(d.end, d.deadline)
	case d.work > workTolerance:
		d.release = (d.work-workTolerance)/d.limit + finishSeconds
		// A guest that has been set up is ready to run, even if the plan gives it no CPU until later.
		d.running = now.to(r.Steps[0].From) <= 0 || h.lacks(&p.Request) == 0 && d.start+h.longestSetUp(&p.Request).Seconds() <= 0
	}
	return d
}

// positive is max(0, x), which is slower because it handles NaN.
func positive(x float64) float64 {
	if x > 0 {
		return x
	}
	return 0
}
