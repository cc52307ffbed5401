package present

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/model"
)

// behind reports whether a job, as it is shown, is at risk or has ended late.
func behind(job api.Job) bool {
	return job.AtRisk && !job.State.Final() || job.Late() && job.State != api.Cancelled
}

// explain says why a job is behind. It goes by its tasks: the first that has passed its work
// or started again, or else the first that is behind.
func (p Presenter) explain(job *model.Job) (found *api.Cause) {
	for _, series := range p.View.SeriesOf(job.ID) {
		a := p.View.Latest(series)
		c := p.causeOf(job, a)
		c.Detail = job.About(job.Tasks[a.Task], c.Detail)
		if c.Kind != api.CauseStarved && c.Kind != api.CauseIdle || !job.Steered() {
			return c
		}
		if found == nil && !a.Held && behind(p.series(a)) {
			found = c
		}
	}
	return cmp.Or(found, &api.Cause{Kind: api.CauseStarved, Detail: "its hosts have too little CPU for the stages that are left"})
}

// causeOf says why the latest attempt of a series is behind.
func (p Presenter) causeOf(job *model.Job, a *model.Attempt) *api.Cause {
	cause := func(kind api.CauseKind, format string, args ...any) *api.Cause {
		return &api.Cause{Kind: kind, Detail: fmt.Sprintf(format, args...)}
	}
	hadOutcome := func(outcomes ...model.Outcome) bool {
		earlier := p.View.Attempts.Get(a.ID.Series)[:a.ID.Number-1]
		return slices.ContainsFunc(earlier, func(e *model.Attempt) bool { return slices.Contains(outcomes, e.End.Outcome) })
	}
	used, allowed, until := p.usage(a), a.Work-a.Granted, p.Now
	whole := used.CPUTime
	if a.End != nil {
		until = a.End.At
	} else if used.Progress >= 0.01 && used.CPUTime >= 1 {
		whole /= api.CPUTime(used.Progress)
	}
	basis := "declared"
	if declared := cmp.Or(job.Spec.Graph()[job.Tasks[a.Task].Stage].Work, job.Spec.Work); declared == 0 || allowed < declared {
		basis = "predicted from earlier jobs"
	}
	ran := until.Sub(cmp.Or(a.StartedAt, until))
	available := a.Size.CPU.For(ran)
	switch idle := available - used.CPUTime - used.Waited; {
	case a.Live() && p.View.Hosts.Get(a.Host).Lost():
		return cause(api.CauseLostHost, "its host has been lost, and it may not be tried again")
	case used.CPUTime > allowed:
		return cause(api.CauseWork, "it has used %s of CPU, and %s was %s", used.CPUTime, allowed, basis)
	case whole > 1.02*allowed:
		return cause(api.CauseWork, "its progress shows that it needs about %s of CPU, and %s was %s", whole, allowed, basis)
	case hadOutcome(model.Lost, model.Crashed):
		return cause(api.CauseLostHost, "it lost its guest, and had to start again from the beginning")
	case hadOutcome(model.Failed):
		return cause(api.CauseRetried, "its program failed, and was run again from the beginning")
	case ran == 0:
		return cause(api.CauseStarved, "its host has not been able to start it in time")
	case idle > used.Waited:
		return cause(api.CauseIdle, "it left its vCPUs idle for %.0f%% of its %s, waiting for something or with too few threads",
			100*float64(idle/available), api.FormatDuration(ran))
	}
	return cause(api.CauseStarved, "its host is short of CPU: it got %s, and waited %s for more", used.CPUTime, used.Waited)
}
