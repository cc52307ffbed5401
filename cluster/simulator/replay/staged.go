package replay

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/pacer-vm/pacer/admission"
	"github.com/pacer-vm/pacer/admission/stages"
	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/model"
)

// A leader steers at least once a second, and by default gives up on a host after a minute.
const steerEvery, silentAfter, lostAfter = 5 * time.Second, 10 * time.Second, time.Minute

// Staged is a job with stages.
type Staged struct {
	Submit, Deadline time.Duration // from the start, and from that
	Stages           []Stage
}

// Stage is tasks of one vCPU.
type Stage struct {
	After, Follows []int
	Work           api.CPUTime   // as declared
	Costs          []api.CPUTime // what each task really takes
}

// StagedScenario is a fleet and the jobs with stages that it is put through.
type StagedScenario struct {
	Hosts, CPUs int
	Seed        uint64
	Jobs        []Staged // in order of submission
	// Stragglers is the chance that an attempt costs two to six times what it should.
	Stragglers float64
	// Uptime is the mean time until a host fails, for ten minutes. With 0 none does.
	Uptime time.Duration
	// FixedSplit leaves every task the deadline that it was admitted with.
	FixedSplit bool
	// Admitting, if set, is called before each admission, and what it returns after.
	Admitting func() (done func(accepted bool))
}

// graph is a job with stages, and the model of each attempt that it has.
type graph struct {
	stages.Job
	attempts map[api.JobID]*task
}

type stagedSimulation struct {
	*simulation
	StagedScenario
	rng     *rand.Rand
	jobs    []*job
	failing bool // some host is down, which is the only news that a held task can have
}

// RunStaged plays a scenario until its last job has ended.
func RunStaged(s StagedScenario) Report {
	from := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	last := s.Jobs[len(s.Jobs)-1]
	until := from.Add(last.Submit + last.Deadline)
	sim := stagedSimulation{newSimulation(Scenario{Hosts: s.Hosts, CPUs: s.CPUs, Slack: 1}, from, until), s, rand.New(rand.NewPCG(s.Seed, 0)), nil, false}
	var outages []api.Outage
	for host := range s.Hosts {
		for at := from; s.Uptime > 0; at = at.Add(10 * time.Minute) {
			if at = at.Add(time.Duration(sim.rng.ExpFloat64() * float64(s.Uptime))); at.After(until) {
				break
			}
			outages = append(outages, api.Outage{Host: fmt.Sprint(host), Down: at, Up: at.Add(10 * time.Minute)})
		}
	}
	sim.health = newHealth(outages, sim.hosts, sim.rng)

	next := 0
	sim.play(func() time.Time {
		if next == len(s.Jobs) && sim.live == 0 {
			return never
		}
		return from
	}, func() {
		for ; next < len(s.Jobs) && s.Jobs[next].Submit <= sim.now.Sub(sim.ledger.From); next++ {
			sim.submit(s.Jobs[next])
		}
		sim.failing = sim.fleet.Len() < s.Hosts
		sim.jobs, from = slices.DeleteFunc(sim.jobs, sim.steer), from.Add(steerEvery)
	})
	return sim.ledger.report()
}

func (sim *stagedSimulation) submit(s Staged) {
	g := &graph{stages.Job{Deadline: sim.now.Add(s.Deadline), Finish: api.FinishBy}, map[api.JobID]*task{}}
	j := &job{submitted: sim.now, deadline: g.Deadline, graph: g}
	for _, st := range s.Stages {
		stage := stages.Stage{After: st.After, Follows: st.Follows}
		for i, cost := range st.Costs {
			t := sim.newTask(j, 1, float64(cost), float64(st.Work), float64(st.Work))
			t.Siblings, t.usual = len(s.Stages)*len(st.Costs)-1, t.cost
			stage.Tasks, g.attempts[t.Job] = append(stage.Tasks, stages.Task{Promise: t.Promise, Index: i}), &t
		}
		g.Stages = append(g.Stages, stage)
	}
	done := func(bool) {}
	if sim.Admitting != nil {
		done = sim.Admitting()
	}
	decision, changes := g.Admit(sim.now, &sim.fleet)
	done(decision.Accepted)
	if sim.ledger.decided(sim.now, decision.Accepted); decision.Accepted {
		sim.live, sim.jobs = sim.live+1, append(sim.jobs, j)
		sim.carryOut(j, changes)
	}
}

// steer plays the leader's turn for a job, and reports whether that has ended.
func (sim *stagedSimulation) steer(j *job) (ended bool) {
	g, ended := j.graph, true
	for t := range g.tasks {
		if t.Phase != stages.Done && (t.Phase != stages.Held || sim.failing) {
			sim.hear(j, t)
		}
		ended = ended && t.Phase == stages.Done
	}
	if ended || j.lost {
		for _, id := range slices.Sorted(maps.Keys(g.attempts)) {
			sim.remove(g.attempts[id])
		}
		sim.live--
		sim.ledger.ended(j, j.finished)
		return true
	}
	if sim.FixedSplit {
		g.Release()
		sim.carryOut(j, nil)
	} else {
		sim.carryOut(j, g.Steer(sim.now, &sim.fleet))
	}
	return false
}

func (g *graph) tasks(yield func(*stages.Task) bool) {
	for _, s := range g.Stages {
		for i := range s.Tasks {
			if !yield(&s.Tasks[i]) {
				return
			}
		}
	}
}

