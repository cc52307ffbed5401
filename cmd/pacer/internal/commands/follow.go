package commands

import (
	"context"
	"io"
	"slices"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cmd/pacer/internal/remote"
	"github.com/pacer-vm/pacer/cmd/pacer/internal/render"
)

// pollInterval is how often a job that is being followed is looked at.
const pollInterval = 250 * time.Millisecond

// logCopier copies a job's streams as they grow, each attempt's after the last. An attempt that
// carries a guest on has that guest's whole log, so it is copied from where the last left off.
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
	if s.JSON {
		return newLogCopier(s.GuestOutput(s.Stderr), s.GuestOutput(s.Stderr))
	}
	return newLogCopier(s.GuestOutput(s.Stdout), s.GuestOutput(s.Stderr))
}

// loggedAttempts is how many logs a job has. A job of many tasks has one, which joins its tasks' logs.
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
			l.offsets[stream] += n
			if err != nil {
				return err
			}
		}
		if loggedAttempts(job) == l.attempt {
			break
		}
		attempts, err := client.Attempts(ctx, job.ID)
		if err != nil {
			return err
		}
		l.attempt++
		if !slices.ContainsFunc(attempts, func(a api.Attempt) bool { return a.Number == l.attempt && (a.ResumedFrom != 0 || a.MovedFrom != "") }) {
			clear(l.offsets)
		}
	}
	return nil
}

// follow shows a job until it ends. logs may be nil.
func (s *session) follow(ctx context.Context, client *api.Client, id api.JobID, logs *logCopier) (api.Job, error) {
	defer s.ClearStatus()
	var last api.Job
	for window := remote.RetryWindow; !last.State.Final(); window = remote.LongRetryWindow {
		job, err := api.Retry(ctx, window, func() (api.Job, error) {
			job, err := client.Wait(ctx, id, pollInterval)
			if err == nil && logs != nil {
				err = logs.catchUp(ctx, client, job)
			}
			return job, err
		})
		if err != nil {
			return last, err
		}
		if !job.State.Final() {
			s.JobChanges(last, job)
			s.SetStatus(render.StatusLine(job, time.Now()))
		}
		last = job
	}
	return last, nil
}
