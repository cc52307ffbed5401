// Package replay plays a site's log on a fleet of hosts, for months of virtual time.
//
// Its parent package steps every host every tick, which would take days. This one moves
// from event to event, and has the controller divide a host only while it is crowded.
// Every decision is Pacer's own: it makes none itself, and does no I/O.
package replay

import (
	"cmp"
	"iter"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/pacer-vm/pacer/admission"
	"github.com/pacer-vm/pacer/admission/broker"
	"github.com/pacer-vm/pacer/admission/predict"
	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/model"
)

// Feature is a part of Pacer that can be switched off.
type Feature string

// The features, each with what stands in for it.
const (
	Feedback    Feature = "feedback"    // a guest is held to the rate that it reserved
	Prediction  Feature = "prediction"  // users' requests are reserved, and the queue is first come, first served
	Reliability Feature = "reliability" // any host that fits is as likely as another
	Broker      Feature = "broker"      // every job goes on to admission
)

// Features lists them all.
var Features = []Feature{Feedback, Prediction, Reliability, Broker}

// Scenario is a fleet and what it is put through.
type Scenario struct {
	Hosts, CPUs int
	Seed        uint64

	Log         []api.Run            // in order of submission
	Predictions []predict.Prediction // of each one's wall time
	// Outages, if there are any, set the span: their first quarter is history, and jobs arrive during the rest.
	Outages []api.Outage
	// Load is the work to offer, as a share of the fleet's CPUs. With 0 the log keeps its own pace.
	Load float64
	// Slack is how many times its request a job is given until its deadline. With 0 jobs are
	// best-effort, and each waits for CPUs of its own.
	Slack float64

	Without []Feature
	// Unwarned hides outages from placement, which then takes the least busy host.
	Unwarned bool
}

func (s *Scenario) has(f Feature) bool { return !slices.Contains(s.Without, f) }

type simulation struct {
	Scenario
	now    time.Time
	fleet  admission.Fleet
	broker broker.Broker
	hosts  []*host
	byID   map[api.HostID]*host
	agenda agenda
	health health
	ledger ledger

	retries []*task               // that have lost a guest, and have no host
	queue   []*task               // best-effort, by turn
	widths  map[int]int           // how many in the queue have each number of CPUs
	used    map[string]*api.Share // by tenant
	stirred bool                  // room or a task has come since the last dispatch
	live    int                   // jobs
	made    int                   // tasks
}

// Run plays a scenario until its last job has ended.
func Run(s Scenario) (Report, error) {
	if err := s.Check(); err != nil {
		return Report{}, err
	}
	stream, err := newStream(&s)
	if err != nil {
		return Report{}, err
	}
	sim := newSimulation(s, stream.from, stream.until)
	sim.health = newHealth(s.Outages, sim.hosts, rand.New(rand.NewPCG(s.Seed, 0)))
	sim.play(stream.next, func() { sim.submit(stream.take()) })
	return sim.ledger.report(), nil
}

func newSimulation(s Scenario, from, until time.Time) *simulation {
	sim := &simulation{
		Scenario: s, now: from, ledger: newLedger(from, until, s.Hosts*s.CPUs),
		byID: map[api.HostID]*host{}, widths: map[int]int{}, used: map[string]*api.Share{},
	}
	if !s.has(Reliability) {
		rng := rand.New(rand.NewPCG(s.Seed, 1))
		sim.fleet = admission.NewFleet(func(hosts int) iter.Seq[int] { return slices.Values(rng.Perm(hosts)) })
	}
	for i := range s.Hosts {
		sim.addHost(i)
	}
	return sim
}

// play takes events in order. Beside the hosts' own, there is one to act on at each time that due gives.
func (sim *simulation) play(due func() time.Time, act func()) {
	for arrives := due(); !arrives.Equal(never) || sim.live > 0; {
		host, changes := sim.agenda[0], sim.health.next(sim.now)
		next := slices.MinFunc([]time.Time{host.wake, changes, arrives}, time.Time.Compare)
		if next.After(sim.now) && sim.stirred {
			sim.dispatch()
			continue
		}
		if next.Equal(never) { // what is left waits for hosts that will not return
			break
		}
		if next.After(sim.now) {
			sim.now = next
		}
		switch next {
		case host.wake:
			sim.settle(host)
		case changes:
			sim.changeHealth()
		default:
			act()
			arrives = due()
		}
	}
}

// job is one row of the log, and task one guest's part of it.
type job struct {
	used      *api.Share // its tenant's
	submitted time.Time
	deadline  time.Time
	tasks     []task
	unstarted int
	left      int
	lost      bool

	graph    *graph // if it has stages, in place of its tasks
	finished time.Time
}

