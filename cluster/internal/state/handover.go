package state

import (
	"iter"
	"maps"
	"slices"
	"strconv"

	"github.com/pacer-vm/pacer/api"
)

// A task's record has no command and no files: thousands of tasks would each have a copy. They
// follow from its job and from the tasks before it.

// succeeded yields the attempt that counts at each task of some stages that has one. It walks the
// job's tasks, since looking each up by its ID costs far more.
func (v View) succeeded(job *Job, stages []string) iter.Seq[*Job] {
	return func(yield func(*Job) bool) {
		stage, wanted, left := "", false, len(stages)
		for task := range v.Tasks(job.ID) {
			if task.Task.Stage != stage {
				if left == 0 {
					return
				}
				if stage, wanted = task.Task.Stage, slices.Contains(stages, task.Task.Stage); wanted {
					left--
				}
			}
			if wanted && task.State == api.Succeeded && !yield(task) {
				return
			}
		}
	}
}

func (v View) followed(job *Job, stage string, index int) []api.File {
	_, first := job.StageOf(stage)
	return v.Counted(TaskID(job.ID, first+index)).Outputs
}

func below(dir string, f api.File) api.File {
	f.Name = dir + "/" + f.Name
	return f
}

// Handed is how much a task is handed by earlier ones.
type Handed struct {
	Files int
	Size  api.Bytes
}

// Handover returns what each task of a stage has been handed so far.
func (v View) Handover(job *Job, st api.Stage) []Handed {
	each := make([]Handed, 1+st.Tasks) // the first is for every task
	for f := range v.handedTo(job, st) {
		h := &each[1+f.to]
		h.Files, h.Size = h.Files+1, h.Size+f.Size
	}
	for i := range st.Tasks {
		h := &each[1+i]
		h.Files, h.Size = h.Files+each[0].Files, h.Size+each[0].Size
		for _, name := range st.Follows {
			files := v.followed(job, name, i)
			h.Files, h.Size = h.Files+len(files), h.Size+api.TotalSize(files)
		}
	}
	return each[1:]
}

// Manifest says which task of a stage each output of the stages that it comes after is for.
type Manifest map[delivery]bool

type delivery struct {
	digest api.Digest
	to     int
}

// Manifest returns that of a task's stage. It is final once the task has been let go.
func (v View) Manifest(task *Job) Manifest {
	job, st := v.stageOf(task)
	m := Manifest{}
	for f := range v.handedTo(&job, st) {
		m[delivery{f.Digest, f.to}] = true
	}
	return m
}

// IsInput reports whether a blob is among those that Program gives a task, without listing them all.
func (v View) IsInput(task *Job, m Manifest, digest api.Digest) bool {
	job, st := v.stageOf(task)
	among := func(files []api.File) bool {
		return slices.ContainsFunc(files, func(f api.File) bool { return f.Digest == digest })
	}
	return m[delivery{digest, task.Task.Index}] || m[delivery{digest, everyTask}] || among(job.Spec.Inputs) || among(st.Inputs) ||
		slices.ContainsFunc(st.Follows, func(name string) bool { return among(v.followed(&job, name, task.Task.Index)) })
}

func (v View) stageOf(task *Job) (Job, api.Stage) {
	job, _ := v.Job(task.Task.Job)
	stage, _ := job.StageOf(task.Task.Stage)
	return job, job.Spec.Graph()[stage]
}

// Program returns what a record's guest runs, and in which image.
func (v View) Program(task *Job) (api.JobSpec, *api.Root) {
	if task.Task == nil {
		return task.Spec, task.Root
	}
	job, st := v.stageOf(task)
	spec := job.Spec.Of(st)
	spec.Deadline, spec.Finish, spec.OnLate, spec.Retries, spec.Tasks = task.Spec.Deadline, task.Spec.Finish, task.Spec.OnLate, task.Spec.Retries, st.Tasks

	partitions := 1
	for _, next := range job.Spec.Graph() {
		if slices.Contains(next.After, st.Name) {
			partitions = max(partitions, next.Tasks)
		}
	}
	spec.Env = maps.Collect(maps.All(spec.Env))
	spec.Env["PACER_STAGE"], spec.Env["PACER_PARTITIONS"] = st.Name, strconv.Itoa(partitions)

	for f := range v.handedTo(&job, st) {
		if f.to == everyTask || f.to == task.Task.Index {
			spec.Inputs = append(spec.Inputs, below(f.from.String(), f.File))
		}
	}
	for _, name := range st.Follows {
		for _, f := range v.followed(&job, name, task.Task.Index) {
			spec.Inputs = append(spec.Inputs, below(name, f))
		}
	}
	stage, _ := job.StageOf(st.Name)
	return spec, job.Roots[stage]
}

// outputsOf returns those of the stages that no other needs. If that is more than one task's,
// each task's are in a directory of their own.
func (v View) outputsOf(job *Job) (all []api.File) {
	graph := job.Spec.Graph()
	last := slices.DeleteFunc(slices.Clone(graph), func(st api.Stage) bool {
		return slices.ContainsFunc(graph, func(other api.Stage) bool { return slices.Contains(other.Needs(), st.Name) })
	})
	for _, st := range last {
		for from := range v.succeeded(job, []string{st.Name}) {
			for _, f := range from.Outputs {
				if len(last) > 1 || st.Tasks > 1 {
					f = below(from.Task.String(), f)
				}
				all = append(all, f)
			}
		}
	}
	return all
}
