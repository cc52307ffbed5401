package state

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/pacer-vm/pacer/admission/stages"
	"github.com/pacer-vm/pacer/api"
)

// What hosts run is tasks. A job of one task has one record, which is that task. A larger job
// has a record of its own, which no host is given, and one for each task. Those are placed, tried
// again and fenced out as any job is, and this file adds them up.

// TaskID names the nth task of a job, counting through all its stages.
func TaskID(job api.JobID, n int) api.JobID { return api.JobID(fmt.Sprintf("%s.%d", job, n)) }

// Parallel reports whether j has many tasks, each with a record of its own.
func (j *Job) Parallel() bool { return j.Stages != nil }

// StageOf returns the index of one of j's stages, and the number of its first task.
func (j *Job) StageOf(name string) (stage, first int) {
	for j.Stages[stage].Name != name {
		stage, first = stage+1, first+j.Stages[stage].Tasks
	}
	return stage, first
}

// Tasks yields a job's tasks in order, each before any second attempt at it.
func (v View) Tasks(job api.JobID) iter.Seq[*Job] {
	return peek(must(v.txn.Get(jobs, byJob, string(job))))
}

// Counted returns the attempt at a task that counts: the second if that has succeeded, or else the first.
func (v View) Counted(task api.JobID) Job {
	first, _ := v.Job(task)
	if first.State == api.Succeeded {
		return first
	}
	if second, _ := v.Job(stages.SecondID(task)); second.State == api.Succeeded {
		return second
	}
	return first
}

// ParallelJobs yields the unfinished jobs that have many tasks, oldest first.
func (v View) ParallelJobs() iter.Seq[*Job] { return peek(must(v.txn.Get(jobs, byParallel, ""))) }

// Part is what only a task of a larger job has.
type Part struct {
	Held      bool        `json:"held,omitempty"`            // its inputs are not all there, so its host is not told of it
	NotBefore time.Time   `json:"not_before,omitzero"`       // when they are planned to be
	Staged    api.Bytes   `json:"staged_bytes,omitempty"`    // their size, or while it is held a guess at that
	Granted   api.CPUTime `json:"granted_seconds,omitempty"` // the part of its need that siblings gave it
}

// Move is what the leader has decided for a task. Its reservation is in a Plan.
type Move struct {
	Task      api.JobID      `json:"task"`
	Host      api.HostID     `json:"host,omitempty"`
	Placement *api.Placement `json:"placement,omitempty"`
	Deadline  time.Time      `json:"deadline,omitzero"`
	Need      api.CPUTime    `json:"need_seconds,omitempty"`
	Part
}

// Steering is the leader's word on a job of many tasks.
type Steering struct {
	Job    api.JobID `json:"job"`
	AtRisk bool      `json:"at_risk,omitempty"`
	Moves  []Move    `json:"moves,omitempty"`
}

// addTask takes a task that is there already for its next attempt.
func (c change) addTask(task Job) {
	before, _ := c.Job(task.ID)
	if before.State.Final() {
		return
	}
	c.tell(before.Host)
	task.State, task.SubmittedAt, task.Attempt, task.Attempts, task.Logs = api.Queued, c.at, before.Attempt+1, before.Attempts, before.Logs
	c.putJob(task)
}

func (c change) steer(s Steering) {
	if job, live := c.live(s.Job); live && job.AtRisk != s.AtRisk {
		job.AtRisk = s.AtRisk
		c.putJob(job)
	}
	for _, m := range s.Moves {
		task, live := c.live(m.Task)
		if !live {
			continue
		}
		c.tell(task.Host)
		task.Moved(m)
		c.putJob(task)
		c.tell(task.Host)
	}
}

// Moved changes a task as m says.
func (j *Job) Moved(m Move) {
	if j.Host != m.Host {
		j.Host, j.Placement, j.Reservation = m.Host, m.Placement, nil
	}
	if j.Part, j.Need = m.Part, m.Need; !m.Deadline.IsZero() {
		j.Deadline, j.Spec.Deadline = &m.Deadline, m.Deadline
	}
}

// taskStarted takes a task before and after its agent's news.
func (c change) taskStarted(before, task Job) {
	job, live := c.live(task.Task.Job)
	if !live || task.Attempts == before.Attempts && (task.StartedAt == nil || job.StartedAt != nil) {
		return
	}
	job.State, job.Attempts, job.StartedAt = api.Starting, job.Attempts+task.Attempts-before.Attempts, cmp.Or(job.StartedAt, task.StartedAt)
	if job.StartedAt != nil {
		job.State = api.Running
	}
	c.putJob(job)
}

