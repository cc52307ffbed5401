package commands

import (
	"context"
	"io"
	"time"

	"github.com/pacer-vm/pacer/api"
)

// refresh is how often a job that is being followed is looked at.
const refresh = 250 * time.Millisecond

// logCopier copies a job's streams as they grow, each attempt's after the last.
type logCopier struct {
	to      map[api.Stream]io.Writer
	attempt int
	offsets map[api.Stream]int64
}

func newLogCopier(stdout, stderr io.Writer) *logCopier {
	return &logCopier{to: map[api.Stream]io.Writer{api.Stdout: stdout, api.Stderr: stderr}, attempt: 1, offsets: map[api.Stream]int64{}}
}

// jobOutput sends a job's streams to ours, but keeps stdout clear for --json.
func (s *session) jobOutput() *logCopier {
	if s.json {
		return newLogCopier(s.guestOutput(s.stderr), s.guestOutput(s.stderr))
	}
	return newLogCopier(s.guestOutput(s.stdout), s.guestOutput(s.stderr))
}

// loggedAttempts is how many logs a job has. One of many tasks has one, made of theirs.
func loggedAttempts(job api.Job) int {
	if job.Stages != nil {
		return min(1, job.Attempts)
	}
	return job.Attempts
}

// catchUp can be called again after an error, and repeats nothing.
func (l *logCopier) catchUp(ctx context.Context, client *api.Client, job api.Job) error {
	for loggedAttempts(job) >= l.attempt {
		for _, stream := range []api.Stream{api.Stdout, api.Stderr} {
			n, err := client.Log(ctx, job.ID, l.attempt, stream, l.offsets[stream], l.to[stream])
			if l.offsets[stream] += n; err != nil {
				return err
			}
		}
		if loggedAttempts(job) == l.attempt {
			break
		}
		l.attempt++
		clear(l.offsets)
	}
	return nil
}

// follow shows a job until it ends. logs may be nil.
func (s *session) follow(ctx context.Context, client *api.Client, id api.JobID, logs *logCopier) (api.Job, error) {
	defer s.clearStatus()
	var last api.Job
	for patience := briefly; !last.State.Final(); patience = longer {
		job, err := api.Retry(ctx, patience, func() (api.Job, error) {
			job, err := client.Wait(ctx, id, refresh)
			if err == nil && logs != nil {
				err = logs.catchUp(ctx, client, job)
			}
			return job, err
		})
		if err != nil {
			return last, err
		}
		if !job.State.Final() {
			s.sayNews(last, job)
			s.setStatus(statusLine(job, time.Now()))
		}
		last = job
	}
	return last, nil
}

func (s *session) sayNews(before, job api.Job) {
	if job.Reason != before.Reason {
		s.say("trying again: %s", job.Reason)
	}
	for i, stage := range job.Stages {
		if stage.FinishedAt != nil && (before.Stages == nil || before.Stages[i].FinishedAt == nil) {
			s.say("stage %s is done", stage.Name)
		}
	}
	if job.WaitingFor != "" && job.WaitingFor != before.WaitingFor {
		s.say("waiting for %s", job.WaitingFor)
	}
	if job.Suspended && !before.Suspended {
		s.say("saved to disk while a reserved job needs the memory")
	}
	if job.AtRisk && !before.AtRisk {
		s.say("at risk: the job is not expected to meet its deadline")
	}
}
