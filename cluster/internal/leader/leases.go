package leader

import (
	"context"
	"errors"
	"fmt"

	"github.com/pacer-vm/pacer/admission"
	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/state"
)

// A lease is stored, placed and run as a job that has terms and no command.

func newLease(view state.View, tenant string, spec api.LeaseSpec) (state.Job, error) {
	spec = spec.WithDefaults()
	if err := spec.Validate(); err != nil {
		return state.Job{}, invalid{err}
	}
	job, err := newRecord(view, tenant, spec.Guest())
	if err == nil && len(spec.SSHKeys) > 0 && (job.Root == nil || !job.Root.Format.Bootable()) {
		err = invalid{errors.New("an SSH key needs a VM image, whose cloud-init installs it; other guests have `pacer lease console`")}
	}
	if spec.Start = spec.Start.UTC(); spec.Start.Before(now()) {
		spec.Start = now()
	}
	job.Lease = &spec.Terms
	return job, err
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
	return state.Job{}, fmt.Errorf("%w: %.40q", ErrNoLease, id)
}

// CreateLease decides on a lease and, if it is accepted, stores it.
func (l *Leader) CreateLease(ctx context.Context, tenant, key string, spec api.LeaseSpec) (api.LeaseAnswer, error) {
	decision, id, err := l.promise(ctx, tenant, key, func(view state.View) (state.Job, error) { return newLease(view, tenant, spec) })
	if err != nil || !decision.Accepted {
		return api.LeaseAnswer{Decision: decision}, err
	}
	lease, err := l.Lease(id)
	return api.LeaseAnswer{Decision: decision, Lease: &lease}, err
}

// Lease returns a lease as it is now.
func (l *Leader) Lease(id api.JobID) (api.Lease, error) {
	job, err := findLease(l.state.View(), id)
	if err != nil {
		return api.Lease{}, err
	}
	return l.showLease(job), nil
}

// Leases returns every lease, oldest first.
func (l *Leader) Leases() []api.Lease {
	leases := []api.Lease{}
	for job := range l.state.View().Leases() {
		leases = append(leases, l.showLease(job))
	}
	return leases
}

// EndLease moves a lease's end to now, so that it shuts down as it would have
// then. One that has no guest is cancelled.
func (l *Leader) EndLease(ctx context.Context, id api.JobID) (api.Lease, error) {
	l.planning.Lock()
	defer l.planning.Unlock()
	at, view := now(), l.state.View()
	job, err := findLease(view, id)
	switch {
	case err != nil || job.State.Final() || job.Spec.Deadline.Before(at):
	case job.State == api.Queued:
		_, err = l.Cancel(ctx, id)
	default:
		shortened := map[api.JobID]api.Reservation{id: admission.Shorten(at, reservationOf(job), job.Lease.Rate)}
		err = l.log.Propose(ctx, state.Command{At: at, Extend: &state.Extension{Job: id, Deadline: at}, Plan: planOn(view, job.Host, "", shortened)})
	}
	if err != nil {
		return api.Lease{}, err
	}
	return l.Lease(id)
}