// taskEnded counts a task's success, or fails its job if no other attempt at it can succeed.
func (c change) taskEnded(task Job) {
	job, live := c.live(task.Task.Job)
	if !live {
		return
	}
	stage, first := job.StageOf(task.Task.Stage)
	id := TaskID(job.ID, first+task.Task.Index)
	rivalID := stages.SecondID(id)
	if task.Task.Second {
		rivalID = id
	}
	switch rival, running := c.live(rivalID); {
	case task.State == api.Succeeded:
		if running {
			rival.Reason = "the other attempt at it finished first"
			c.end(rival, api.Cancelled)
		}
		c.count(job, stage, task)
	case !running && c.Counted(id).State != api.Succeeded:
		job.Reason, job.ExitCode, job.Signal, job.OutOfMemory = fmt.Sprintf("%s: %s", task.Task, task.Reason), task.ExitCode, task.Signal, task.OutOfMemory
		c.end(job, task.State)
	}
}

func (c change) count(job Job, stage int, task Job) {
	job.Stages = slices.Clone(job.Stages)
	s := &job.Stages[stage]
	if s.Done, s.Files = s.Done+1, s.Files+len(task.Outputs); s.Done == s.Tasks {
		s.FinishedAt = &c.at
	}
	switch {
	case s.Files > api.MaxStageFiles:
		job.Reason = fmt.Sprintf("the tasks of stage %s wrote more than %d files; pack them into fewer", s.Name, api.MaxStageFiles)
		c.end(job, api.Failed)
	case slices.ContainsFunc(job.Stages, func(s api.StageStatus) bool { return s.Done < s.Tasks }):
		c.putJob(job)
	default:
		job.ExitCode = new(0)
		for task := range c.Tasks(job.ID) { // such as that a log was cut off
			if c.version > 3 && job.Reason == "" && task.State == api.Succeeded && task.Reason != "" {
				job.Reason = fmt.Sprintf("%s: %s", task.Task, task.Reason)
			}
		}
		c.end(job, api.Succeeded)
	}
}

// endTasks stops the tasks of a job that has ended, and returns the job with what they came to.
func (c change) endTasks(job Job) Job {
	for _, task := range slices.Collect(c.Tasks(job.ID)) {
		if stopped := *task; !task.State.Final() {
			stopped.Reason = "its job has ended"
			c.end(stopped, api.Cancelled)
		}
	}
	heard := job.CPUTime // which has the part of those that were still running
	job.Stages, job.Usage = Sum(job.Stages, c.Tasks(job.ID))
	job.CPUTime = max(job.CPUTime, heard)
	job.Outputs = c.outputsOf(&job)
	markCritical(job.Spec.Graph(), job.Stages)
	return job
}

// Sum returns stages with the use and the progress of their tasks, and those of the whole, in
// which a stage weighs by its work.
func Sum(stored []api.StageStatus, tasks iter.Seq[*Job]) (sums []api.StageStatus, all api.Usage) {
	sums = slices.Clone(stored)
	var weights, weighed, before float64
	stage := -1
	for task := range tasks {
		if stage < 0 || sums[stage].Name != task.Task.Stage {
			stage++
			sums[stage].Usage, sums[stage].Running = api.Usage{}, 0
		}
		s, weight, gain := &sums[stage], float64(max(1, task.Need-task.Granted)), task.Progress
		if task.Task.Second {
			gain = max(0, task.Progress-before)
		} else {
			weights += weight
		}
		if task.State == api.Starting || task.State == api.Running {
			s.Running++
		}
		s.CPUTime, s.Progress, before = s.CPUTime+task.CPUTime, min(1, s.Progress+gain/float64(s.Tasks)), task.Progress
		// The conversion keeps some processors from fusing the two steps, and storing another sum than other servers.
		all.CPUTime, weighed = all.CPUTime+task.CPUTime, weighed+float64(gain*weight)
		if s.Done == s.Tasks {
			s.Progress = 1
		}
	}
	if all.Progress = min(1, weighed/max(1, weights)); !slices.ContainsFunc(sums, func(s api.StageStatus) bool { return s.Done < s.Tasks }) {
		all.Progress = 1
	}
	return sums, all
}

// markCritical goes back from the last stage to end, each time through the last that it waited for.
func markCritical(graph []api.Stage, sums []api.StageStatus) {
	for among := func(string) bool { return true }; ; {
		last := -1
		for i, s := range sums {
			if s.FinishedAt != nil && among(s.Name) && (last < 0 || !s.FinishedAt.Before(*sums[last].FinishedAt)) {
				last = i
			}
		}
		if last < 0 {
			return
		}
		sums[last].Critical, among = true, func(name string) bool { return slices.Contains(graph[last].Needs(), name) }
	}
}
