package state

import (
	"maps"
	"slices"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/agentapi"
)

// keptRuns is how many runs of a job its history remembers.
const keptRuns = 8

func (c change) live(id api.JobID) (Job, bool) {
	job, found := c.Job(id)
	return job, found && !job.State.Final()
}

func (c change) current(id agentapi.AttemptID) (Job, bool) {
	job, live := c.live(id.Job)
	return job, live && job.Attempt == id.Number && job.Host != ""
}

func (c change) putJob(job Job) {
	old, _ := c.Job(job.ID)
	c.storeJob(old, job)
	c.notice(&old, &job)
}

func (c change) storeJob(old, job Job) {
	c.recount(job.Tenant, old, job)
	job.Changed = c.index
	put(c, jobs, job)
}

func (c change) dropJob(job Job) {
	for _, task := range slices.Collect(c.Tasks(job.ID)) {
		c.dropJob(*task)
	}
	c.recount(job.Tenant, job, Job{})
	must(c.txn.DeleteAll(events, byJob, string(job.ID)))
	must(0, c.txn.Delete(jobs, &job))
}

func (c change) submit(job Job, p *Plan) error {
	_, sameID := c.Job(job.ID)
	if _, sameKey := c.JobByKey(job.Tenant, job.Key); sameID || sameKey {
		return ErrStale
	}
	job.Order, job.State, job.SubmittedAt, job.Attempt = c.index, api.Queued, c.at, 1
	if p != nil {
		job, _ = p.applied(job) // now, so that it is stored once
	}
	c.putJob(job)
	return nil
}

func (c change) extend(e Extension) error {
	job, live := c.live(e.Job)
	if !live {
		return ErrStale
	}
	job.Deadline, job.Spec.Deadline, job.AtRisk, job.Overdue = &e.Deadline, e.Deadline, false, false
	c.putJob(job)
	return nil
}

func (c change) update(u Update) {
	if job, ok := c.current(u.AttemptID); ok {
		before := job
		job.State, job.Attempts, job.AtRisk, job.Suspended = api.Starting, u.Number, u.AtRisk, u.Suspended
		if !u.StartedAt.IsZero() {
			job.State, job.StartedAt = api.Running, &u.StartedAt
		}
		if c.putJob(job); job.Task != nil {
			c.taskStarted(before, job)
		}
	}
}

func (c change) stop(s Stop) {
	if job, live := c.live(s.Job); live {
		if job.Reason, job.Usage = s.Reason, s.Usage; s.Logs != nil {
			job.Logs = withLogs(job, s.Logs)
		}
		c.end(job, s.State)
	}
}

func (c change) finish(r agentapi.Result) {
	job, ok := c.current(r.AttemptID)
	if !ok {
		return
	}
	before := job
	job.Attempts, job.Reason, job.Usage, job.Outputs = r.Number, r.Reason, r.Usage, r.Outputs
	if !r.StartedAt.IsZero() {
		job.StartedAt = &r.StartedAt
	}
	if job.Logs = withLogs(job, r.Logs); job.Task != nil {
		c.taskStarted(before, job)
	}

	switch {
	case retries(job, r) && job.MayRetry():
		if r.Ending == agentapi.Exited {
			job.Failures++
		}
		c.requeue(job)
	case r.Ending == agentapi.Exited:
		job.ExitCode, job.Signal, job.OutOfMemory = &r.ExitCode, r.Signal, r.OutOfMemory
		if r.ExitCode != 0 || r.Incomplete {
			c.end(job, api.Failed)
			return
		}
		job.Progress = 1
		if job.Lease == nil {
			c.learn(job, r)
		}
		c.end(job, api.Succeeded)
	case r.Ending == agentapi.Vanished:
		c.end(job, api.Lost)
	default:
		c.end(job, api.Failed)
	}
}

// retries reports whether a result calls for another attempt, if there may be one.
func retries(job Job, r agentapi.Result) bool {
	if r.Ending == agentapi.Exited {
		return job.Spec.OnFail == api.OnFailRetry && (r.ExitCode != 0 || r.Incomplete)
	}
	return r.Ending != agentapi.Stopped
}

// withLogs returns a job's logs with those of its present attempt added.
func withLogs(job Job, streams map[api.Stream]api.Blob) map[int]map[api.Stream]api.Blob {
	logs := map[int]map[api.Stream]api.Blob{job.Attempt: streams}
	maps.Copy(logs, job.Logs)
	return logs
}

func (c change) keepLog(log Log) {
	job, found := c.Job(log.Job)
	if !found || log.Size <= job.Logs[log.Number][log.Stream].Size {
		return
	}
	streams := maps.Collect(maps.All(job.Logs[log.Number]))
	streams[log.Stream] = log.Blob
	job.Logs = maps.Collect(maps.All(job.Logs))
	job.Logs[log.Number] = streams
	job.Attempts = max(job.Attempts, log.Number) // it may have been stopped before it was reported
	c.putJob(job)
}

// requeue gives up a job's place. The next attempt must be admitted afresh.
func (c change) requeue(job Job) {
	job.Attempt++
	c.unplace(job)
}

func (c change) unplace(job Job) {
	c.tell(job.Host)
	job.Recall, job.Doubtful = 0, false
	job.State, job.Host, job.Reservation, job.StartedAt = api.Queued, "", nil, nil
	job.Usage, job.Suspended, job.Placement = api.Usage{}, false, nil
	c.putJob(job)
}

func (c change) end(job Job, state api.State) {
	job.State, job.FinishedAt, job.Reservation, job.Suspended = state, &c.at, nil, false
	if job.Deadline != nil && job.Lease == nil {
		job.OnTime = new(state == api.Succeeded && !job.Late())
		job.AtRisk = job.AtRisk && (job.ExitCode == nil || job.Late())
	}
	before, _ := c.Job(job.ID)
	c.storeJob(before, job)
	if c.tell(job.Host); job.Parallel() { // now that its tasks can see that it has ended
		summed := c.endTasks(job)
		c.storeJob(job, summed)
		job = summed
	}
	if c.notice(&before, &job); job.Task != nil {
		c.taskEnded(job)
	}
}

func (c change) learn(job Job, r agentapi.Result) {
	earlier := c.History(job.Signature).Runs
	latest := slices.Concat(earlier[max(0, len(earlier)-keptRuns+1):], []api.CPUTime{r.CPUTime})
	put(c, histories, History{job.Signature, latest, r.Curve, job.Staged, r.Boot, c.at})
}
