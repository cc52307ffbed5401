package scheduler

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/pacer-vm/pacer/admission"
	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/reject"
	"github.com/pacer-vm/pacer/cluster/internal/state"
	"github.com/pacer-vm/pacer/internal/model"
)

// Draft is a job that is yet to be decided on.
type Draft struct {
	Job     *model.Job
	Demands []model.Demand // of each task's first attempt
}

// Predict says what a task of a job's stage will take, from its tenant's other jobs.
type Predict func(job *model.Job, stage, vCPUs int) (api.Prediction, error)

// NewDraft checks a spec, and works out what each of its tasks needs. It is apart from Step
// because a large spec takes long, and needs only a view that is recent.
func NewDraft(view *state.View, sub model.Submission, spec api.JobSpec, predict Predict) (Draft, error) {
	spec, err := normalise(spec)
	if err != nil {
		return Draft{}, reject.Invalid("%w", err)
	}
	d := Draft{Job: &model.Job{Submission: sub, Spec: spec, Status: model.Status{Deadline: spec.Deadline}}}
	for _, st := range spec.Graph() {
		if err := d.addStage(view, st, predict); err != nil {
			if len(spec.Stages) > 0 {
				err = fmt.Errorf("stage %s: %w", st.Name, err)
			}
			return Draft{}, err
		}
	}
	return d, nil
}

func normalise(spec api.JobSpec) (api.JobSpec, error) {
	spec = spec.WithDefaults()
	spec.Deadline = spec.Deadline.UTC()
	if spec.Tasks == 1 {
		spec.Tasks = 0
	}
	if err := spec.Validate(); err != nil {
		return spec, err
	}
	return spec.Sorted()
}

// addStage gives each task a signature of its own, so one that is always heavier than its siblings is known to be.
func (d *Draft) addStage(view *state.View, st api.Stage, predict Predict) error {
	job, spec := d.Job, d.Job.Spec.Of(st)
	root, err := rootOf(view, job.Tenant, spec.Image)
	if err != nil {
		return err
	}
	if root != nil {
		if argv := root.Config.Argv(spec); len(argv) == 0 || argv[0] == "" {
			return reject.Invalid("there is no command to run, and image %s has none of its own", spec.Image)
		}
	}
	index := len(job.Stages)
	stage := model.Stage{Name: st.Name, After: d.indexes(st.After), Follows: d.indexes(st.Follows), First: len(job.Tasks), Tasks: st.Tasks, Root: root}
	job.Stages = append(job.Stages, stage)

	// Its input is taken to be as large as that of the stages before it, until it has been seen.
	own := signatureOf(view.Identity(job.Tenant), spec, root)
	lineage, handed := fmt.Sprint(own, st.Name, st.Tasks, st.After, st.Follows), api.Bytes(0)
	for _, need := range stage.Needs() {
		before := job.Stages[need]
		handed += d.Demands[before.First].Staged * api.Bytes(before.Tasks) / api.Bytes(st.Tasks)
		lineage += job.Tasks[before.First].Signature
	}
	var predicted *api.Prediction
	predictOnce := func() (api.Prediction, error) {
		if predicted != nil {
			return *predicted, nil
		}
		p, err := predict(job, index, spec.CPUs)
		if err == nil {
			predicted = &p
		}
		return p, err
	}
	for i := range st.Tasks {
		task := model.Task{ID: job.ID, Stage: index, Index: i, Signature: own}
		if job.Spec.Parallel() {
			task.ID, task.Signature = model.TaskID(job.ID, len(job.Tasks)), hash(fmt.Append(nil, lineage, " ", i))
		}
		history := view.Histories.Get(task.Signature)
		task.Work, task.Prediction, err = estimate(spec, history.Runs, predictOnce)
		if err != nil {
			return err
		}
		demand := demandOf(spec, root)
		demand.Work = task.Work
		if task.Prediction != nil {
			demand.Typical = task.Prediction.Typical
		}
		demand.Staged += min(handed, api.MaxFileBytes)
		if len(history.Runs) > 0 && len(stage.Needs()) > 0 {
			demand.Staged = history.Staged
		}
		job.Tasks, d.Demands = append(job.Tasks, task), append(d.Demands, demand)
	}
	return nil
}

func (d *Draft) indexes(names []string) (all []int) {
	for _, name := range names {
		all = append(all, slices.IndexFunc(d.Job.Stages, func(st model.Stage) bool { return st.Name == name }))
	}
	return all
}

// rootOf returns nil for no image.
func rootOf(view *state.View, tenant, name string) (*api.Root, error) {
	if name == "" {
		return nil, nil
	}
	image, found := view.Image(tenant, name)
	if !found {
		return nil, reject.Invalid("%w", noImage(name))
	}
	return &image.Root, nil
}

func demandOf(spec api.JobSpec, root *api.Root) model.Demand {
	d := model.Demand{
		Size: model.Resources{CPU: api.Rate(spec.CPUs), Memory: spec.Memory}, Network: spec.Network, Staged: spec.InputSize(),
		Deadline: spec.Deadline, Finish: spec.Finish, Retries: *spec.Retries,
	}
	if root != nil {
		d.Image, d.Format = root.Blob, root.Format
	}
	return d
}

// estimate returns the work to reserve for a task, and what it is expected to take, given the earlier
// runs of the same. It calls predict only if it must.
func estimate(spec api.JobSpec, same []api.CPUTime, predict func() (api.Prediction, error)) (api.CPUTime, *api.Prediction, error) {
	var p api.Prediction
	work := admission.WorkToReserve(spec.Work, same)
	switch {
	case len(same) > 0:
		latest := slices.Sorted(slices.Values(same[max(0, len(same)-3):]))
		p = api.Prediction{Typical: latest[len(latest)/2], Bound: admission.WorkToReserve(api.MaxWork, same), Runs: len(same), Same: true}
	case spec.Work > 0 && !spec.BestEffort():
		return work, nil, nil
	default:
		var err error
		p, err = predict()
		if err != nil && spec.BestEffort() { // it would only have ordered the queue
			return work, nil, nil
		}
		if err != nil {
			return 0, nil, err
		}
	}
	if spec.Work == 0 {
		return p.Bound, new(p), nil
	}
	p.Typical, p.Bound = min(p.Typical, work), min(p.Bound, work)
	return work, new(p), nil
}

// signatureOf is equal for programs that should cost the same: all that may differ is when they are
// due and what they are called. A tenant who declares other work is taken to know of a difference.
// Images are compared by content. Stored histories go by it, so it must not change.
func signatureOf(tenant string, s api.JobSpec, root *api.Root) string {
	if root != nil {
		s.Image = fmt.Sprintf("%q", []string{string(root.Digest), fmt.Sprint(root.Config)})
	}
	s.Name, s.Deadline, s.Finish, s.OnLate, s.OnFail, s.Retries = tenant, time.Time{}, "", "", "", nil
	text, _ := json.Marshal(s) // cannot fail for a valid spec
	return hash(text)
}

func hash(text []byte) string {
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:])
}

// work is what all the draft's tasks reserve.
func (d Draft) work() (total api.CPUTime) {
	for _, demand := range d.Demands {
		total += demand.Work
	}
	return total
}

// attempts returns each task's first, which is held until the job is admitted.
func (d Draft) attempts() []*model.Attempt {
	all := make([]*model.Attempt, len(d.Demands))
	for i, task := range d.Job.Tasks {
		all[i] = &model.Attempt{ID: model.AttemptID{Series: task.ID, Number: 1}, Tenant: d.Job.Tenant, Owner: d.Job.ID, Task: i, Demand: d.Demands[i], Held: true}
	}
	return all
}
