package replay

import (
	"container/heap"
	"slices"
	"strconv"
	"time"

	"github.com/pacer-vm/pacer/admission"
	"github.com/pacer-vm/pacer/admission/reliability"
	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/controller"
	"github.com/pacer-vm/pacer/internal/model"
)

const (
	boot api.CPUTime = 2.5 // as measured on emulated guests
	// startUp is added to every deadline, so that the shortest jobs have time to boot.
	startUp = 10 * time.Second
	// perCPU is the memory that a best-effort guest has for each CPU, and so has its host.
	// Memory is not overcommitted, which keeps such guests from sharing a CPU.
	perCPU = api.GiB
	// lookAgain is how many times a crowded host is divided afresh, in the time left to its next deadline.
	lookAgain, soonestLook = 4, 5 * time.Second
)

type task struct {
	admission.Promise
	job     *job
	host    *host
	cost    api.CPUTime // boot included
	rate    api.Rate
	waiting *admission.Waiter
	attempt int
	started bool

	// These are of a job with stages.
	usual      api.CPUTime // its cost if it does not straggle
	held, done bool
	silenced   time.Time // when its host failed
}

// newTask takes the seconds that each of its CPUs will run for, may, and is expected to.
func (sim *simulation) newTask(j *job, cpus int, wall, most, typical float64) task {
	sim.made++
	width := api.CPUTime(cpus)
	r := admission.Request{
		Job: api.JobID(strconv.Itoa(sim.made)), Deadline: j.deadline, Finish: api.FinishBy, CPUs: cpus, Siblings: len(j.tasks) - 1,
		Work: api.CPUTime(most) * width, Typical: api.CPUTime(typical) * width,
	}
	if sim.Slack == 0 {
		r.Memory = api.Bytes(cpus)*perCPU - admission.Footprint(0)
	}
	return task{Promise: admission.Promise{Request: r}, job: j, cost: (api.CPUTime(wall) + boot) * width}
}

type host struct {
	view     admission.Host // the fleet's copy has the spare slices
	spare    admission.Host
	tasks    []*task
	at, wake time.Time
	place    int // in the agenda

	record reliability.Record
	down   int // outages that it is in
}

func (sim *simulation) addHost(i int) {
	h := &host{at: sim.now, wake: never, place: i, view: admission.Host{
		ID: api.HostID(strconv.Itoa(i)), CPUs: sim.CPUs, Capacity: admission.Sellable * api.Rate(sim.CPUs),
		Memory: api.MaxMemory, Costs: api.Costs{Boot: boot, Staging: api.TiB},
	}}
	if sim.Slack == 0 {
		h.view.Memory = api.Bytes(sim.CPUs) * perCPU
	}
	sim.hosts, sim.agenda, sim.byID[h.view.ID] = append(sim.hosts, h), append(sim.agenda, h), h
	sim.fleet.Set(sim.now, h.view)
}

func (h *host) reserve(changes map[api.JobID]model.Reservation) {
	for _, t := range h.tasks {
		if r, changed := changes[t.Job]; changed {
			t.Reservation = r
		}
	}
}

// advance runs a host's guests up to now, at the rates that they had.
func (sim *simulation) advance(h *host) {
	var rate api.Rate
	elapsed := sim.now.Sub(h.at)
	for _, t := range h.tasks {
		t.Used, rate = t.Used+t.rate.For(elapsed), rate+t.rate
	}
	sim.ledger.ran(h.at, sim.now, rate)
	h.at = sim.now
}

// settle brings a host up to now, divides its CPUs afresh, and notes when that must next be done.
func (sim *simulation) settle(h *host) {
	sim.advance(h)
	h.tasks = slices.DeleteFunc(h.tasks, func(t *task) bool {
		if !t.started && t.job.graph == nil {
			if t.started, t.job.unstarted = true, t.job.unstarted-1; t.job.unstarted == 0 {
				sim.ledger.started(t.job, sim.now)
			}
		}
		done := t.cost-t.Used < 1e-3
		if done {
			sim.ended(t, false)
			sim.stirred = true
		}
		return done
	})
	h.wake = sim.now.Add(sim.divide(h))
	if len(h.tasks) == 0 {
		h.wake = never
	}
	heap.Fix(&sim.agenda, h.place)
	sim.publish(h)
}

