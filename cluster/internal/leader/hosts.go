package leader

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pacer-vm/pacer/admission"
	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/state"
)

func reservationOf(job *state.Job) api.Reservation {
	if job.Reservation == nil {
		return api.Reservation{}
	}
	return *job.Reservation
}

func requestOf(job *state.Job) admission.Request {
	r := admission.NewRequest(job.ID, job.Spec, job.Root)
	if r.Work, r.LastTry = job.Need, !job.MayRetry(); job.Prediction != nil {
		r.Typical = job.Prediction.Typical
	}
	if job.Task != nil {
		r.NotBefore, r.Staged = job.NotBefore, job.Staged
	}
	if job.Lease != nil {
		return r.Leased(job.Lease.Start, job.Lease.Rate)
	}
	return r
}

func promiseOf(job *state.Job, r report) admission.Promise {
	p := admission.Promise{Request: requestOf(job), Reservation: reservationOf(job)}
	if status := r.of(job); status != nil {
		p.Used = status.GuestCPU
	}
	return p
}

// describe returns a host as admission sees it.
func (l *Leader) describe(at time.Time, view state.View, host state.Host, r report) admission.Host {
	h := admission.Host{
		ID: host.ID, CPUs: host.Machine.CPUs, Memory: host.Machine.Memory, Costs: r.costs,
		Capacity: admission.ForSale(host.Machine.Capacity, r.delivered),
		Networks: host.Machine.Networks, ImageCache: host.Machine.ImageCache, Images: r.images, Reliability: l.actuary.of(host.ID),
	}
	jobs := slices.Collect(view.Peek(host.ID))
	h.Promises = make([]admission.Promise, 0, len(jobs))
	for _, job := range jobs {
		h.Add(at, promiseOf(job, r))
	}
	return h
}

func (l *Leader) showHost(view state.View, host state.Host) api.Host {
	at, r := now(), l.reportOf(host.ID)
	h := l.describe(at, view, host, r)
	shown := api.Host{
		ID: host.ID, State: l.stateOf(host, r), Machine: host.Machine, Costs: r.costs, Delivered: r.delivered, HeardAt: r.at.UTC(),
		Reserved: h.Reserved(at), ReservedMemory: h.ReservedMemory(at), Jobs: len(h.Promises) + len(h.Visitors), Unreserved: len(h.Visitors),
		Reliability: api.Reliability{Failures: h.Reliability.Failures, Day: h.Reliability.Survival(at, at.Add(24*time.Hour)), Offender: h.Reliability.Offender},
	}
	if shown.State != api.HostDraining {
		return shown
	}
	if shown.Jobs == 0 {
		shown.State = api.HostDrained
	}
	for job := range view.Peek(host.ID) {
		leaving := job.Recall != 0 && job.State == api.Queued
		if end := reservationOf(job).End; !leaving && end.After(shown.EmptyAt) && end.After(at) {
			shown.EmptyAt = end
		}
	}
	return shown
}

// Hosts returns every host that has reported and has not been removed.
func (l *Leader) Hosts() []api.Host {
	view, hosts := l.State.View(), []api.Host{}
	for host := range view.Hosts() {
		if host.Machine.CPUs > 0 && !host.Removed {
			hosts = append(hosts, l.showHost(view, host))
		}
	}
	return hosts
}

// findHost takes an ID or a name.
func findHost(view state.View, name api.HostID) (state.Host, error) {
	var named []string
	found, ok := view.Host(name)
	if ok && !found.Removed {
		return found, nil
	}
	for host := range view.Hosts() {
		if strings.EqualFold(host.Machine.Name, string(name)) && !host.Removed {
			found, named = host, append(named, string(host.ID))
		}
	}
	switch len(named) {
	case 0:
		return found, NotFound("host", name)
	case 1:
		return found, nil
	}
	return found, Invalid("%d hosts are named %q; give one of the IDs %.200s", len(named), name, strings.Join(named, ", "))
}

// Host returns a host, with those of its jobs that the caller may see.
func (l *Leader) Host(ctx context.Context, name api.HostID) (api.Host, error) {
	view := l.State.View()
	host, err := findHost(view, name)
	if err != nil {
		return api.Host{}, err
	}
	shown := l.showHost(view, host)
	for job := range view.JobsOn(host.ID) {
		if Caller(ctx).Sees(job.Tenant) {
			shown.Assigned = append(shown.Assigned, job.ID)
		}
	}
	return shown, nil
}

// Enrol makes a new host, which is yet to say what it offers. A caller that has a
// host's token stays that host, and loses the token.
func (l *Leader) Enrol(ctx context.Context) (id api.HostID, err error) {
	caller := Caller(ctx)
	err = l.decide(ctx, func(r *round) error {
		if id = api.HostID(newID(8)); caller.Role == state.HostRole {
			id, caller.RevokedAt = api.HostID(caller.Subject), r.at
			if err := r.propose(state.Command{AddToken: &caller}); err != nil {
				return err
			}
		}
		host, known := r.Host(id)
		return r.propose(state.Command{Register: &state.Registration{Host: id, Machine: host.Machine, Joins: !known}, Audit: Audit(ctx, "host.join", id)})
	})
	return id, err
}

// changeHost changes where a host stands, and returns it.
func (l *Leader) changeHost(ctx context.Context, action string, name api.HostID, change func(*round, *state.Standing) error) (shown api.Host, err error) {
	defer l.dispatchNow.Raise()
	err = l.decide(ctx, func(r *round) error {
		host, err := findHost(r.View, name)
		if err != nil {
			return err
		}
		standing := host.Standing()
		if err := change(r, &standing); err != nil {
			return err
		}
		err = errors.Join(r.propose(state.Command{SetHost: &standing, Audit: Audit(ctx, action, host.ID)}), r.recallFrom(host.ID))
		host, _ = r.Host(host.ID)
		shown = l.showHost(r.View, host)
		return err
	})
	return shown, err
}

// Drain starts or stops draining a host.
func (l *Leader) Drain(ctx context.Context, name api.HostID, draining bool) (api.Host, error) {
	action := "host.resume"
	if draining {
		action = "host.drain"
	}
	return l.changeHost(ctx, action, name, func(_ *round, s *state.Standing) error {
		s.Draining = draining
		return nil
	})
}

// RemoveHost takes a host out of the cluster for good.
func (l *Leader) RemoveHost(ctx context.Context, name api.HostID, force bool) (api.Host, error) {
	return l.changeHost(ctx, "host.remove", name, func(r *round, s *state.Standing) error {
		if jobs := len(slices.Collect(r.JobsOn(s.Host))); jobs > 0 && !force {
			return invalid{fmt.Errorf("host %s has %d unfinished jobs: drain it first, or lose them with --force", s.Host, jobs)}
		}
		s.Removed = true
		return nil
	})
}

// recallFrom asks a draining host for the jobs that have not started and could go
// elsewhere. If it is not draining, it may keep any that it was asked for.
func (r *round) recallFrom(id api.HostID) (err error) {
	host, _ := r.Host(id)
	for job := range r.Peek(id) {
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
