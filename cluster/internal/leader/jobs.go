package leader

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/state"
)

const pageSize = 500

// heard adds to a stored job what its agent last said.
func (l *Leader) heard(job state.Job) state.Job {
	if status := l.reportOf(job.Host).of(&job); status != nil && !job.State.Final() {
		job.Usage, job.Rate, job.Address, job.WaitingFor = status.Usage, status.Rate, status.Address, status.WaitingFor
		if !status.ExpectedFinish.IsZero() {
			job.ExpectedFinish = &status.ExpectedFinish
		}
	}
	job.AtRisk = endangered(&job, now())
	return job
}

// endangered does not go by the mark alone, since a job that has no guest has no agent watching it.
func endangered(job *state.Job, at time.Time) bool {
	return job.AtRisk || !job.State.Final() && job.Deadline != nil && (job.Host == "" && !job.Parallel() || at.After(*job.Deadline))
}

// show returns a job as it is now.
func (l *Leader) show(stored state.Job) api.Job {
	job := l.heard(stored)
	if job.Parallel() && !job.State.Final() {
		l.showGraph(&job.Job)
	}
	if behind(&job.Job) && job.Lease == nil {
		job.Cause = l.explain(&job)
	}
	return job.Job
}

// Record returns a job as it is stored.
func (l *Leader) Record(id api.JobID) (state.Job, error) {
	job, found := l.State.View().Job(id)
	if !found {
		return job, NotFound("job", id)
	}
	return job, nil
}

// Job returns a job as it is now.
func (l *Leader) Job(id api.JobID) (api.Job, error) {
	job, err := l.Record(id)
	return l.show(job), err
}

// JobWithRouting is Job with where its stages' outputs go, which takes a look at each of those.
func (l *Leader) JobWithRouting(id api.JobID) (api.Job, error) {
	record, err := l.Record(id)
	job := l.show(record)
	if record.Parallel() {
		job.Routing = l.State.View().Routing(&record)
	}
	return job, err
}

// Wait returns a job when it or ctx has ended.
func (l *Leader) Wait(ctx context.Context, id api.JobID) (api.Job, error) {
	for {
		job, found, changed := l.State.View().WatchJob(id)
		if !found || job.State.Final() || ctx.Err() != nil {
			return l.Job(id)
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// Jobs returns the page of the caller's jobs that follows a cursor; the first follows 0.
func (l *Leader) Jobs(ctx context.Context, after uint64) api.JobPage {
	page, caller := api.JobPage{Jobs: []api.Job{}}, Caller(ctx)
	for job := range l.State.View().JobsAfter(after) {
		if job.Lease != nil || !caller.Sees(job.Tenant) {
			continue
		}
		if page.Jobs = append(page.Jobs, l.show(job)); len(page.Jobs) == pageSize {
			page.Next = strconv.FormatUint(job.Order, 10)
			break
		}
	}
	return page
}

// Cancel ends a job. Its agent stops the guest when it hears.
func (l *Leader) Cancel(ctx context.Context, id api.JobID) (api.Job, error) {
	job, err := l.Record(id)
	if err != nil || job.State.Final() {
		return l.show(job), err
	}
	if job.Task != nil {
		return api.Job{}, partOf(job)
	}
	defer l.dispatchNow.Raise()
	if err := l.decide(ctx, func(r *round) error {
		stop := state.Stop{Job: id, State: api.Cancelled, Usage: l.show(job).Usage}
		return errors.Join(r.propose(state.Command{Stop: &stop, Audit: Audit(ctx, "job.cancel", id)}), r.advance(job.Host))
	}); err != nil {
		return api.Job{}, err
	}
	_ = l.storeLogs(ctx) // the chore tries again, and says why it fails
	return l.Job(id)
}

func partOf(task state.Job) error {
	return Invalid("%s is task %s of job %s; only a whole job can be changed", task.ID, task.Task, task.Task.Job)
}

// showGraph adds up what the agents last said of a job's tasks.
func (l *Leader) showGraph(job *api.Job) {
	job.Stages, job.Usage = state.Sum(job.Stages, func(yield func(*state.Job) bool) {
		for stored := range l.State.View().Tasks(job.ID) {
			task := l.heard(*stored)
			job.Rate += task.Rate
			if job.WaitingFor == "" && task.WaitingFor != "" {
				job.WaitingFor = fmt.Sprintf("%s (task %s)", task.WaitingFor, task.Task)
			}
			if !yield(&task) {
				return
			}
		}
	})
	if latest := l.helm.of(job.ID).forecast; latest != nil {
		job.Forecast = latest
	}
	if job.Forecast != nil {
		job.ExpectedFinish = &job.Forecast.Expected
		for i, s := range job.Forecast.Stages {
			job.Stages[i].Critical = s.Critical
		}
	}
}

// Tasks returns a job's tasks as they are now.
func (l *Leader) Tasks(id api.JobID) (tasks []api.Job, err error) {
	job, err := l.Record(id)
	if err != nil || !job.Parallel() {
		return []api.Job{l.show(job)}, err
	}
	for task := range l.State.View().Tasks(id) {
		tasks = append(tasks, l.show(*task))
	}
	return tasks, nil
}
