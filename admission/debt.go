package admission

import (
	"time"

	"github.com/pacer-vm/pacer/api"
)

const (
	launchSeconds = float64(launchTime) / float64(time.Second)
	finishSeconds = float64(FinishTime) / float64(time.Second)
	// forgiven is more than the work that fit may leave out of one claim.
	forgiven = 2 * float64(negligible)
)

// instant is a wall time that is quick to subtract.
type instant struct{ seconds, nanoseconds int64 }

func instantOf(t time.Time) instant { return instant{t.Unix(), int64(t.Nanosecond())} }

// to returns the seconds from i to t.
func (i instant) to(t time.Time) float64 {
	return float64(t.Unix()-i.seconds) + float64(int64(t.Nanosecond())-i.nanoseconds)*1e-9
}

// debt is the least that a promise takes of its host, in the units of slack.
type debt struct {
	start, end, deadline float64
	from, until          float64 // when it could have CPU
	work, limit, memory  float64
	lasting              float64 // the work that is still left when the outlook lapses
	release              float64 // the soonest that it could give up its memory; 0 if it need not hold any now
	cutShort             bool    // it makes memory scarce
	running              bool    // takeTurns would run it from now, as fast as it can
}

// owed appends the debts of h's live promises, in seconds from now.
func (h *Host) owed(debts []debt, now instant) []debt {
	for i := range h.Promises {
		if p := &h.Promises[i]; now.to(p.Reservation.End) > 0 {
			debts = append(debts, p.debt(now))
		}
	}
	return debts
}

// debt holds both if p's steps stay, and if it is planned again for what is left.
func (p *Promise) debt(now instant) debt {
	r, leased := &p.Reservation, p.Lease.Rate > 0
	d := debt{start: now.to(r.Start), end: now.to(r.End), deadline: now.to(p.Deadline), memory: float64(Footprint(p.Memory))}
	if leased {
		d.from, d.until, d.limit = max(0, d.start), d.end, float64(p.Lease.Rate)
		d.work = d.limit * max(0, d.deadline-d.from)
	} else {
		d.until, d.limit = d.end-finishSeconds, float64(vCPULimit(p.CPUs))
		d.work = float64(max(0, r.Total-p.Used))
	}
	var planned float64
	for i := range r.Steps {
		s := &r.Steps[i]
		from, until := now.to(s.From), now.to(s.Until)
		planned += float64(s.Rate) * positive(until-positive(from))
		d.lasting += float64(s.Rate) * positive(until-lapse-positive(from-lapse))
		if until > d.until {
			d.until = until
		}
	}
	d.work = min(d.work, planned)
	d.lasting = min(d.work, d.lasting)

	started := d.start < launchSeconds-rounding
	d.cutShort = p.Finish == api.FinishBy && (!started && r.Start.After(p.NotBefore) || d.end < d.deadline)
	switch {
	case !started:
	case p.Finish == api.FinishAt:
		d.release = min(d.end, d.deadline)
	case d.work > forgiven:
		d.release = (d.work-forgiven)/d.limit + finishSeconds
		d.running = !leased && now.to(r.Steps[0].From) <= 0
	}
	return d
}

// positive is max(0, x) without the cost of its care for NaN.
func positive(x float64) float64 {
	if x > 0 {
		return x
	}
	return 0
}
