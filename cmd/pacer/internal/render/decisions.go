package render

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/pacer-vm/pacer/api"
)

// Plan prints the decision on a job that would be accepted.
func (c *Console) Plan(spec api.JobSpec, decision api.Decision) {
	c.Line("would be accepted: %s", decision.Reason)
	if !spec.BestEffort() {
		c.Line("deadline: %s", FullTime(spec.Deadline))
	}
	if decision.Assumes != "" {
		c.Line("assumes: %s", decision.Assumes)
	}
	if decision.Placement != nil {
		c.Line("placement: %s", decision.Placement)
	}
	if decision.Forecast != nil {
		c.forecast(spec, decision.Forecast)
	}
}

// Refusal gives the reason for one, and what would fit. printf is a Console's Say or Line.
func Refusal(d api.Decision, printf func(string, ...any)) {
	local := func(t *time.Time) string { return t.Local().Format(time.RFC3339) }
	until := func(t *time.Time) string { return api.FormatDuration(time.Until(*t).Round(time.Second)) }
	printf("refused: %s", d.Reason)
	switch {
	case d.RetryAt != nil:
		printf("try again in %s", until(d.RetryAt))
	case d.EarliestStart != nil:
		printf("earliest that fits: --start %s --end %s", local(d.EarliestStart), local(d.EarliestDeadline))
	case d.EarliestDeadline != nil:
		printf("earliest deadline that fits: %s (in %s)", local(d.EarliestDeadline), until(d.EarliestDeadline))
	}
}

// forecast prints when a job should end, stage by stage if there is more than one task.
func (c *Console) forecast(spec api.JobSpec, f *api.Forecast) {
	now := time.Now()
	c.Line("expected to finish %s", finishRange(f.Finishes, now))
	if !spec.Parallel() {
		return
	}
	graph := spec.Graph()
	rows := [][]string{{"  STAGE", "TASKS", "WAVES", "EXPECTED TO END", "DUE", ""}}
	for _, stage := range f.Stages {
		due := "-"
		if !stage.Deadline.IsZero() {
			due = shortTime(&stage.Deadline, now)
		}
		st := graph[slices.IndexFunc(graph, func(st api.Stage) bool { return st.Name == stage.Name })]
		rows = append(rows, []string{markCritical(stage.Name, stage.Critical), strconv.Itoa(stage.Tasks), strconv.Itoa(stage.Waves), finishRange(stage.Finishes, now), due, dependencies(st)})
	}
	c.stageTable(rows)
}

// finishRange says how long from now something is expected to take.
func finishRange(f api.Finishes, now time.Time) string {
	from := func(t time.Time) string { return api.FormatDuration(max(0, t.Sub(now))) }
	return fmt.Sprintf("in %s (%s to %s)", from(f.Expected), from(f.Earliest), from(f.Latest))
}
