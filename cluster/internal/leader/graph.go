package leader

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/pacer-vm/pacer/admission"
	"github.com/pacer-vm/pacer/admission/stages"
	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/state"
)

// graph is a job as the stages package sees it, beside the records that it was made from.
type graph struct {
	stages.Job
	job     *state.Job
	records [][]*state.Job // by stage and index
}

func (r *round) graphOf(job *state.Job, tasks iter.Seq[*state.Job]) *graph {
	g := &graph{Job: stages.Job{Deadline: job.Spec.Deadline, Finish: job.Spec.Finish}, job: job}
	specs := job.Spec.Graph()
	siblings := -1
	for _, st := range specs {
		siblings += st.Tasks
	}
	indexes := func(names []string) (all []int) {
		for _, name := range names {
			stage, _ := job.StageOf(name)
			all = append(all, stage)
		}
		return all
	}
	for record := range tasks {
		if record.Task == nil || record.Task.Index == 0 && !record.Task.Second {
			st := specs[len(g.Stages)]
			g.Stages = append(g.Stages, stages.Stage{Name: st.Name, After: indexes(st.After), Follows: indexes(st.Follows), Tasks: make([]stages.Task, 0, st.Tasks)})
			g.records = append(g.records, nil)
		}
		stage, task := len(g.Stages)-1, r.taskOf(record)
		task.Siblings, task.Index = siblings, cmp.Or(record.Task, &api.Task{}).Index
		s := &g.Stages[stage]
		if record.Task == nil || !record.Task.Second {
			s.Tasks, g.records[stage] = append(s.Tasks, task), append(g.records[stage], record)
			continue
		}
		first := &s.Tasks[len(s.Tasks)-1]
		switch first.Seconds = record.Attempt; {
		case record.State == api.Succeeded:
			first.Phase, first.Usage = stages.Done, task.Usage
		case record.State.Final():
		case g.records[stage][record.Task.Index].State.Final(): // it is all that is left
			task.Seconds = record.Attempt
			*first, g.records[stage][record.Task.Index] = task, record
		default:
			first.Second = &task
		}
	}
	return g
}

func (r *round) taskOf(record *state.Job) stages.Task {
	heard := r.leader.reportOf(record.Host)
	task := stages.Task{Promise: promiseOf(record, heard), Host: record.Host, Phase: stages.Ready, Usage: record.Usage, Granted: record.Granted}
	// Of a first run, only the most is known.
	if task.Least = task.Work / 3; record.Prediction != nil {
		task.Least, task.Known = stages.Luckiest*task.Typical, record.Prediction.Same
	}
	if task.Known && record.State != api.Running && !record.State.Final() {
		task.Boot = r.History(record.Signature).Boot
	}
	switch {
	case record.State == api.Succeeded:
		task.Phase = stages.Done
		return task
	case record.Held:
		task.Phase = stages.Held
	case record.State == api.Running:
		task.Phase = stages.Running
	}
	if status := heard.of(record); status != nil {
		task.Usage, task.Rate = status.Usage, status.Rate
	}
	if host, placed := r.Host(record.Host); placed {
		s := r.leader.stateOf(host, heard)
		task.Silent = s == api.HostLost || s == api.HostUnknown && !heard.at.IsZero()
	}
	return task
}

// changed yields each task that a decision has changed, after its record.
func (g *graph) changed() iter.Seq2[*state.Job, *stages.Task] {
	return func(yield func(*state.Job, *stages.Task) bool) {
		for stage, records := range g.records {
			for i, record := range records {
				if task := &g.Stages[stage].Tasks[i]; task.Changed && !yield(record, task) {
					return
				}
			}
		}
	}
}

func (r *round) moveOf(task *stages.Task) state.Move {
	return state.Move{
		Task: task.Job, Host: task.Host, Deadline: task.Deadline, Need: task.Work,
		Placement: r.leader.fleet.Explain(r.at, task.Request, task.Host, task.NotBefore),
		Part:      state.Part{Held: task.Phase == stages.Held, NotBefore: task.NotBefore, Staged: task.Staged, Granted: task.Granted},
	}
}

// plans carries out changes on every host that has any.
func (r *round) plans(changes admission.Changes) (plans []state.Plan) {
	for _, host := range slices.Sorted(maps.Keys(changes)) {
		plans = append(plans, *r.plan(host, changes[host]))
	}
	return plans
}

// admitGraph decides on a job of many tasks, and returns the command that stores it.
func (r *round) admitGraph(d *draft) (api.Decision, state.Command) {
	tasks := slices.Clone(d.tasks) // the decision may be asked for again
	g := r.graphOf(&d.Job, func(yield func(*state.Job) bool) {
		for i := 0; i < len(tasks) && yield(&tasks[i]); {
			i++
		}
	})
	decision, changes := g.Admit(r.at, &r.leader.fleet)
	if !decision.Accepted {
		return decision, state.Command{}
	}
	for record, task := range g.changed() {
		record.Moved(r.moveOf(task))
		if p := record.Placement; p != nil {
			decision.Placement = p.With(decision.Placement)
		}
	}
	decision.Forecast = r.forecast(g)
	d.Placement, d.Forecast = decision.Placement, decision.Forecast
	return decision, state.Command{Submit: &d.Job, Tasks: tasks, Plans: r.plans(changes)}
}

// forecast is nil for a best-effort job of whose work nothing is known.
func (r *round) forecast(g *graph) *api.Forecast {
	if slices.ContainsFunc(g.Stages, func(s stages.Stage) bool { return s.Tasks[0].Work == 0 }) {
		return nil
	}
	return new(g.Forecast(r.at, &r.leader.fleet))
}
