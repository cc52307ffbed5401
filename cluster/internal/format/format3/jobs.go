package format3

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/state"
	"github.com/pacer-vm/pacer/internal/agentapi"
	"github.com/pacer-vm/pacer/internal/model"
)

// change changes a record unless it has ended, and announces any event that follows from the change.
func (r *replay) change(id api.JobID, change func(*record)) {
	job := r.live(id)
	if job == nil {
		return
	}
	before := *job
	change(job)
	switch {
	case job.Attempt > before.Attempt && (job.Task == nil || !job.Task.Second):
		r.announce(job, api.EventRetried, job.Reason)
	case job.Task != nil: // its job has the other events
	case job.Overdue && !before.Overdue:
		r.announce(job, api.EventLate, "")
	case job.Overdue: // being late says more than being at risk
	case job.AtRisk && !before.AtRisk:
		r.announce(job, api.EventAtRisk, "")
	case before.AtRisk && !job.AtRisk:
		r.announce(job, api.EventOnTrack, "")
	}
}

func (r *replay) announce(job *record, kind api.EventKind, detail string) {
	r.announced++
	event := &state.Event{ID: fmt.Sprintf("%012d-%06d", r.index, r.announced), At: r.at, Kind: kind, Job: job.ID, Tenant: job.Tenant, Detail: detail}
	if job.Task != nil {
		event.Job, event.Detail = job.Task.Job, job.Task.String()+": "+detail
	}
	r.events[event.ID] = event
}

func (job *record) mayRetry() bool { return job.Attempt <= *job.Spec.Retries }

func (job *record) setDeadline(deadline time.Time) {
	job.Deadline, job.Spec.Deadline = &deadline, deadline
}

func (job *record) keepLogs(logs map[api.Stream]api.Blob) {
	if logs != nil {
		job.Logs = maps.Collect(maps.All(job.Logs))
		job.Logs[job.Attempt] = logs
	}
}

func (job *record) unplace() {
	job.State = api.Queued
	job.Host, job.Placement, job.Reservation = "", nil, nil
	job.StartedAt, job.Usage, job.Suspended = nil, api.Usage{}, false
	job.Withdrawal, job.Unconfirmed = 0, false
}

func (job *record) requeue() {
	job.Attempt++
	job.unplace()
}

func (r *replay) isCurrent(id agentapi.AttemptID) bool {
	job := r.live(id.Job)
	return job != nil && job.Attempt == id.Number && job.Host != ""
}

func (r *replay) update(id agentapi.AttemptID, m agentapi.Milestones) {
	if r.isCurrent(id) {
		r.change(id.Job, func(job *record) {
			job.AtRisk, job.Suspended = m.AtRisk, m.Suspended
			r.started(job, m.StartedAt)
		})
	}
}

// started notes that a record's attempt has a guest, and passes that up to any job that it is a task of.
func (r *replay) started(job *record, at time.Time) {
	job.State, job.Attempts = api.Starting, job.Attempt
	if !at.IsZero() {
		job.State, job.StartedAt = api.Running, &at
	}
	if job.Task != nil {
		parent := r.jobs[job.Task.Job]
		parent.State, parent.StartedAt = api.Starting, cmp.Or(parent.StartedAt, job.StartedAt)
		if parent.StartedAt != nil {
			parent.State = api.Running
		}
	}
}

func (r *replay) finish(result agentapi.Result) {
	if !r.isCurrent(result.AttemptID) {
		return
	}
	job := r.live(result.Job)
	r.started(job, result.StartedAt)
	job.Reason, job.Usage, job.Outputs = result.Reason, result.Usage, result.Outputs
	job.keepLogs(result.Logs)
	exited := result.Ending == agentapi.Exited
	failed := exited && (result.ExitCode != 0 || result.Incomplete)
	switch {
	case job.mayRetry() && failed && job.Spec.OnFail == api.OnFailRetry:
		job.Failures++
		r.change(job.ID, (*record).requeue)
	case job.mayRetry() && !exited && result.Ending != agentapi.Stopped:
		r.change(job.ID, (*record).requeue)
	case result.Ending == agentapi.Vanished:
		r.end(job, api.Lost)
	case !exited:
		r.end(job, api.Failed)
	case failed:
		job.ExitCode, job.Signal, job.OutOfMemory = &result.ExitCode, result.Signal, result.OutOfMemory
		r.end(job, api.Failed)
	default:
		job.ExitCode, job.Signal, job.OutOfMemory = new(0), result.Signal, result.OutOfMemory
		job.Progress = 1
		if job.Lease == nil {
			r.addToHistory(job, result)
		}
		r.end(job, api.Succeeded)
	}
}

func (r *replay) addToHistory(job *record, result agentapi.Result) {
	const keptRuns = 8
	earlier := r.histories[job.Signature].Runs
	r.histories[job.Signature] = history{
		Signature: job.Signature, Runs: slices.Concat(earlier[max(0, len(earlier)-keptRuns+1):], []api.CPUTime{result.CPUTime}),
		Curve: result.Curve, Staged: job.Staged, Boot: result.Boot, UpdatedAt: r.at,
	}
}

