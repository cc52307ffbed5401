package leader

import (
	"context"

	"github.com/pacer-vm/pacer/admission"
	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/state"
)

// A lease is stored, placed and run as a job that has terms and no command.

func newLease(view state.View, tenant string, spec api.LeaseSpec) (draft, error) {
	spec = spec.WithDefaults()
	if err := spec.Validate(); err != nil {
		return draft{}, invalid{err}
	}
	job, err := newGuest(view, tenant, spec.Guest())
	if err == nil && len(spec.SSHKeys) > 0 && (job.Root == nil || !job.Root.Format.Bootable()) {
		err = Invalid("an SSH key needs a VM image, whose cloud-init installs it; other guests have `pacer lease console`")
	}
	if spec.Start = spec.Start.UTC(); spec.Start.Before(now()) {
		spec.Start = now()
	}
	job.Lease, job.Need = &spec.Terms, spec.Rate.For(spec.End.Sub(spec.Start))
	return draft{Job: job}, err
}

func (l *Leader) showLease(stored state.Job) api.Lease {
	job := l.show(stored)
	return api.Lease{
		ID: job.ID, Tenant: job.Tenant, State: job.State, Reason: job.Reason, Host: job.Host,
		Address: job.Address, CPUTime: job.CPUTime, EndedAt: job.FinishedAt,
		LeaseSpec: api.LeaseSpec{
			Name: job.Name, Terms: *stored.Lease, End: job.Spec.Deadline,
			Memory: job.Spec.Memory, Image: job.Spec.Image, Scratch: job.Spec.Scratch, Network: job.Spec.Network,
		},
	}
}

func findLease(view state.View, id api.JobID) (state.Job, error) {
	if job, found := view.Job(id); found && job.Lease != nil {
		return job, nil
	}
	return state.Job{}, NotFound("lease", id)
}

// CreateLease decides on a lease and, if it is accepted, stores it.
func (l *Leader) CreateLease(ctx context.Context, key string, spec api.LeaseSpec) (api.LeaseAnswer, error) {
	decision, id, err := l.promise(ctx, "lease.create", key, hashOf(spec), func(view state.View, tenant string) (draft, error) { return newLease(view, tenant, spec) })
	if err != nil || !decision.Accepted {
		return api.LeaseAnswer{Decision: decision}, err
	}
	lease, err := l.Lease(id)
	return api.LeaseAnswer{Decision: decision, Lease: &lease}, err
}

// Lease returns a lease as it is now.
func (l *Leader) Lease(id api.JobID) (api.Lease, error) {
	job, err := findLease(l.State.View(), id)
	if err != nil {
		return api.Lease{}, err
	}
	return l.showLease(job), nil
}

// Leases returns the caller's leases, oldest first.
func (l *Leader) Leases(ctx context.Context) []api.Lease {
	leases := []api.Lease{}
	for job := range l.State.View().Leases() {
		if Caller(ctx).Sees(job.Tenant) {
			leases = append(leases, l.showLease(job))
		}
	}
	return leases
}

// EndLease moves a lease's end to now, so that it shuts down as it would have
// then. One that has no guest is cancelled.
func (l *Leader) EndLease(ctx context.Context, id api.JobID) (api.Lease, error) {
	defer l.dispatchNow.Raise()
	if err := l.decide(ctx, func(r *round) error {
		job, err := findLease(r.View, id)
		cmd := state.Command{Audit: Audit(ctx, "lease.end", id)}
		switch {
		case err != nil || job.State.Final() || job.Spec.Deadline.Before(r.at):
			return err
		case job.State == api.Queued:
			cmd.Stop = &state.Stop{Job: id, State: api.Cancelled}
		default:
			cmd.Extend = &state.Extension{Job: id, Deadline: r.at}
			cmd.Plan = r.plan(job.Host, map[api.JobID]api.Reservation{id: admission.Shorten(r.at, reservationOf(&job), job.Lease.Rate)})
		}
		return r.propose(cmd)
	}); err != nil {
		return api.Lease{}, err
	}
	return l.Lease(id)
}
