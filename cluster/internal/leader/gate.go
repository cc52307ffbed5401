package leader

import (
	"slices"
	"sync"
	"time"

	"github.com/pacer-vm/pacer/admission/broker"
	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/state"
)

// gate is the broker. It stands before the planner, so a storm's excess costs that nothing.
type gate struct {
	mu       sync.Mutex
	broker   broker.Broker
	capacity api.Rate    // of the hosts in service
	boot     api.CPUTime // what one costs on the average host
	priced   time.Time   // when that was worked out
}

func (g *gate) arrivalOf(job *state.Job, at time.Time) broker.Job {
	arrival := broker.Job{Tenant: job.Tenant, Work: job.Need, Boot: g.boot * api.CPUTime(job.Spec.CPUs)}
	if !job.Spec.BestEffort() {
		arrival.Window = max(time.Second, job.Spec.Deadline.Sub(at))
	}
	return arrival
}

// recall learns each tenant's habit from the jobs that earlier leaders accepted.
func (g *gate) recall(view state.View) {
	var latest []*state.Job
	for job := range view.Latest() {
		if time.Since(job.SubmittedAt) > 3*time.Hour {
			break
		}
		latest = append(latest, job)
	}
	for _, job := range slices.Backward(latest) {
		g.broker.Arrive(job.SubmittedAt, g.arrivalOf(job, job.SubmittedAt), broker.Supply{CPU: g.capacity, Queue: api.MaxQueued})
	}
}

func (l *Leader) meanBoot() (mean api.CPUTime) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, r := range l.reports {
		mean += r.costs.Boot / api.CPUTime(len(l.reports))
	}
	return mean
}

// excess returns the refusal of a job that is part of a storm, and beyond its tenant's share.
func (l *Leader) excess(view state.View, job *state.Job) (refusal api.Decision, is bool) {
	if _, again := view.JobByKey(job.Tenant, job.Key); again || l.NoBroker {
		return refusal, false
	}
	tenant, _ := view.Tenant(job.Tenant)
	l.gate.mu.Lock()
	defer l.gate.mu.Unlock()
	at := now()
	if at.Sub(l.gate.priced).Abs() > time.Second {
		l.gate.boot, l.gate.priced = l.meanBoot(), at
	}
	arrival := l.gate.arrivalOf(job, at)
	arrival.Used = tenant.Used
	verdict := l.gate.broker.Arrive(at, arrival, broker.Supply{CPU: l.gate.capacity, Queue: api.MaxQueued})
	return api.Decision{Reason: verdict.Reason, RetryAt: new(at.Add(verdict.Retry))}, verdict.Retry > 0
}

func (g *gate) forget(tenant string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.broker.Forget(tenant)
}
