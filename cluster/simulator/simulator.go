// Package simulator runs Pacer's own admission and control code on virtual
// time, against a model of hosts and guests. A seed fixes the outcome.
//
// It makes no decisions of its own, and does no I/O.
package simulator

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/pacer-vm/pacer/admission"
	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/controller"
)

// Scenario is a cluster and what is asked of it. Times count from its start.
type Scenario struct {
	Seed   uint64
	Hosts  int         // 1 if unset
	CPUs   int         // of each host
	Memory api.Bytes   // of each host; plenty if unset
	Boot   api.CPUTime // what a guest's boot costs
	Jobs   []Job       // in order of submission
	Hogs   []Hog       // on every host

	// Controller makes a host's controller. It is Pacer's own if unset.
	Controller func(cpus int) Controller
	// Watch, if set, is shown every guest at every tick.
	Watch func(at time.Duration, job int, s controller.Setting)
}

// Controller is what the simulator needs of controller.Host.
type Controller interface {
	Step(now time.Time, idle api.CPUTime, guests []controller.Guest) []controller.Setting
	Delivered() api.Rate
	Curve(id api.JobID, total api.CPUTime) controller.Curve
}

// Job is a submission, and how its program will really behave.
type Job struct {
	Submit   time.Duration
	Deadline time.Duration // after Submit; 0 for best-effort
	Work     api.CPUTime   // as declared
	Finish   api.Finish    // by if unset
	CPUs     int           // 1 if unset
	Name     string        // jobs that share a name are runs of the same job
	Program  Program
}

// Hog is a foreign process that would use a whole CPU.
type Hog struct{ From, Until time.Duration }

// Outcome is what became of a job.
type Outcome struct {
	Accepted bool
	Took     time.Duration // from submission to the end; 0 if it did not end
	Used     api.CPUTime
	AtRisk   time.Duration // from submission until it was first marked; 0 if never
}

// epoch is when every scenario starts.
var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

type simulation struct {
	Scenario
	rng      *rand.Rand
	now      time.Time
	hosts    []*host
	queue    []*guest // best-effort, with no host yet
	history  map[string]*history
	outcomes []Outcome
}

type history struct {
	runs    []api.CPUTime
	profile controller.Profile
}

// Run plays a scenario until every job with a deadline has ended, or is a
// day late. It returns an outcome for each job, in order.
func Run(s Scenario) []Outcome {
	sim := simulation{
		Scenario: s, rng: rand.New(rand.NewPCG(s.Seed, 0)), now: epoch,
		history: map[string]*history{}, outcomes: make([]Outcome, len(s.Jobs)),
	}
	for i := range max(1, s.Hosts) {
		sim.hosts = append(sim.hosts, newHost(api.HostID(fmt.Sprint(i)), s))
	}
	for next := 0; next < len(s.Jobs) || slices.ContainsFunc(sim.hosts, sim.owes); sim.now = sim.now.Add(controller.Tick) {
		for ; next < len(s.Jobs) && s.Jobs[next].Submit <= sim.now.Sub(epoch); next++ {
			sim.submit(next)
		}
		sim.dispatch()
		for _, h := range sim.hosts {
			sim.steer(h)
			h.run(sim.now, sim.hogs(), sim.rng)
			sim.collect(h)
		}
	}
	return sim.outcomes
}

func (sim *simulation) owes(h *host) bool {
	return slices.ContainsFunc(h.guests, func(g *guest) bool { return !g.Deadline.IsZero() && sim.now.Sub(g.Deadline) < 24*time.Hour })
}

func (sim *simulation) hogs() (n int) {
	for _, hog := range sim.Hogs {
		if at := sim.now.Sub(epoch); at >= hog.From && at < hog.Until {
			n++
		}
	}
	return n
}

func (sim *simulation) views() []admission.Host {
	views := make([]admission.Host, len(sim.hosts))
	for i, h := range sim.hosts {
		views[i] = h.view(sim.now)
	}
	return views
}

func (sim *simulation) host(id api.HostID) *host {
	return sim.hosts[slices.IndexFunc(sim.hosts, func(h *host) bool { return h.id == id })]
}

func (sim *simulation) submit(index int) {
	job := sim.Jobs[index]
	g := newGuest(index, job, sim.Boot, sim.rng)
	if past := sim.history[job.Name]; past != nil {
		g.request.Work, g.Earlier = admission.Needed(job.Work, past.runs), past.profile
	}
	plan := admission.Admit(sim.now, sim.views(), g.request)
	switch sim.outcomes[index].Accepted = plan.Accepted; {
	case plan.Host != "":
		h := sim.host(plan.Host)
		h.guests = append(h.guests, g)
		h.reserve(plan.Reservations)
	case plan.Accepted:
		sim.queue = append(sim.queue, g)
	}
}

func (sim *simulation) dispatch() {
	sim.queue = slices.DeleteFunc(sim.queue, func(g *guest) bool {
		id, ok := admission.Place(sim.now, sim.views(), g.request)
		if ok {
			sim.host(id).guests = append(sim.host(id).guests, g)
		}
		return ok
	})
}

func (sim *simulation) steer(h *host) {
	running := h.admitToMemory(sim.now)
	readings := make([]controller.Guest, len(running))
	for i, g := range running {
		readings[i] = controller.Guest{Job: g.Job, Reading: g.read(sim.now, sim.rng)}
	}
	for i, setting := range h.controller.Step(sim.now, h.idle, readings) {
		g := running[i]
		g.apply(setting.Limits)
		if outcome := &sim.outcomes[g.index]; setting.AtRisk {
			outcome.AtRisk = cmp.Or(outcome.AtRisk, sim.now.Sub(g.submitted))
		}
		if sim.Watch != nil {
			sim.Watch(sim.now.Sub(epoch), g.index, setting)
		}
	}
}

func (sim *simulation) collect(h *host) {
	before := len(h.guests)
	h.guests = slices.DeleteFunc(h.guests, func(g *guest) bool {
		outcome := &sim.outcomes[g.index]
		if outcome.Used = g.used(); g.stored.IsZero() {
			return false
		}
		outcome.Took = g.stored.Sub(g.submitted)
		if name := sim.Jobs[g.index].Name; name != "" {
			past := cmp.Or(sim.history[name], &history{})
			sim.history[name] = &history{append(past.runs, g.used()), controller.Profile{Work: g.used(), Curve: h.controller.Curve(g.ID, g.used())}}
		}
		return true
	})
	if len(h.guests) < before {
		h.reserve(admission.Advance(sim.now, h.view(sim.now)))
	}
}
