package leader

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/pacer-vm/pacer/admission"
	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/state"
	"github.com/pacer-vm/pacer/internal/agentapi"
)

// silence is how long an agent may go unheard before its host takes no new work.
const silence = 10 * time.Second

// report is an agent's latest heartbeat. It is never changed, only replaced.
type report struct {
	agentapi.Report
	at       time.Time
	attempts map[agentapi.AttemptID]agentapi.AttemptStatus
}

func (r report) fresh() bool { return time.Since(r.at) < silence }

func (l *Leader) reportOf(host api.HostID) report {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.reports[host]
}

func attemptOf(job state.Job) agentapi.AttemptID {
	return agentapi.AttemptID{Job: job.ID, Number: job.Attempt}
}

// Report takes a host's heartbeat.
func (l *Leader) Report(ctx context.Context, id api.HostID, r agentapi.Report) error {
	view := l.state.View()
	if host, _ := view.Host(id); !reflect.DeepEqual(host.Machine, r.Machine) {
		if err := l.log.Propose(ctx, state.Command{At: now(), Register: &state.Registration{Host: id, Machine: r.Machine}}); err != nil {
			return err
		}
	}
	latest := report{r, time.Now(), make(map[agentapi.AttemptID]agentapi.AttemptStatus, len(r.Attempts))}
	for _, status := range r.Attempts {
		latest.attempts[status.AttemptID] = status
	}
	l.mu.Lock()
	l.reports[id] = latest
	l.mu.Unlock()

	var errs []error
	for job := range view.JobsOn(id) {
		if status, ok := latest.attempts[attemptOf(job)]; ok && isNews(status.Milestones, job) {
			update := state.Update{AttemptID: status.AttemptID, Milestones: status.Milestones}
			errs = append(errs, l.log.Propose(ctx, state.Command{At: now(), Update: &update}))
		}
	}
	return errors.Join(errs...)
}

func isNews(m agentapi.Milestones, job state.Job) bool {
	return job.State == api.Queued || job.State == api.Starting && !m.StartedAt.IsZero() ||
		m.AtRisk != job.AtRisk || m.Suspended != job.Suspended
}

// Finish records the result of an attempt on a host.
func (l *Leader) Finish(ctx context.Context, host api.HostID, r agentapi.Result) error {
	if job, _ := l.state.View().Job(r.Job); job.Host != host {
		return nil // it has been fenced out
	}
	for _, file := range r.Outputs {
		if !l.blobs.Has(file.Blob) {
			return invalid{fmt.Errorf("output %q has not been stored", file.Name)}
		}
	}
	for stream, blob := range r.Logs {
		if !l.blobs.Has(blob) {
			return invalid{fmt.Errorf("log %q has not been stored", stream)}
		}
	}
	if !r.Curve.Valid() {
		r.Curve = nil
	}
	defer l.replanSoon()
	return l.log.Propose(ctx, state.Command{At: now(), Finish: &r})
}

// Assignments returns what a host should run, once that is no longer revision
// or ctx has ended.
func (l *Leader) Assignments(ctx context.Context, id api.HostID, revision uint64) agentapi.Assignments {
	for {
		view := l.state.View()
		host, _, changed := view.WatchHost(id)
		if host.Revision != revision || ctx.Err() != nil {
			return assignments(view, host)
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

func assignments(view state.View, host state.Host) agentapi.Assignments {
	all := agentapi.Assignments{Revision: host.Revision}
	if host.ID == "" { // not registered, and so not to be given the jobs that have no host
		return all
	}
	for job := range view.JobsOn(host.ID) {
		all.List = append(all.List, agentapi.Assignment{
			AttemptID: attemptOf(job), Spec: job.Spec, Root: job.Root, Lease: job.Lease, Reservation: reservationOf(job),
			Earlier: view.History(job.Signature).Profile(), Begun: job.State != api.Queued,
		})
	}
	return all
}

func reservationOf(job state.Job) api.Reservation {
	if job.Reservation == nil {
		return api.Reservation{}
	}
	return *job.Reservation
}

func requestOf(job state.Job) admission.Request {
	r := admission.NewRequest(job.ID, job.Spec, job.Root)
	if r.Work = job.Need; job.Lease != nil {
		return r.Leased(job.Lease.Start, job.Lease.Rate)
	}
	return r
}

func promiseOf(job state.Job, r report) admission.Promise {
	return admission.Promise{Request: requestOf(job), Reservation: reservationOf(job), Used: r.attempts[attemptOf(job)].GuestCPU}
}

// describe returns a host as admission sees it.
func describe(at time.Time, view state.View, host state.Host, r report) admission.Host {
	h := admission.Host{
		ID: host.ID, CPUs: host.Machine.CPUs, Memory: host.Machine.Memory, Costs: r.Costs,
		Capacity: admission.ForSale(host.Machine.Capacity, r.Delivered),
		Networks: host.Machine.Networks, ImageCache: host.Machine.ImageCache, Images: r.Images,
	}
	for job := range view.JobsOn(host.ID) {
		h.Add(at, promiseOf(job, r))
	}
	return h
}

func (l *Leader) readyHosts(at time.Time, view state.View) []admission.Host {
	var ready []admission.Host
	for host := range view.Hosts() {
		if r := l.reportOf(host.ID); r.fresh() {
			ready = append(ready, describe(at, view, host, r))
		}
	}
	return ready
}

// Hosts returns every host.
func (l *Leader) Hosts() []api.Host {
	at, view, hosts := now(), l.state.View(), []api.Host{}
	for host := range view.Hosts() {
		r := l.reportOf(host.ID)
		h := describe(at, view, host, r)
		shown := api.Host{
			ID: host.ID, State: api.HostUnknown, Machine: host.Machine, Costs: r.Costs, Delivered: r.Delivered,
			Reserved: h.Reserved(at), ReservedMemory: h.ReservedMemory(at), Jobs: len(h.Promises) + len(h.Visitors),
		}
		if r.fresh() {
			shown.State = api.HostReady
		}
		hosts = append(hosts, shown)
	}
	return hosts
}