func (r *replay) end(job *record, outcome api.State) {
	job.State, job.FinishedAt = outcome, new(r.at)
	job.Reservation, job.Suspended = nil, false
	if job.Deadline != nil && job.Lease == nil && job.ExitCode != nil && !job.Late() {
		job.AtRisk = false
	}
	var used api.CPUTime
	for _, task := range r.tasksOf(job) {
		if !task.State.Final() {
			task.Reason = "its job has ended"
			r.end(task, api.Cancelled)
		}
		used += task.CPUTime
	}
	job.CPUTime = max(job.CPUTime, used)
	if job.Task != nil {
		r.taskEnded(job)
		return
	}
	if job.Lease == nil {
		if job.Late() && !job.Overdue {
			r.announce(job, api.EventLate, "")
		}
		r.announce(job, api.EventFinished, strings.TrimSuffix(job.Standing()+": "+job.Reason, ": "))
	}
	r.addToUsage(job)
}

func (r *replay) addToUsage(job *record) {
	key := r.at.UTC().Format(time.DateOnly) + " " + job.Tenant
	d := r.days[key]
	d.Key, d.Tenant = key, job.Tenant
	d.Add(state.Day{Jobs: 1, CPUTime: job.CPUTime})
	switch {
	case job.State == api.Failed || job.State == api.Lost:
		d.Failed++
	case job.State != api.Succeeded || job.Deadline == nil || job.Lease != nil:
	case job.Late():
		d.Late++
	default:
		d.OnTime++
	}
	r.days[key] = d
}

// taskEnded counts a task's success, or fails its job if no other attempt at it can succeed.
func (r *replay) taskEnded(task *record) {
	job := r.live(task.Task.Job)
	if job == nil {
		return
	}
	other := r.jobs[model.BackupID(task.ID)]
	if task.Task.Second {
		other = r.jobs[task.ID[:len(task.ID)-1]]
	}
	otherRuns := other != nil && !other.State.Final()
	switch {
	case task.State == api.Succeeded:
		if otherRuns {
			other.Reason = "the other attempt at it finished first"
			r.end(other, api.Cancelled)
		}
		r.countSuccess(job, task)
	case !otherRuns && (other == nil || other.State != api.Succeeded):
		job.Reason = task.Task.String() + ": " + task.Reason
		job.ExitCode, job.Signal, job.OutOfMemory = task.ExitCode, task.Signal, task.OutOfMemory
		r.end(job, task.State)
	}
}

func (r *replay) countSuccess(job, task *record) {
	stage := &job.Stages[slices.IndexFunc(job.Stages, func(s api.StageStatus) bool { return s.Name == task.Task.Stage })]
	stage.Done++
	stage.Files += len(task.Outputs)
	if stage.Done == stage.Tasks {
		stage.FinishedAt = new(r.at)
	}
	const mostFiles = 100_000
	if stage.Files > mostFiles {
		job.Reason = fmt.Sprintf("the tasks of stage %s wrote more than %d files; pack them into fewer", stage.Name, mostFiles)
		r.end(job, api.Failed)
	} else if !slices.ContainsFunc(job.Stages, func(s api.StageStatus) bool { return s.Done < s.Tasks }) {
		job.ExitCode = new(0)
		r.end(job, api.Succeeded)
	}
}

func (r *replay) evacuate(h *host) {
	for _, job := range r.sorted(func(job *record) bool { return job.Host == h.ID }) {
		switch {
		case job.State.Final():
		case job.Held:
			job.unplace()
		case job.mayRetry():
			job.Reason = "its host was lost"
			r.change(job.ID, (*record).requeue)
		case h.Removed:
			job.Reason = "its host was removed"
			r.end(job, api.Lost)
		default:
			r.change(job.ID, func(job *record) { job.AtRisk = job.Deadline != nil })
		}
	}
}

// plan assigns a job and sets reservations. A job that is submitted in the same command gets no event from it.
func (r *replay) plan(p plan, submitted *record) {
	r.hosts[p.Host].Plans++
	assign := func(job *record) {
		if _, reserved := p.Reservations[job.ID]; job.Host == "" {
			job.Host, job.Placement, job.AtRisk = p.Host, p.Placement, job.Deadline != nil && !reserved
		}
	}
	if submitted != nil && submitted.ID == p.Assign {
		assign(submitted)
	}
	r.change(p.Assign, assign)
	for id, reservation := range p.Reservations {
		if job := r.live(id); job != nil && job.Host == p.Host {
			job.Reservation = &reservation
		}
	}
}

func (r *replay) steer(s steering) {
	r.change(s.Job, func(job *record) { job.AtRisk = s.AtRisk })
	for _, m := range s.Moves {
		r.change(m.Task, func(task *record) {
			if task.Host != m.Host {
				task.Host, task.Placement, task.Reservation = m.Host, m.Placement, nil
			}
			task.taskState, task.Work = m.taskState, m.Work
			if !m.Deadline.IsZero() {
				task.setDeadline(m.Deadline)
			}
		})
	}
}

// addTask adds a task or a backup. A backup that is added again begins its next attempt.
func (r *replay) addTask(task *record) {
	before := cmp.Or(r.jobs[task.ID], &record{})
	if !before.State.Final() {
		task.State, task.SubmittedAt = api.Queued, r.at
		task.Attempt, task.Attempts, task.Logs = before.Attempt+1, before.Attempts, before.Logs
		r.add(task)
	}
}
