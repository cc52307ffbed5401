package leader

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/pacer-vm/pacer/admission"
	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/state"
	"github.com/pacer-vm/pacer/internal/times"
)

func (l *Leader) showHost(view state.View, host state.Host) api.Host {
	at, r, estimate := now(), l.reportOf(host.ID), l.actuary.of(host.ID)
	shown := api.Host{
		ID: host.ID, State: l.stateOf(host, r), Machine: host.Machine, Costs: r.costs, Delivered: r.delivered, HeardAt: r.at.UTC(),
		Reliability: api.Reliability{Failures: estimate.Failures, Day: estimate.Survival(at, at.Add(24*time.Hour)), Offender: estimate.Offender},
	}
	if shown.State == api.HostFaulty {
		shown.Reason = r.fault
	}
	for job := range view.JobsOn(host.ID) {
		reservation, leaving := reservationOf(job), job.Recall != 0 && job.State == api.Queued
		shown.Jobs++
		if reservation.Holds(at) {
			shown.Reserved += reservation.RateAt(at)
			shown.ReservedMemory += admission.Footprint(job.Spec.Memory)
		}
		if !reservation.End.After(at) {
			shown.Unreserved++
		} else if shown.State == api.HostDraining && !leaving {
			shown.EmptyAt = times.Later(shown.EmptyAt, reservation.End)
		}
	}
	if shown.State == api.HostDraining && shown.Jobs == 0 {
		shown.State = api.HostDrained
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
			return Invalid("host %s has %s: drain it first, or lose its work with --force", s.Host, english.Plural(jobs, "unfinished job", ""))
		}
		s.Removed = true
		return nil
	})
}