// submit splits a job that is wider than a host evenly, into as few tasks as will do.
func (sim *simulation) submit(row int) {
	run := &sim.Log[row]
	asked := cmp.Or(run.Requested, run.Wall)
	most, typical := asked, asked
	if sim.has(Prediction) && sim.Predictions[row].Runs >= predict.LeastRuns {
		most, typical = min(asked, sim.Predictions[row].Bound), min(asked, sim.Predictions[row].Median)
	}
	n := (run.CPUs + sim.CPUs - 1) / sim.CPUs
	j := &job{submitted: sim.now, tasks: make([]task, n), unstarted: n, left: n}
	used := sim.used[run.Tenant]
	if used == nil {
		used = new(api.Share)
		sim.used[run.Tenant] = used
	}
	j.used = used
	arrival := broker.Job{Tenant: run.Tenant, Work: api.CPUTime(most) * api.CPUTime(run.CPUs), Boot: boot * api.CPUTime(run.CPUs), Used: *used}
	if sim.Slack > 0 {
		arrival.Window = startUp + api.CPUTime(sim.Slack*asked).At(1)
		j.deadline = sim.now.Add(arrival.Window)
	}
	for i := range j.tasks {
		j.tasks[i] = sim.newTask(j, (run.CPUs+i)/n, run.Wall, most, typical)
	}

	supply := broker.Supply{CPU: admission.Sellable * api.Rate(sim.fleet.Len()*sim.CPUs), Queue: api.MaxQueued}
	accepted := (!sim.has(Broker) || sim.broker.Arrive(sim.now, arrival, supply).Retry <= 0) && sim.admit(j)
	if sim.ledger.decided(sim.now, accepted); accepted {
		sim.live++
		used.Work += arrival.Work
	}
}

func (sim *simulation) admit(j *job) bool {
	if j.deadline.IsZero() {
		if len(sim.queue) >= api.MaxQueued {
			return false
		}
		for i := range j.tasks {
			sim.enqueue(&j.tasks[i])
		}
		return true
	}
	trial := sim.fleet.Try(sim.now)
	for i := range j.tasks {
		id, fits := trial.Add(j.tasks[i].Request)
		if j.tasks[i].host = sim.byID[id]; !fits {
			trial.End()
			return false
		}
	}
	changes := trial.End()
	for i := range j.tasks {
		sim.assign(&j.tasks[i], j.tasks[i].host)
	}
	for i := range j.tasks {
		if h := j.tasks[i].host; changes[h.view.ID] != nil {
			h.reserve(changes[h.view.ID])
			sim.settle(h)
			delete(changes, h.view.ID)
		}
	}
	return true
}

// assign puts a task on a host, which must then be settled.
func (sim *simulation) assign(t *task, h *host) {
	sim.advance(h)
	t.host, h.tasks = h, append(h.tasks, t)
}

func (sim *simulation) enqueue(t *task) {
	if t.waiting = new(admission.NewWaiter(t.Request, t.job.submitted)); !sim.has(Prediction) {
		t.waiting.Turn = t.job.submitted
	}
	i, _ := slices.BinarySearchFunc(sim.queue, t.waiting.Turn.Add(1), func(q *task, turn time.Time) int { return q.waiting.Turn.Compare(turn) })
	sim.queue, sim.stirred = slices.Insert(sim.queue, i, t), true
	t.job.used.Queued++
	sim.widths[t.CPUs]++
}

// jammed reports whether no host has CPUs for even the narrowest in a long queue. It only saves
// asking about each of them.
func (sim *simulation) jammed() bool {
	if len(sim.queue) <= len(sim.hosts) {
		return false
	}
	narrowest := sim.CPUs
	for cpus := range sim.widths {
		narrowest = min(narrowest, cpus)
	}
	return !slices.ContainsFunc(sim.hosts, func(h *host) bool {
		free := sim.CPUs
		for _, t := range h.tasks {
			free -= t.CPUs
		}
		return h.down == 0 && free >= narrowest
	})
}

// dispatch finds hosts as the leader does: first reservations for the tasks that lost a guest,
// and then room for the rest.
func (sim *simulation) dispatch() {
	defer func() { sim.stirred = false }()
	if len(sim.retries)+len(sim.queue) == 0 {
		return
	}
	place := func(t *task, id api.HostID, reservations map[api.JobID]model.Reservation) {
		h := sim.byID[id]
		sim.assign(t, h)
		h.reserve(reservations)
		sim.settle(h)
	}
	slices.SortStableFunc(sim.retries, func(a, b *task) int { return cmp.Compare(a.Work, b.Work) })
	sim.retries = slices.DeleteFunc(sim.retries, func(t *task) bool {
		plan, fits := sim.fleet.Fits(sim.now, t.Request)
		if fits {
			place(t, plan.Host, plan.Reservations)
		}
		return fits
	})
	pass, jammed := sim.fleet.Backfill(), sim.jammed()
	backfill := func(t *task) bool {
		if jammed {
			return false
		}
		id, room := pass.Place(sim.now, t.waiting)
		if room {
			if place(t, id, nil); t.Deadline.IsZero() {
				t.job.used.Queued--
				if sim.widths[t.CPUs]--; sim.widths[t.CPUs] == 0 {
					delete(sim.widths, t.CPUs)
				}
				jammed = sim.jammed()
			}
		}
		return room
	}
	sim.retries, sim.queue = slices.DeleteFunc(sim.retries, backfill), slices.DeleteFunc(sim.queue, backfill)
}

// ended counts a task that has finished, or has no retry left.
func (sim *simulation) ended(t *task, lost bool) {
	j := t.job
	if j.graph != nil {
		t.done, j.finished = true, sim.now
		return
	}
	j.used.Work -= t.Work
	if j.left, j.lost = j.left-1, j.lost || lost; j.left == 0 {
		sim.live--
		sim.ledger.ended(j, sim.now)
	}
}
