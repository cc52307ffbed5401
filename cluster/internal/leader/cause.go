package leader

import (
	"cmp"
	"fmt"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/state"
)

// behind reports whether a job, as it is shown, is at risk or has ended late.
func behind(job *api.Job) bool {
	return job.AtRisk && !job.State.Final() || job.Late() && job.State != api.Cancelled
}

// causeOf says why a task is behind. It has what its agent last said.
func causeOf(at time.Time, task *state.Job) *api.Cause {
	cause := func(kind api.CauseKind, format string, args ...any) *api.Cause {
		return &api.Cause{Kind: kind, Detail: fmt.Sprintf(format, args...)}
	}
	allowed, whole := task.Need-task.Granted, task.CPUTime
	if !task.State.Final() && task.Progress >= 0.01 && task.CPUTime >= 1 {
		whole /= api.CPUTime(task.Progress)
	}
	basis := "declared"
	if task.Spec.Work == 0 || allowed < task.Spec.Work {
		basis = "predicted from earlier jobs"
	}
	var ran time.Duration
	if task.StartedAt != nil {
		ran = cmp.Or(task.FinishedAt, &at).Sub(*task.StartedAt)
	}
	switch idle := api.Rate(task.Spec.CPUs).For(ran) - task.CPUTime - task.Waited; {
	case task.CPUTime > allowed:
		return cause(api.CauseWork, "it has used %s of CPU, and %s was %s", task.CPUTime, allowed, basis)
	case whole > 1.02*allowed:
		return cause(api.CauseWork, "its progress shows that it needs about %s of CPU, and %s was %s", whole, allowed, basis)
	case task.Attempt > 1+task.Failures && (task.Task == nil || !task.Task.Second): // one of those is replaced for being slow
		return cause(api.CauseLostHost, "it lost its guest, and had to start again from the beginning")
	case task.Failures > 0:
		return cause(api.CauseRetried, "its program failed, and was run again from the beginning")
	case ran == 0:
		return cause(api.CauseStarved, "its host has not been able to start it in time")
	case idle > task.Waited:
		return cause(api.CauseIdle, "it left its vCPUs idle for %.0f%% of its %s, waiting for something or with too few threads",
			100*float64(idle/api.Rate(task.Spec.CPUs).For(ran)), api.FormatDuration(ran))
	}
	return cause(api.CauseStarved, "its host is short of CPU: it got %s, and waited %s for more", task.CPUTime, task.Waited)
}

// explain says why a job is behind. For one of many tasks it goes by those: the first that has
// passed its work or started again, or else the first that is behind.
func (l *Leader) explain(job *state.Job) (found *api.Cause) {
	view := l.State.View()
	if !job.Parallel() {
		if host, _ := view.Host(job.Host); !host.LostAt.IsZero() && !job.State.Final() {
			return &api.Cause{Kind: api.CauseLostHost, Detail: "its host has been lost, and it may not be tried again"}
		}
		return causeOf(now(), job)
	}
	for stored := range view.Tasks(job.ID) {
		task := l.heard(*stored)
		c := causeOf(now(), &task)
		if c.Detail = fmt.Sprintf("%s: %s", task.Task, c.Detail); c.Kind != api.CauseStarved && c.Kind != api.CauseIdle {
			return c
		}
		if found == nil && behind(&task.Job) && !task.Held {
			found = c
		}
	}
	return cmp.Or(found, &api.Cause{Kind: api.CauseStarved, Detail: "its hosts have too little CPU for the stages that are left"})
}
