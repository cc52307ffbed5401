package commands

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/pacer-vm/pacer/api"
)

// onPath marks a stage of the critical path.
func onPath(name string, critical bool) string {
	if critical {
		return "* " + name
	}
	return "  " + name
}

func needsOf(st api.Stage) string {
	var words []string
	if len(st.After) > 0 {
		words = append(words, "after "+strings.Join(st.After, ", "))
	}
	if len(st.Follows) > 0 {
		words = append(words, "follows "+strings.Join(st.Follows, ", "))
	}
	return strings.Join(words, "; ")
}

// within says how long from now something is expected to take.
func within(f api.Finishes, now time.Time) string {
	from := func(t time.Time) string { return api.FormatDuration(max(0, t.Sub(now))) }
	return fmt.Sprintf("in %s (%s to %s)", from(f.Expected), from(f.Earliest), from(f.Latest))
}

// showForecast draws the completion-time model's answer, stage by stage if there is more than one task.
func (s *session) showForecast(spec api.JobSpec, f *api.Forecast) {
	now := time.Now()
	if s.line("expected to finish %s", within(f.Finishes, now)); !spec.Parallel() {
		return
	}
	graph, rows := spec.Graph(), [][]string{{"  STAGE", "TASKS", "WAVES", "EXPECTED TO END", "DUE", ""}}
	for _, stage := range f.Stages {
		due := "-"
		if !stage.Deadline.IsZero() {
			due = shortTime(&stage.Deadline, now)
		}
		st := graph[slices.IndexFunc(graph, func(st api.Stage) bool { return st.Name == stage.Name })]
		rows = append(rows, []string{onPath(stage.Name, stage.Critical), strconv.Itoa(stage.Tasks), strconv.Itoa(stage.Waves), within(stage.Finishes, now), due, needsOf(st)})
	}
	s.stageTable(rows)
}

func (s *session) stageTable(rows [][]string) {
	s.line("")
	s.table(rows)
	s.line("* is on the critical path")
}

// showStages draws how far each stage of a job has come.
func (s *session) showStages(job api.Job) {
	now, rows := time.Now(), [][]string{{"  STAGE", "PROGRESS", "DONE", "RUNNING", "CPU", "ENDS", "DUE", ""}}
	for i, st := range job.Spec.Graph() {
		stage := job.Stages[i]
		ends, due := stage.FinishedAt, (*time.Time)(nil)
		if job.Forecast != nil && ends == nil && !job.State.Final() {
			if ends = &job.Forecast.Stages[i].Expected; job.Deadline != nil {
				due = &job.Forecast.Stages[i].Deadline
			}
		}
		rows = append(rows, []string{
			onPath(stage.Name, stage.Critical), bar(stage.Progress), fmt.Sprintf("%d of %d", stage.Done, stage.Tasks), strconv.Itoa(stage.Running),
			stage.CPUTime.String(), shortTime(ends, now), shortTime(due, now), needsOf(st),
		})
	}
	s.stageTable(rows)
}

func (s *session) listTasks(tasks []api.Job) {
	rows, now := [][]string{{"ID", "TASK", "STATE", "PROGRESS", "CPU", "HOST", "ATTEMPTS", "DUE", "FINISHED", ""}}, time.Now()
	for _, task := range tasks {
		name := api.OnlyStage + "/0"
		if task.Task != nil {
			if name = task.Task.String(); task.Task.Second {
				name += " again"
			}
		}
		rows = append(rows, []string{
			string(task.ID), name, task.Standing(), percent(task.Progress), task.CPUTime.String(), string(task.Host),
			strconv.Itoa(task.Attempts), shortTime(task.Deadline, now), shortTime(task.FinishedAt, now), task.Reason,
		})
	}
	s.table(rows)
}

func taskFlag() cli.Flag {
	return &cli.StringFlag{Name: "task", Usage: "only those of `TASK`: STAGE/INDEX, or an index if there is one stage"}
}

// narrowed has an action work on the task that --task names, if it is given. Of two attempts
// at it, that is the one that succeeded.
func narrowed(action func(*cli.Context, *api.Client, api.Job) error) cli.ActionFunc {
	return withJob(func(c *cli.Context, client *api.Client, job api.Job) error {
		if !c.IsSet("task") {
			return action(c, client, job)
		}
		name, graph := strings.TrimSpace(c.String("task")), job.Spec.Graph()
		if len(graph) == 1 && !strings.Contains(name, "/") {
			name = graph[0].Name + "/" + name
		}
		tasks, err := api.Retry(c.Context, briefly, func() ([]api.Job, error) { return client.Tasks(c.Context, job.ID) })
		if err != nil {
			return err
		}
		tasks = slices.DeleteFunc(tasks, func(t api.Job) bool {
			if t.Task == nil {
				t.Task = &api.Task{Stage: api.OnlyStage}
			}
			return !strings.EqualFold(t.Task.String(), name) || t.Task.Second && t.State != api.Succeeded
		})
		if len(tasks) == 0 {
			return fmt.Errorf("job %s has no task %q; `pacer job tasks %[1]s` lists them", job.ID, c.String("task"))
		}
		return action(c, client, tasks[len(tasks)-1])
	})
}
