package leader

import (
	"context"
	"fmt"
	"strconv"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/state"
)

const pageSize = 500

func noJob(id api.JobID) error { return fmt.Errorf("%w: %.40q", ErrNoJob, id) }

// show adds to a stored job what its agent last said.
func (l *Leader) show(stored state.Job) api.Job {
	job := stored.Job
	if status, ok := l.reportOf(job.Host).attempts[attemptOf(stored)]; ok && !job.State.Final() {
		job.Usage, job.Rate, job.Address = status.Usage, status.Rate, status.Address
		if !status.ExpectedFinish.IsZero() {
			job.ExpectedFinish = &status.ExpectedFinish
		}
	}
	// A job that has no guest has no agent watching it.
	job.AtRisk = job.AtRisk || !job.State.Final() && job.Deadline != nil && (job.Host == "" || now().After(*job.Deadline))
	return job
}

// Record returns a job as it is stored.
func (l *Leader) Record(id api.JobID) (state.Job, error) {
	job, found := l.state.View().Job(id)
	if !found {
		return job, noJob(id)
	}
	return job, nil
}

// Job returns a job as it is now.
func (l *Leader) Job(id api.JobID) (api.Job, error) {
	job, err := l.Record(id)
	return l.show(job), err
}

// Wait returns a job when it or ctx has ended.
func (l *Leader) Wait(ctx context.Context, id api.JobID) (api.Job, error) {
	for {
		job, found, changed := l.state.View().WatchJob(id)
		if !found || job.State.Final() || ctx.Err() != nil {
			return l.Job(id)
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// Jobs returns the page of jobs that follows a cursor; the first follows 0.
func (l *Leader) Jobs(after uint64) api.JobPage {
	page := api.JobPage{Jobs: []api.Job{}}
	for job := range l.state.View().JobsAfter(after) {
		if job.Lease != nil {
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
	job, err := l.Job(id)
	if err != nil || job.State.Final() {
		return job, err
	}
	if err := l.log.Propose(ctx, state.Command{At: now(), Stop: &state.Stop{Job: id, State: api.Cancelled, Usage: job.Usage}}); err != nil {
		return api.Job{}, err
	}
	l.replanSoon()
	return l.Job(id)
}
