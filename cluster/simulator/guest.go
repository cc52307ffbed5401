package simulator

import (
	"cmp"
	"strconv"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/liveness"
	"github.com/pacer-vm/pacer/cluster/internal/present"
	"github.com/pacer-vm/pacer/cluster/internal/scheduler"
	"github.com/pacer-vm/pacer/cluster/internal/state"
	"github.com/pacer-vm/pacer/controller"
	"github.com/pacer-vm/pacer/internal/model"
)

// guest is an attempt on its host.
type guest struct {
	controller.Job
	attempt *model.Attempt // as it was last assigned
	stopAt  time.Time      // when its host stops it, if it has not ended

	job     *job // nil for a lease
	program Program
	boot    api.CPUTime
	speed   float64 // work per CPU-second in this run

	launched, resident bool
	forecast           controller.Forecast
	startedAt          time.Time
	rate               api.Rate
	cpu                api.CPUTime
	progress           float64
	tickState

	ended  api.CPUTime // cpu when the program ended, if the guest went on from there
	stored time.Time   // when its outputs are, once that is known
	curve  controller.Curve
	result *scheduler.Finish
}

func (h *host) newGuest(a *model.Attempt) *guest {
	c := h.cluster
	g := &guest{job: c.jobs[a.Owner], boot: h.boot, speed: 1}
	g.ID = a.ID.Series + "-" + api.JobID(strconv.Itoa(a.ID.Number))
	if g.job == nil {
		g.program = Steady(api.MaxWork)
		return g
	}
	g.program = g.job.programs[a.Task]
	g.ReadsAhead = g.program.Block > 0
	if c.stragglers > 0 && c.rng.Float64() < c.stragglers {
		g.speed /= 2 + 4*c.rng.Float64()
	}
	return g
}

// assign takes an attempt's latest terms.
func (g *guest) assign(view *state.View, a *model.Attempt) {
	g.attempt, g.CPUs, g.Reservation = a, a.Size.VCPUs(), a.Reservation
	if g.job == nil {
		g.Lease, g.stopAt = a.Rate, a.Deadline
		return
	}
	job, terms := view.Jobs.Get(a.Owner), present.Terms(view, a)
	g.Deadline, g.Finish = a.Deadline, a.Finish
	g.Work, g.Wait, g.BorrowLimit, g.Earlier = terms.Work, terms.Wait, terms.BorrowLimit, terms.Earlier
	g.stopAt = never
	if job.KillsAtDeadline(a) {
		g.stopAt = a.Deadline
	}
}

// withdrawn reports whether the host has agreed not to start the guest.
func (g *guest) withdrawn() bool { return g.attempt.Withdrawal != 0 && !g.launched }

// ending returns when and how the guest will end, as far as that is known.
func (g *guest) ending() (time.Time, model.Outcome) {
	switch {
	case !g.stored.IsZero():
		return g.stored, model.Succeeded
	case g.job == nil:
		return g.stopAt, model.Succeeded
	}
	return g.stopAt, model.Killed
}

func (g *guest) end(host api.HostID, outcome model.Outcome) {
	g.resident, g.rate = false, 0
	g.result = &scheduler.Finish{
		Host: host, Attempt: g.attempt.ID, StartedAt: g.startedAt, Boot: g.boot, Curve: g.curve,
		End: model.End{Outcome: outcome, Usage: g.usage()},
	}
}

// used is the CPU time of the program alone.
func (g *guest) used() api.CPUTime { return max(0, cmp.Or(g.ended, g.cpu)-g.boot) }

func (g *guest) usage() api.Usage {
	return api.Usage{CPUTime: g.used(), Progress: g.progress, Span: api.Seconds(g.forecast.Span.Seconds())}
}

func (g *guest) status() liveness.Guest {
	return liveness.Guest{
		ID: g.attempt.ID, Usage: g.usage(), CPUTime: g.cpu, Rate: g.rate, Owed: g.forecast.Owed, Overrun: g.forecast.Overrun,
		Milestones: model.Milestones{Launched: true, StartedAt: g.startedAt, AtRisk: g.forecast.AtRisk, Suspended: !g.resident && g.result == nil},
	}
}
