package leader

import (
	"context"
	"time"

	"github.com/pacer-vm/pacer/admission"
	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/state"
)

// Extend decides on a new deadline for a job and, if it is accepted, stores it.
func (l *Leader) Extend(ctx context.Context, id api.JobID, deadline time.Time) (api.Answer, error) {
	deadline = deadline.UTC()
	decision, err := l.ask(ctx, func(r *round) (api.Decision, error) {
		job, found := r.Job(id)
		switch {
		case !found:
			return api.Decision{}, NotFound("job", id)
		case job.State.Final():
			return api.Decision{}, Invalid("job %s has ended: it is %s", id, job.State)
		case job.Lease != nil:
			return api.Decision{}, Invalid("%s is a lease, whose end cannot be moved", id)
		case job.Task != nil:
			return api.Decision{}, partOf(job)
		case job.Spec.BestEffort():
			return api.Decision{}, Invalid("a best-effort job has no deadline to move")
		case deadline.IsZero():
			return api.Decision{}, Invalid("a deadline can be moved, but not taken away")
		}
		var decision api.Decision
		var cmd state.Command
		if job.Parallel() {
			decision, cmd = r.extendGraph(job, deadline)
		} else {
			plan := r.extend(job, deadline)
			decision, cmd.Plan = plan.Decision, r.assign(&job, plan.Host, plan.Reservations)
		}
		if !decision.Accepted {
			return decision, nil
		}
		if cmd.Audit = Audit(ctx, "job.extend", id); cmd.Stop == nil {
			cmd.Extend = &state.Extension{Job: id, Deadline: deadline}
		}
		return decision, r.carryOut(cmd)
	})
	return l.answer(decision, id, err)
}

func (r *round) extend(job state.Job, deadline time.Time) admission.Plan {
	host, placed := r.Host(job.Host)
	heard := r.leader.reportOf(host.ID)
	switch s := r.leader.stateOf(host, heard); {
	case !placed:
		job.Spec.Deadline = deadline
		return r.leader.fleet.Admit(r.at, requestOf(&job))
	case s == api.HostUnknown || s == api.HostLost:
		return admission.Plan{Decision: api.Decision{Reason: "its host is not answering"}}
	}
	return admission.Extend(r.at, r.leader.describe(r.at, r.View, host, heard), promiseOf(&job, heard), deadline)
}

// extendGraph splits the time afresh up to a new deadline, if every task can be reserved for.
func (r *round) extendGraph(job state.Job, deadline time.Time) (api.Decision, state.Command) {
	job.Spec.Deadline = deadline
	g := r.graphOf(&job, r.Tasks(job.ID))
	decision, changes := g.Admit(r.at, &r.leader.fleet)
	return decision, r.steering(g, changes)
}
