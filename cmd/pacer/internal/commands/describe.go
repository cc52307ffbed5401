package commands

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/pacer-vm/pacer/api"
)

func fullTime(t time.Time) string { return t.Local().Format("Mon 2006-01-02 15:04:05 MST") }

// shortTime leaves out the date if it is today's.
func shortTime(t *time.Time, now time.Time) string {
	if t == nil {
		return "-"
	}
	if local := t.Local(); local.Format(time.DateOnly) != now.Format(time.DateOnly) {
		return local.Format("2006-01-02 15:04")
	}
	return t.Local().Format(time.TimeOnly)
}

func percent(share float64) string { return fmt.Sprintf("%d%%", int(100*share)) }

func bar(share float64) string {
	const cells = 16
	full := min(cells, max(0, int(share*cells)))
	return fmt.Sprintf("%s%s %4s", strings.Repeat("█", full), strings.Repeat("░", cells-full), percent(share))
}

func statusLine(job api.Job, now time.Time) string {
	due := ""
	if job.Deadline != nil {
		due = "  deadline " + shortTime(job.Deadline, now)
	}
	switch {
	case job.State == api.Queued && job.Reservation != nil && job.Reservation.Start.After(now):
		return "queued until " + shortTime(&job.Reservation.Start, now) + due
	case job.State != api.Running || job.Suspended:
		return job.Standing() + due
	}
	return fmt.Sprintf("%s  %s  finish %s%s", bar(job.Progress), job.Rate, shortTime(job.ExpectedFinish, now), due)
}

// summary is the last word on a job.
func summary(job api.Job) string {
	text := fmt.Sprintf("job %s %s", job.ID, job.State)
	if job.State == api.Lost || job.State == api.Cancelled {
		text = fmt.Sprintf("job %s was %s", job.ID, job.State)
	}
	if job.State == api.Succeeded {
		switch {
		case job.Late():
			text += fmt.Sprintf(", %s late", api.FormatDuration(job.FinishedAt.Sub(*job.Deadline)))
		case job.Deadline != nil:
			text += fmt.Sprintf(" on time, with %s to spare", api.FormatDuration(job.Deadline.Sub(*job.FinishedAt)))
		}
		if text += fmt.Sprintf("; it used %s of CPU", job.CPUTime); job.Spec.Work > 0 && job.Stages == nil {
			text += fmt.Sprintf(" and declared %s", job.Spec.Work)
		}
	}
	if job.Reason != "" {
		text += ": " + job.Reason
	}
	if job.Cause != nil {
		text += "; " + job.Cause.Detail
	}
	return text
}

// details are the rows of job show.
func details(job api.Job) [][]string {
	var rows [][]string
	add := func(name, value string) {
		if value != "" {
			rows = append(rows, []string{name, value})
		}
	}
	addTime := func(name string, t *time.Time) {
		if t != nil {
			add(name, fullTime(*t))
		}
	}
	add("id", string(job.ID))
	add("name", job.Name)
	add("tenant", job.Tenant)
	if job.Task != nil {
		add("task", fmt.Sprintf("%s of job %s", job.Task, job.Task.Job))
	}
	add("command", job.CommandLine())
	if job.Root != nil {
		add("image", fmt.Sprintf("%s (%.19s)", job.Spec.Image, job.Root.Digest))
	}
	add("network", strings.TrimSpace(job.Spec.Network+" "+job.Address))
	add("state", job.Standing())
	add("reason", job.Reason)
	add("waiting for", job.WaitingFor)
	if job.Cause != nil {
		add("cause", job.Cause.Detail)
	}
	if job.ExitCode != nil {
		add("exit code", strconv.Itoa(*job.ExitCode))
	}
	add("progress", percent(job.Progress))
	add("cpu used", job.CPUTime.String())
	if job.Spec.Work > 0 && job.Stages == nil {
		add("work", job.Spec.Work.String())
	}
	if job.Prediction != nil {
		add("work", job.Prediction.String())
	}
	if job.State == api.Running {
		add("getting", job.Rate.String())
	}
	addTime("submitted", &job.SubmittedAt)
	addTime("started", job.StartedAt)
	addTime("expected", job.ExpectedFinish)
	addTime("finished", job.FinishedAt)
	if job.Deadline != nil {
		add("deadline", fmt.Sprintf("%s (finish %s)", fullTime(*job.Deadline), job.Spec.Finish))
	}
	if r := job.Reservation; r != nil {
		add("reserved", fmt.Sprintf("%s of CPU with boot, from %s", r.Total, fullTime(r.Start)))
	}
	add("host", string(job.Host))
	if job.Placement != nil {
		add("placement", job.Placement.String())
	}
	if job.Spec.Stages == nil {
		add("guest", fmt.Sprintf("%d vCPU, %s of memory, %s of scratch", job.Spec.CPUs, job.Spec.Memory, job.Spec.ScratchSize()))
	}
	add("attempts", strconv.Itoa(job.Attempts))
	for _, routing := range job.Routing {
		add("routing", routing.String())
	}
	for _, output := range job.Outputs {
		add("output", fmt.Sprintf("%s (%s)", output.Name, output.Size))
	}
	return rows
}