// publish shows a host to admission.
func (sim *simulation) publish(h *host) {
	if h.down > 0 {
		sim.fleet.Remove(h.view.ID)
		return
	}
	h.view.Promises, h.spare.Promises = h.spare.Promises[:0], h.view.Promises
	h.view.Visitors, h.spare.Visitors = h.spare.Visitors[:0], h.view.Visitors
	for _, t := range h.tasks {
		h.view.Add(sim.now, t.Promise)
	}
	sim.fleet.Set(sim.now, h.view)
}

// divide gives each guest its rate, and returns for how long those hold.
func (sim *simulation) divide(h *host) time.Duration {
	wanted, lasts := 0, maxSpan
	for _, t := range h.tasks {
		if !t.held {
			t.rate, wanted = api.Rate(t.CPUs), wanted+t.CPUs
		}
	}
	switch {
	case sim.Slack > 0 && !sim.has(Feedback):
		lasts = h.fixQuotas(sim.now)
	case wanted > sim.CPUs:
		lasts = h.steer(sim.now)
	}
	for _, t := range h.tasks {
		lasts = min(lasts, (t.cost-t.Used).At(t.rate)+1)
	}
	return lasts
}

func (h *host) steer(now time.Time) time.Duration {
	running := slices.DeleteFunc(slices.Clone(h.tasks), func(t *task) bool { return t.held })
	guests, lasts := make([]controller.Guest, len(running)), maxSpan
	for i, t := range running {
		guests[i] = controller.Guest{
			Job:     controller.Job{Deadline: t.Deadline, Finish: t.Finish, Work: t.Work, CPUs: t.CPUs, Reservation: t.Reservation},
			Reading: controller.Reading{CPU: t.Used, Phase: controller.Running, Progress: float64(t.Used / t.cost)},
		}
		if left := t.Deadline.Sub(now); left > 0 {
			lasts = min(lasts, max(soonestLook, left/lookAgain), untilStep(now, t.Reservation))
		}
	}
	for i, rate := range controller.Settled(now, h.view.CPUs, guests) {
		running[i].rate = rate
	}
	return lasts
}

// fixQuotas holds each guest to its reservation. Those that have none left share what is not reserved.
func (h *host) fixQuotas(now time.Time) time.Duration {
	free, unreserved, lasts := api.Rate(h.view.CPUs), 0, maxSpan
	for _, t := range h.tasks {
		if t.Reservation.After(now) == 0 {
			unreserved += t.CPUs
		}
		free, lasts = free-t.Reservation.RateAt(now), min(lasts, untilStep(now, t.Reservation))
	}
	for _, t := range h.tasks {
		if t.rate = t.Reservation.RateAt(now); t.Reservation.After(now) == 0 {
			t.rate = api.Rate(t.CPUs) * min(1, free/api.Rate(unreserved))
		}
	}
	return lasts
}

// untilStep is the time until a reservation's rate next changes.
func untilStep(now time.Time, r model.Reservation) time.Duration {
	for _, step := range r.Steps {
		for _, edge := range []time.Time{step.From, step.Until} {
			if edge.After(now) {
				return edge.Sub(now)
			}
		}
	}
	return maxSpan
}

// agenda is a heap of hosts, by when each must next be settled.
type agenda []*host

func (a agenda) Len() int           { return len(a) }
func (a agenda) Less(i, j int) bool { return a[i].wake.Before(a[j].wake) }
func (a agenda) Swap(i, j int)      { a[i], a[j], a[i].place, a[j].place = a[j], a[i], j, i }
func (*agenda) Push(any)            { panic("every host is always on the agenda") }
func (*agenda) Pop() any            { panic("every host is always on the agenda") }
