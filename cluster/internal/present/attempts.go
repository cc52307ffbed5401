package present

import (
	"cmp"
	"slices"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/model"
)

// Attempts returns those of a job, a task or a lease that have had a guest, or may have, oldest first.
func (p Presenter) Attempts(id api.JobID) []api.Attempt {
	all, shown := p.View.AttemptsOf(id), []api.Attempt{}
	if len(all) == 0 {
		all = p.View.Attempts.Get(id)
	}
	for _, a := range all {
		if a.Launched || !a.Live() && a.End.Outcome == model.Lost {
			shown = append(shown, p.attempt(a))
		}
	}
	began := func(a api.Attempt) time.Time {
		if a.StartedAt == nil && a.End == nil { // it is booting
			return p.Now
		}
		return *cmp.Or(a.StartedAt, a.EndedAt, &time.Time{})
	}
	slices.SortStableFunc(shown, func(a, b api.Attempt) int { return began(a).Compare(began(b)) })
	return shown
}

func (p Presenter) attempt(a *model.Attempt) api.Attempt {
	shown := api.Attempt{
		Number: a.ID.Number, Task: taskOf(p.View.Jobs.Get(a.Owner), a), Host: a.Host, StartedAt: optional(a.StartedAt),
		CPUTime: max(0, p.usage(a).CPUTime-inherited(p.View, a).CPUTime),
	}
	if a.End != nil {
		shown.EndedAt, shown.End, shown.Reason = optional(a.End.At), new(string(a.End.Outcome)), a.End.Reason
		if a.End.Exit != nil {
			shown.ExitCode = &a.End.Exit.Code
		}
	}
	if a.Origin != nil {
		shown.ResumedFrom, shown.Pause = a.Origin.Checkpoint, api.Seconds(a.Origin.Pause.Seconds())
		if a.Origin.Move != 0 {
			shown.MovedFrom = p.View.Attempt(model.AttemptID{Series: a.ID.Series, Number: a.ID.Number - 1}).Host
		}
	}
	for _, c := range p.View.CheckpointsOf(a.ID.Series) {
		if c.Attempt == a.ID.Number {
			shown.Checkpoints = append(shown.Checkpoints, api.Checkpoint{
				Number: c.Number, At: c.At, CPUTime: p.View.Hosts.Get(a.Host).CPUTime(c.Usage.CPUTime), Progress: c.Usage.Progress,
				Size: c.Size, Sent: c.Sent, Pause: c.Pause, Fault: c.Fault,
			})
		}
	}
	return shown
}
