package leader

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/pacer-vm/pacer/admission"
	"github.com/pacer-vm/pacer/admission/stages"
	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/state"
)

// helm is what the last turn of steering left to remember of each job.
type helm struct {
	latest atomic.Pointer[map[api.JobID]bearing]
}

type bearing struct {
	forecast *api.Forecast
	rest     time.Time
}

func (h *helm) of(id api.JobID) bearing {
	if latest := h.latest.Load(); latest != nil {
		return (*latest)[id]
	}
	return bearing{}
}

// steer takes one turn of control over every job of many tasks.
func (l *Leader) steer(ctx context.Context) error {
	const atOnce = 8 // so that submissions get in between
	latest := map[api.JobID]bearing{}
	defer l.helm.latest.Store(&latest)
	var errs []error
	for some := range slices.Chunk(slices.Collect(l.State.View().ParallelJobs()), atOnce) {
		// A new leader would take the hosts that it has not heard yet for gone.
		fixed := l.FixedSplit || l.expecting()
		errs = append(errs, l.decide(ctx, func(r *round) (err error) {
			for _, stale := range some {
				if job, found := r.Job(stale.ID); found && !job.State.Final() {
					var failed error
					latest[job.ID], failed = r.steer(&job, fixed)
					err = errors.Join(err, failed)
				}
			}
			return err
		}))
	}
	for job := range l.State.View().ParallelJobs() {
		if shown := job.Job; job.StartedAt != nil {
			l.showGraph(&shown)
			l.traces.add(job.ID, Sample{now(), shown.Usage}, true)
		}
	}
	return errors.Join(errs...)
}

func (r *round) steer(job *state.Job, fixed bool) (bearing, error) {
	if job.Spec.OnLate == api.OnLateKill && r.at.After(job.Spec.Deadline) {
		return bearing{}, r.propose(state.Command{Stop: &state.Stop{Job: job.ID, State: api.Failed, Reason: "it was killed at its deadline"}})
	}
	g := r.graphOf(job, r.Tasks(job.ID))
	g.Room = roomUnderQuota(r.View, job.Tenant)
	g.Rest = r.leader.helm.of(job.ID).rest
	changes := g.Steer(r.at, &r.leader.fleet, fixed)
	forecast := r.forecast(g)
	cmd := r.steering(g, changes)
	if cmd.Steer != nil && forecast != nil && job.Deadline != nil {
		// Each change is a write to the log, so the mark comes off only with time to spare.
		over := forecast.Expected.Sub(*job.Deadline)
		cmd.Steer.AtRisk = over > 0 || r.adrift(g) || job.AtRisk && job.Spec.Finish == api.FinishBy && over > -job.Deadline.Sub(r.at)/20
	}
	if cmd.Steer != nil && cmd.Steer.AtRisk == job.AtRisk && len(cmd.Steer.Moves)+len(cmd.Tasks) == 0 {
		return bearing{forecast, g.Rest}, nil
	}
	return bearing{forecast, g.Rest}, r.carryOut(cmd)
}

// adrift reports whether some task has no attempt on a host that is in service. The forecast does not
// show that, since it takes every task to run.
func (r *round) adrift(g *graph) bool {
	housed := func(t *stages.Task) bool {
		if t == nil || t.Host == "" {
			return false
		}
		if !t.Silent {
			return true
		}
		host, _ := r.Host(t.Host)
		return inService(host)
	}
	for _, s := range g.Stages {
		for i := range s.Tasks {
			if t := &s.Tasks[i]; t.Phase != stages.Done && !housed(t) && !housed(t.Second) {
				return true
			}
		}
	}
	return false
}

// steering returns the command that stores what has been decided for a graph. That is the job's
// end if a task has been handed more than it can take.
func (r *round) steering(g *graph, changes admission.Changes) state.Command {
	cmd := state.Command{Steer: &state.Steering{Job: g.job.ID}, Plans: r.plans(changes)}
	handed := map[string][]state.Handed{}
	for record, task := range g.changed() {
		if record.Held && task.Phase != stages.Held {
			stage, _ := g.job.StageOf(record.Task.Stage)
			st := g.job.Spec.Graph()[stage]
			if handed[st.Name] == nil {
				if reason := r.UnclearParts(g.job, st); reason != "" {
					return state.Command{Stop: &state.Stop{Job: g.job.ID, State: api.Failed, Reason: reason}}
				}
				handed[st.Name] = r.Handover(g.job, st)
			}
			h := handed[st.Name][record.Task.Index]
			task.Staged = h.Size + g.job.Spec.InputSize() + api.TotalSize(st.Inputs)
			if files := h.Files + len(g.job.Spec.Inputs) + len(st.Inputs); files > api.MaxFiles || task.Staged > api.MaxFileBytes {
				return state.Command{Stop: &state.Stop{Job: g.job.ID, State: api.Failed, Reason: fmt.Sprintf(
					"task %s would have %d inputs of %s; the limits are %d and %s", record.Task, files, task.Staged, api.MaxFiles, api.MaxFileBytes)}}
			}
		}
		cmd.Steer.Moves = append(cmd.Steer.Moves, r.moveOf(task))
	}
	for stage, records := range g.records {
		for i, first := range records {
			if second := g.Stages[stage].Tasks[i].Second; second != nil && second.Changed {
				cmd.Tasks = append(cmd.Tasks, secondOf(first, r.moveOf(second)))
			}
		}
	}
	return cmd
}

func secondOf(first *state.Job, m state.Move) state.Job {
	second := state.Job{
		Job:   api.Job{ID: m.Task, Name: first.Name, Tenant: first.Tenant, Spec: first.Spec, Root: first.Root, Task: new(*first.Task)},
		Order: first.Order + 1, Signature: first.Signature,
	}
	second.Task.Second, second.Spec.Finish, second.Spec.Retries = true, api.FinishBy, new(0)
	second.Moved(m)
	return second
}

// carryOut proposes a command, and starts at once what it has let go of early.
func (r *round) carryOut(cmd state.Command) error {
	if err := r.propose(cmd); err != nil || cmd.Steer == nil {
		return err
	}
	var errs []error
	advanced := map[api.HostID]bool{"": true}
	for _, m := range cmd.Steer.Moves {
		if !m.Held && !advanced[m.Host] {
			errs, advanced[m.Host] = append(errs, r.advance(m.Host)), true
		}
	}
	return errors.Join(errs...)
}
