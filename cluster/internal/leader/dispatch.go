package leader

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/pacer-vm/pacer/admission"
	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/state"
)

// dispatch finds hosts for the jobs that have none: first those that lost a guest,
// and then the best-effort ones. Steering comes first, since it may give a task a new deadline.
func (l *Leader) dispatch(ctx context.Context) error {
	const atOnce = 32 // so that submissions get in between
	if err := l.steer(ctx); err != nil && ctx.Err() == nil {
		l.Logger.Warn("steering jobs of many tasks", "error", err)
	}
	view := l.State.View()
	if view.Waiting() == 0 {
		return nil
	}
	var retries, bestEffort []*admission.Waiter
	for job := range view.JobsOn("") {
		if w := new(admission.NewWaiter(requestOf(job), job.SubmittedAt)); job.Spec.BestEffort() {
			bestEffort = append(bestEffort, w)
		} else {
			retries = append(retries, w)
		}
	}
	// Where not all can be saved, the smallest first saves the most.
	slices.SortStableFunc(retries, func(a, b *admission.Waiter) int { return cmp.Compare(a.Work, b.Work) })
	slices.SortStableFunc(bestEffort, func(a, b *admission.Waiter) int { return a.Turn.Compare(b.Turn) })

	for some := range slices.Chunk(retries, atOnce) {
		if err := l.decide(ctx, func(r *round) (err error) {
			for _, w := range some {
				err = errors.Join(err, r.readmit(w.Job))
			}
			return err
		}); err != nil {
			return err
		}
	}
	if l.expecting() { // a host that is yet to be heard may have a reservation to give
		retries = nil
	}
	pass := l.fleet.Backfill()
	for queue := slices.Concat(retries, bestEffort); len(queue) > 0; {
		some := queue[:min(len(queue), atOnce)]
		if err := l.decide(ctx, func(r *round) (err error) {
			for _, w := range some {
				if job, waits := r.waiter(w.Job); waits && r.mayRunUnreserved(&job) {
					if host, room := pass.Place(r.at, w); room {
						err = errors.Join(err, r.propose(state.Command{Plan: r.assign(&job, host, nil)}))
					}
				}
			}
			return err
		}); err != nil {
			return err
		}
		at := now()
		queue = slices.DeleteFunc(queue[len(some):], func(w *admission.Waiter) bool { return pass.Hopeless(at, &w.Request) })
	}
	return nil
}

// mayRunUnreserved is false for a lease, which is nothing without its rate, and for a
// best-effort task until its tenant's quota has room for it.
func (r *round) mayRunUnreserved(job *state.Job) bool {
	if job.Spec.BestEffort() {
		return job.Spec.Memory <= roomUnderQuota(r.View, job.Tenant).Memory
	}
	return job.Lease == nil
}

// waiter returns a job if it is still waiting for a host.
func (r *round) waiter(id api.JobID) (state.Job, bool) {
	job, found := r.Job(id)
	return job, found && job.Host == "" && !job.State.Final()
}

// readmit gives a job that has lost its guest a new reservation, if one fits.
func (r *round) readmit(id api.JobID) error {
	job, waits := r.waiter(id)
	switch late := r.at.After(job.Spec.Deadline); {
	case !waits:
		return nil
	case late && job.Spec.OnLate == api.OnLateKill:
		return r.propose(state.Command{Stop: &state.Stop{Job: id, State: api.Failed, Reason: "it was still waiting for a host at its deadline"}})
	case late && job.Lease != nil:
		return r.propose(state.Command{Stop: &state.Stop{Job: id, State: api.Lost, Reason: "it lost its guest, and no host had room for another"}})
	}
	if plan, fits := r.leader.fleet.Fits(r.at, requestOf(&job)); fits {
		return r.propose(state.Command{Plan: r.assign(&job, plan.Host, plan.Reservations)})
	}
	return nil
}
