package leader

import (
	"errors"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/state"
)

// recallFrom asks a draining host for the jobs that have not started and could go
// elsewhere. If it is not draining, it may keep any that it was asked for.
func (r *round) recallFrom(id api.HostID) (err error) {
	host, _ := r.Host(id)
	for job := range r.JobsOn(id) {
		step := state.Ask
		switch {
		case !host.Draining && job.Recall != 0:
			step = state.Keep
		case !host.Draining || job.Recall != 0 || job.State != api.Queued || job.Held: // steering moves one that is held
			continue
		case job.Reservation != nil:
			if _, fits := r.leader.fleet.Fits(r.at, requestOf(job)); !fits {
				continue
			}
		}
		err = errors.Join(err, r.propose(state.Command{Recall: &state.Recall{Job: job.ID, Step: step}}))
	}
	return err
}

// move takes a job that its host has yielded to another, in one step with its new
// reservation. If that room has gone meanwhile, it stays.
func (r *round) move(job state.Job) error {
	cmd := state.Command{Recall: &state.Recall{Job: job.ID, Step: state.Release}}
	if job.Reservation == nil {
		r.leader.dispatchNow.Raise()
	} else if plan, fits := r.leader.fleet.Fits(r.at, requestOf(&job)); fits {
		cmd.Plan = r.assign(&job, plan.Host, plan.Reservations)
	} else {
		cmd.Recall.Step = state.Keep
	}
	return r.propose(cmd)
}