// hear brings a task up to date with what has become of its attempts. The first to finish counts.
func (sim *stagedSimulation) hear(j *job, t *stages.Task) {
	alive := sim.observe(t, j.graph.attempts[t.Job])
	if second := t.Second; second != nil {
		switch lives := sim.observe(second, j.graph.attempts[second.Job]); {
		case t.Phase == stages.Done || !lives:
			sim.remove(j.graph.attempts[second.Job])
			t.Second = nil
		case second.Phase == stages.Done || !alive:
			sim.remove(j.graph.attempts[t.Job])
			second.Seconds, second.Granted = t.Seconds, t.Granted
			*t, alive = *second, true
		}
	}
	j.lost = j.lost || !alive
}

// observe returns false if the attempt is lost, and may not be tried again.
func (sim *stagedSimulation) observe(t *stages.Task, a *task) bool {
	silence := sim.now.Sub(a.silenced)
	switch t.Reservation, t.Silent = a.Reservation, !a.silenced.IsZero() && silence >= silentAfter; {
	case a.host == nil:
	case !a.silenced.IsZero() && silence >= lostAfter:
		if t.Phase != stages.Held {
			if t.LastTry {
				return false
			}
			t.Phase, t.LastTry = stages.Ready, true
		}
		t.Host, t.Silent, t.Usage, t.Used, t.Reservation = "", false, api.Usage{}, 0, model.Reservation{}
		a.host, a.silenced, a.Used, a.rate, a.Reservation = nil, time.Time{}, 0, 0, model.Reservation{}
	case a.silenced.IsZero() && t.Phase != stages.Held:
		if t.Used, t.Rate = min(a.cost, a.Used+a.rate.For(sim.now.Sub(a.host.at))), a.rate; t.Used > boot {
			t.Phase, t.Usage = stages.Running, api.Usage{CPUTime: t.Used - boot, Progress: float64((t.Used - boot) / (a.cost - boot))}
		}
		if a.done {
			t.Phase = stages.Done
		}
	}
	return true
}

// remove takes an attempt off its host, if it is on one.
func (sim *stagedSimulation) remove(a *task) {
	if h := a.host; h != nil && slices.Contains(h.tasks, a) {
		sim.advance(h)
		h.tasks = slices.DeleteFunc(h.tasks, func(t *task) bool { return t == a })
		sim.settle(h)
	}
}

// carryOut does what the state machine and the agents would with a decision.
func (sim *stagedSimulation) carryOut(j *job, changes admission.Changes) {
	touched := map[api.HostID]bool{}
	apply := func(t *stages.Task, a *task) {
		if h := sim.byID[t.Host]; h != a.host {
			sim.remove(a)
			a.host, a.silenced, a.cost = nil, time.Time{}, a.usual
			if sim.rng.Float64() < sim.Stragglers {
				a.cost *= api.CPUTime(2 + 4*sim.rng.Float64())
			}
			if h != nil {
				sim.assign(a, h)
			}
		}
		if a.host != nil {
			sim.advance(a.host)
			touched[t.Host] = true
		}
		a.Request, a.held, t.Changed = t.Request, t.Phase == stages.Held, false
	}
	for t := range j.graph.tasks {
		if t.Changed {
			apply(t, j.graph.attempts[t.Job])
		}
		if second := t.Second; second != nil && second.Changed {
			if old := j.graph.attempts[second.Job]; old != nil {
				sim.remove(old)
			}
			j.graph.attempts[second.Job] = &task{job: j, usual: j.graph.attempts[t.Job].usual}
			apply(second, j.graph.attempts[second.Job])
		}
	}
	for id := range changes {
		touched[id] = true
	}
	for _, id := range slices.Sorted(maps.Keys(touched)) {
		h := sim.byID[id]
		h.reserve(changes[id])
		view := h.view
		view.Promises, view.Visitors = nil, nil
		for _, t := range h.tasks {
			view.Add(sim.now, t.Promise)
		}
		h.reserve(admission.Advance(sim.now, view))
		sim.settle(h)
	}
	// What is left with no host is dispatched, as any job that has lost its guest is.
	for t := range j.graph.tasks {
		if t.Phase != stages.Ready || t.Host != "" {
			continue
		}
		plan, fits := sim.fleet.Fits(sim.now, t.Request)
		if !fits {
			plan.Host, fits = sim.fleet.Backfill().Place(sim.now, new(admission.NewWaiter(t.Request, j.submitted)))
		}
		if t.Host = plan.Host; fits {
			apply(t, j.graph.attempts[t.Job])
			sim.byID[t.Host].reserve(plan.Reservations)
			sim.settle(sim.byID[t.Host])
		}
	}
}

// Pipelines returns n jobs of five stages that offer a share of so many CPUs. A task takes half to one
// and a half times its stage's mean, which is from two to six minutes, and declares 1.6 times that mean.
// Stages take turns at following task to task and all to all. A job is due in 1.5 to 3 times what
// its stages declare, end to end.
func Pipelines(seed uint64, n, tasks int, load api.Rate) (jobs []Staged) {
	rng := rand.New(rand.NewPCG(seed, 2))
	var at time.Duration
	for range n {
		job := Staged{Submit: at}
		var total, path api.CPUTime
		for i := range 5 {
			mean := api.CPUTime(120 + 240*rng.Float64())
			stage := Stage{Work: 1.6 * mean}
			for range tasks / 5 {
				stage.Costs = append(stage.Costs, mean*api.CPUTime(0.5+rng.Float64()))
			}
			if i%2 == 1 {
				stage.Follows = []int{i - 1}
			} else if i > 0 {
				stage.After = []int{i - 1}
			}
			job.Stages, total, path = append(job.Stages, stage), total+mean*api.CPUTime(tasks/5), path+stage.Work
		}
		job.Deadline = (path * api.CPUTime(1.5+1.5*rng.Float64())).At(1)
		jobs, at = append(jobs, job), at+time.Duration(rng.ExpFloat64()*float64(total.At(load)))
	}
	return jobs
}
