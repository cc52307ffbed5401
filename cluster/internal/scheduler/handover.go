package scheduler

import (
	"fmt"
	"maps"
	"slices"

	"github.com/pacer-vm/pacer/admission/stages"
	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/state"
	"github.com/pacer-vm/pacer/internal/model"
)

// load is how many files a task gets, and their size.
type load struct {
	files int
	size  api.Bytes
}

func (l *load) add(files ...api.File) {
	l.files += len(files)
	l.size += api.TotalSize(files)
}

// handOver sizes the inputs of the tasks that are being let go. It says why, if one cannot have them.
func (s *step) handOver(g *graph) (problem string) {
	job := g.job
	routed := map[int]map[int]load{} // by stage, and then by recipient
	for t := range g.liveTasks() {
		task := job.Tasks[t.attempt.Task]
		if !t.attempt.Held || t.Phase == stages.Held || len(job.Stages[task.Stage].Needs()) == 0 {
			continue
		}
		if routed[task.Stage] == nil {
			if problem := s.unclearParts(job, task.Stage); problem != "" {
				return problem
			}
			routed[task.Stage] = s.loadsOf(job, task.Stage)
		}
		own, shared := routed[task.Stage][task.Index], routed[task.Stage][state.EveryTask]
		all := load{own.files + shared.files, own.size + shared.size}
		all.add(s.Followed(job, task)...)
		if all.files > api.MaxFiles || all.size > api.MaxFileBytes {
			return fmt.Sprintf("task %s would have %d inputs of %s; the limits are %d and %s", job.Label(task), all.files, all.size, api.MaxFiles, api.MaxFileBytes)
		}
		t.Staged = all.size
	}
	return ""
}

func (s *step) loadsOf(job *model.Job, stage int) map[int]load {
	var shared load
	shared.add(job.Spec.Inputs...)
	shared.add(job.Spec.Graph()[stage].Inputs...)
	loads := map[int]load{state.EveryTask: shared}
	for f := range s.RoutedTo(job, stage) {
		l := loads[f.To]
		l.add(f.File)
		loads[f.To] = l
	}
	return loads
}

// unclearParts explains why a stage cannot start, if an earlier one that names no parts has
// written a numbered file for each of its tasks. Either guess could give a wrong result.
func (s *step) unclearParts(job *model.Job, stage int) string {
	type series struct {
		stage              int
		prefix, extensions string
	}
	var order []series
	names := map[series]map[uint64]string{}
	for f := range s.RoutedTo(job, stage) {
		n, numbered := state.ParseNumbered(f.Name)
		if !numbered || f.To != state.EveryTask || len(job.Spec.Stages[f.From.Stage].Parts) > 0 {
			continue
		}
		key := series{f.From.Stage, n.Prefix, n.Extensions}
		if names[key] == nil {
			names[key], order = map[uint64]string{}, append(order, key)
		}
		names[key][n.Number] = f.Name
	}
	st := job.Stages[stage]
	last := uint64(st.Tasks - 1)
	for _, key := range order {
		if found := names[key]; last > 0 && len(found) == st.Tasks && slices.Max(slices.Collect(maps.Keys(found))) == last {
			return fmt.Sprintf("stage %s wrote %q to %q, as many as stage %s has tasks; if each is for one task, name their output "+
				"in %[1]s's parts, and if all are for every task, give it parts: none", job.Stages[key.stage].Name, found[0], found[last], st.Name)
		}
	}
	return ""
}
