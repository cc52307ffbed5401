package leader

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/pacer-vm/pacer/admission"
	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/state"
	"github.com/pacer-vm/pacer/internal/agentapi"
)

func attemptOf(job *state.Job) agentapi.AttemptID {
	return agentapi.AttemptID{Job: job.ID, Number: job.Attempt}
}

// Report takes a host's heartbeat, and returns when the next is due.
func (l *Leader) Report(ctx context.Context, id api.HostID, heard agentapi.Report) (time.Duration, error) {
	if m := heard.Machine; m.CPUs < 1 || m.Capacity < 0 || m.Capacity > api.Rate(m.CPUs) || len(m.Name) > api.MaxNameBytes {
		return 0, Invalid("a machine cannot offer %s of %d CPUs, or have a name of %d bytes", m.Capacity, m.CPUs, len(m.Name))
	}
	latest := report{time.Now(), heard.Costs, heard.Delivered, heard.Images, heard.Fault, make(map[agentapi.AttemptID]*agentapi.AttemptStatus, len(heard.Attempts))}
	for _, status := range heard.Attempts {
		latest.attempts[status.AttemptID] = &status
	}
	for job := range l.State.View().JobsOn(id) {
		if status := latest.of(job); status != nil && !status.StartedAt.IsZero() {
			l.traces.add(job.ID, Sample{latest.at, status.Usage}, status.AtRisk)
		}
	}
	l.mu.Lock()
	before := l.reports[id]
	l.reports[id] = latest
	l.mu.Unlock()
	if time.Since(before.at) > l.silence() || before.fault != "" && latest.fault == "" {
		defer l.dispatchNow.Raise()
		defer l.actuary.refitNow.Raise()
	}

	return l.interval(), l.decide(ctx, func(r *round) error {
		var commands []state.Command
		host, _ := r.Host(id)
		if !reflect.DeepEqual(host.Machine, heard.Machine) {
			commands = append(commands, state.Command{Register: &state.Registration{Host: id, Machine: heard.Machine}})
		}
		if !host.LostAt.IsZero() && !host.Removed {
			commands = append(commands, r.welcome(host))
		}
		var yielded []state.Job
		for job := range r.JobsOn(id) {
			if status := latest.of(job); status != nil && isNews(status.Milestones, job) {
				commands = append(commands, state.Command{Update: &state.Update{AttemptID: status.AttemptID, Milestones: status.Milestones}})
			} else if job.Recall != 0 && heard.Yielded[job.ID] == job.Recall {
				yielded = append(yielded, *job)
			}
		}
		var err error
		for _, cmd := range commands {
			err = errors.Join(err, r.propose(cmd))
		}
		for _, job := range yielded {
			err = errors.Join(err, r.move(job))
		}
		return errors.Join(err, r.advance(id))
	})
}

func isNews(m agentapi.Milestones, job *state.Job) bool {
	return job.State == api.Queued || job.State == api.Starting && !m.StartedAt.IsZero() ||
		m.AtRisk != job.AtRisk || m.Suspended != job.Suspended
}

// advance starts the waiting jobs on a host whose memory has come free.
func (r *round) advance(id api.HostID) error {
	h, ready := r.refresh(id)
	if !ready || !slices.ContainsFunc(h.Promises, func(p admission.Promise) bool { return p.Reservation.Start.After(r.at) }) {
		return nil
	}
	if sooner := admission.Advance(r.at, h); len(sooner) > 0 {
		return r.propose(state.Command{Plan: r.plan(id, sooner)})
	}
	return nil
}

// Finish records the result of an attempt on a host. One that has been fenced out
// is dropped.
func (l *Leader) Finish(ctx context.Context, host api.HostID, result agentapi.Result) error {
	job, _ := l.State.View().Job(result.Job)
	if job.Host != host || job.Attempt != result.Number || job.State.Final() {
		return nil
	}
	files := slices.Clone(result.Outputs)
	for _, stream := range slices.Sorted(maps.Keys(result.Logs)) {
		files = append(files, api.File{Name: string(stream), Blob: result.Logs[stream]})
	}
	defer l.pins.pin(job.Tenant, files)()
	if err := l.requireBlobs(ctx, job.Tenant, "output %q has not been stored", files); err != nil {
		return err
	}
	if !result.Curve.Valid() {
		result.Curve = nil
	}
	defer l.dispatchNow.Raise()
	if err := l.enqueue(ctx, l.urgent, func(r *round) error {
		if job, _ := r.Job(result.Job); job.Host != host {
			return nil
		}
		runs := r.runsOf(result)
		if err := r.propose(state.Command{Finish: &result, Runs: runs}); err != nil {
			return err
		}
		l.learner.observe(r, runs)
		return r.advance(host)
	}); err != nil {
		return err
	}
	if job, _ := l.State.View().Job(result.Job); job.Logs[result.Number] == nil {
		return nil
	}
	return l.Live.Remove(result.AttemptID)
}

// Assignments returns what a host should run, once that is no longer revision
// or ctx has ended.
func (l *Leader) Assignments(ctx context.Context, id api.HostID, revision uint64) agentapi.Assignments {
	for {
		view := l.State.View()
		host, _, changed := view.WatchHost(id)
		if host.Revision != revision || ctx.Err() != nil {
			return assignments(view, host, revision)
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

func assignments(view state.View, host state.Host, known uint64) agentapi.Assignments {
	all := agentapi.Assignments{Revision: host.Revision}
	if host.ID == "" { // not to be given the jobs that have no host
		return all
	}
	for job := range view.JobsOn(host.ID) {
		if job.Held {
			continue
		}
		if job.Changed != 0 && job.Changed <= known && known <= host.Revision {
			all.Same = append(all.Same, job.ID)
			continue
		}
		spec, root := view.Program(job)
		if !spec.BestEffort() && job.Lease == nil {
			spec.Work = max(spec.Work, job.Need)
		}
		all.List = append(all.List, agentapi.Assignment{
			AttemptID: attemptOf(job), Tenant: job.Tenant, Spec: spec, Index: cmp.Or(job.Task, &api.Task{}).Index, Root: root, Lease: job.Lease, Reservation: reservationOf(job),
			Earlier: view.History(job.Signature).Profile(), Begun: job.State != api.Queued || job.Doubtful, Recall: job.Recall,
		})
	}
	return all
}
