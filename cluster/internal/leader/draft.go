package leader

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/pacer-vm/pacer/admission"
	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/state"
)

// draft is the records that a request would become.
type draft struct {
	state.Job
	tasks []state.Job // none if the job is its own one task
}

func newID(length int) string { return strings.ToLower(rand.Text()[:length]) }

// newJob checks a spec, and works out what each of its tasks needs.
func (l *Leader) newJob(view state.View, tenant string, spec api.JobSpec) (d draft, err error) {
	if spec = spec.WithDefaults(); spec.Tasks == 1 {
		spec.Tasks = 0
	}
	if err = spec.Validate(); err == nil {
		spec, err = spec.Sorted()
	}
	if err != nil {
		return d, invalid{err}
	}
	if !spec.Parallel() {
		if d.Job, err = newTask(view, tenant, spec); err != nil {
			return d, err
		}
		return d, price(view, &d.Job, func() (api.Prediction, error) { return l.predict(view, &d.Job) })
	}

	d.Job = newRecord(tenant, spec)
	for _, st := range spec.Graph() {
		if err := l.addStage(view, &d, st); err != nil && len(spec.Stages) > 0 {
			return d, fmt.Errorf("stage %s: %w", st.Name, err)
		} else if err != nil {
			return d, err
		}
	}
	return d, nil
}

// newRecord is the part of a record that every kind has.
func newRecord(tenant string, spec api.JobSpec) state.Job {
	spec.Deadline = spec.Deadline.UTC()
	job := state.Job{Job: api.Job{ID: api.JobID(newID(10)), Name: spec.Name, Tenant: tenant, Spec: spec}}
	if !spec.BestEffort() {
		job.Deadline = &spec.Deadline
	}
	return job
}

// newGuest is newRecord with the spec's image.
func newGuest(view state.View, tenant string, spec api.JobSpec) (state.Job, error) {
	job := newRecord(tenant, spec)
	if spec.Image != "" {
		image, found := view.Image(tenant, spec.Image)
		if !found {
			return job, invalid{noImage(spec.Image)}
		}
		job.Root = &image.Root
	}
	return job, nil
}

// newTask is newGuest for one that runs a program.
func newTask(view state.View, tenant string, spec api.JobSpec) (state.Job, error) {
	task, err := newGuest(view, tenant, spec)
	if task.Root != nil {
		if argv := task.Root.Config.Argv(spec); len(argv) == 0 || argv[0] == "" {
			return task, Invalid("there is no command to run, and image %s has none of its own", spec.Image)
		}
	}
	task.Signature = state.Signature(view.Owner(tenant), spec, task.Root)
	return task, err
}

// addStage adds a stage's tasks to a draft. Each has a signature of its own, so a task that is always
// heavier than its siblings is known to be.
func (l *Leader) addStage(view state.View, d *draft, st api.Stage) error {
	model, err := newTask(view, d.Tenant, d.Spec.Of(st))
	if err != nil {
		return err
	}
	// Its input is taken to be as large as that of the stages before it, until it has been seen.
	own, handed, lineage := model.Spec.InputSize(), api.Bytes(0), fmt.Sprint(model.Signature, st.Name, st.Tasks, st.After, st.Follows)
	for _, name := range st.Needs() {
		stage, first := d.StageOf(name)
		handed += d.tasks[first].Staged * api.Bytes(d.Stages[stage].Tasks) / api.Bytes(st.Tasks)
		lineage += d.tasks[first].Signature
	}
	d.Stages, d.Roots = append(d.Stages, api.StageStatus{Name: st.Name, Tasks: st.Tasks}), append(d.Roots, model.Root)

	s := model.Spec
	if model.Name = kindOf(&model); len(d.Spec.Stages) > 0 {
		model.Name = strings.TrimSpace(d.Name + " " + st.Name)
	}
	model.Spec = api.JobSpec{
		Deadline: s.Deadline, Work: s.Work, Finish: s.Finish, OnLate: api.OnLateContinue, OnFail: s.OnFail,
		CPUs: s.CPUs, Memory: s.Memory, Scratch: s.Scratch, Retries: s.Retries, Image: s.Image, Network: s.Network,
	}
	if model.Root != nil {
		model.Root = &api.Root{Blob: model.Root.Blob, Format: model.Root.Format}
	}
	predict := sync.OnceValues(func() (api.Prediction, error) { return l.predict(view, &model) })
	for index := range st.Tasks {
		task := model
		task.ID, task.Order = state.TaskID(d.ID, len(d.tasks)), uint64(2*len(d.tasks))
		task.Task, task.Signature = &api.Task{Job: d.ID, Stage: st.Name, Index: index}, state.TaskSignature(lineage, index)
		if task.Held, task.Staged = true, own+min(handed, api.MaxFileBytes); len(view.History(task.Signature).Runs) > 0 {
			task.Staged = view.History(task.Signature).Staged
		}
		if err := price(view, &task, predict); err != nil {
			return err
		}
		d.tasks, d.Need = append(d.tasks, task), d.Need+task.Need
	}
	return nil
}

// price sets the work to reserve for a task, and what it is expected to take. It calls predict only if it must.
func price(view state.View, task *state.Job, predict func() (api.Prediction, error)) error {
	declared, same := task.Spec.Work, view.History(task.Signature).Runs
	task.Need = admission.Needed(declared, same)
	switch {
	case len(same) > 0:
		typical := slices.Sorted(slices.Values(same[max(0, len(same)-3):]))
		task.Prediction = &api.Prediction{Typical: typical[len(typical)/2], Bound: admission.Needed(api.MaxWork, same), Runs: len(same), Same: true}
	case declared > 0 && !task.Spec.BestEffort():
		return nil
	default:
		p, err := predict()
		if err != nil && task.Spec.BestEffort() { // it would only have ordered the queue
			return nil
		} else if err != nil {
			return err
		}
		task.Prediction = &p
	}
	if p := task.Prediction; declared > 0 {
		p.Typical, p.Bound = min(p.Typical, task.Need), min(p.Bound, task.Need)
	} else {
		task.Need = p.Bound
	}
	return nil
}

// share is what a draft would count against its tenant's quota.
func (d *draft) share() api.Share {
	d.State = api.Queued
	all := d.Share()
	for i := range d.tasks {
		s := d.tasks[i].Share()
		all.Work, all.Memory = all.Work+s.Work, all.Memory+s.Memory
	}
	return all
}

// files returns the draft's inputs and images.
func (d *draft) files() []api.File {
	files, seen := d.Spec.AllInputs(), map[api.Digest]bool{}
	for _, root := range append(slices.Clip(d.Roots), d.Root) {
		if root != nil && !seen[root.Digest] {
			files, seen[root.Digest] = append(files, api.File{Name: "its image", Blob: root.Blob}), true
		}
	}
	return files
}
