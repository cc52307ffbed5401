package render

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/pacer-vm/pacer/api"
)

// markCritical marks a stage of the critical path.
func markCritical(name string, critical bool) string {
	if critical {
		return "* " + name
	}
	return "  " + name
}

func dependencies(st api.Stage) string {
	var words []string
	if len(st.After) > 0 {
		words = append(words, "after "+strings.Join(st.After, ", "))
	}
	if len(st.Follows) > 0 {
		words = append(words, "follows "+strings.Join(st.Follows, ", "))
	}
	return strings.Join(words, "; ")
}

func (c *Console) stageTable(rows [][]string) {
	c.Line("")
	c.Table(rows)
	c.Line("* is on the critical path")
}

// stages draws how far each stage of a job has come.
func (c *Console) stages(job api.Job) {
	now := time.Now()
	rows := [][]string{{"  STAGE", "PROGRESS", "DONE", "RUNNING", "CPU", "ENDS", "DUE", ""}}
	for i, st := range job.Spec.Graph() {
		stage := job.Stages[i]
		ends := stage.FinishedAt
		var due *time.Time
		if job.Forecast != nil && ends == nil && !job.State.Final() {
			ends = &job.Forecast.Stages[i].Expected
			if job.Deadline != nil {
				due = &job.Forecast.Stages[i].Deadline
			}
		}
		rows = append(rows, []string{
			markCritical(stage.Name, stage.Critical), progressBar(stage.Progress), fmt.Sprintf("%d of %d", stage.Done, stage.Tasks), strconv.Itoa(stage.Running),
			stage.CPUTime.String(), shortTime(ends, now), shortTime(due, now), dependencies(st),
		})
	}
	c.stageTable(rows)
}

// Tasks prints a table of a job's.
func (c *Console) Tasks(tasks []api.Job) {
	now := time.Now()
	rows := [][]string{{"ID", "TASK", "STATE", "PROGRESS", "CPU", "HOST", "ATTEMPTS", "DUE", "FINISHED", ""}}
	for _, task := range tasks {
		rows = append(rows, []string{
			string(task.ID), taskName(task.Task), task.Standing(), percent(task.Progress), task.CPUTime.String(), string(task.Host),
			strconv.Itoa(task.Attempts), shortTime(task.Deadline, now), shortTime(task.FinishedAt, now), task.Reason,
		})
	}
	c.Table(rows)
}

// taskName takes nil for the only task of a job.
func taskName(task *api.Task) string {
	switch {
	case task == nil:
		return api.Task{Stage: api.OnlyStage}.String()
	case task.Second:
		return task.String() + " again"
	}
	return task.String()
}
