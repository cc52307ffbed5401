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
// and then the best-effort ones.
func (l *Leader) dispatch(ctx context.Context) error {
	const atOnce = 32 // so that submissions get in between
	view := l.State.View()
	if view.Waiting() == 0 {
		return nil
	}
	type waiter struct {
		id   api.JobID
		need api.CPUTime
		shape
	}
	var retries, bestEffort []waiter
	for job := range view.Peek("") {
		if w := (waiter{job.ID, job.Need, shapeOf(requestOf(job))}); job.Spec.BestEffort() {
			bestEffort = append(bestEffort, w)
		} else {
			retries = append(retries, w)
		}
	}
	// Where not all can be saved, the smallest first saves the most.
	slices.SortStableFunc(retries, func(a, b waiter) int { return cmp.Compare(a.need, b.need) })

	for some := range slices.Chunk(retries, atOnce) {
		if err := l.decide(ctx, func(r *round) (err error) {
			for _, w := range some {
				err = errors.Join(err, r.readmit(w.id))
			}
			return err
		}); err != nil {
			return err
		}
	}
	if l.expecting() { // a host that is yet to be heard may have a reservation to give
		retries = nil
	}
	// The queue may be long, and a job finds no room where an older one of its shape found none.
	full := map[shape]bool{}
	for queue := slices.Concat(retries, bestEffort); len(queue) > 0; {
		some := queue[:min(len(queue), atOnce)]
		if err := l.decide(ctx, func(r *round) (err error) {
			for _, w := range some {
				if job, waits := r.waiter(w.id); waits && job.Lease == nil && !full[w.shape] { // a lease is nothing without its rate
					host, room := l.fleet.Place(r.at, requestOf(&job))
					if full[w.shape] = !room; room {
						err = errors.Join(err, r.propose(state.Command{Plan: r.plan(host, job.ID, nil)}))
					}
				}
			}
			return err
		}); err != nil {
			return err
		}
		queue = slices.DeleteFunc(queue[len(some):], func(w waiter) bool { return full[w.shape] })
	}
	return nil
}

// shape is all that decides whether a guest with no reservation finds room.
type shape struct {
	cpus    int
	memory  api.Bytes
	image   api.Bytes
	network string
}

func shapeOf(r admission.Request) shape { return shape{r.CPUs, r.Memory, r.Image.Size, r.Network} }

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
		return r.propose(state.Command{Plan: r.plan(plan.Host, id, plan.Reservations)})
	}
	return nil
}
