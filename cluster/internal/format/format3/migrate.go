package format3

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/state"
	"github.com/pacer-vm/pacer/internal/model"
)

// Migrate returns s in today's model. Its version is at least the one that is given, and above
// every index of the log that a record has.
func (s *State) Migrate(version uint64) *state.View {
	next := state.New()
	for _, r := range s.sorted(func(r *record) bool { return r.Task == nil }) {
		if r.Lease != nil {
			next.Apply(state.PutLease{Lease: leaseOf(r)})
			next.Apply(attemptsOf(r, r.ID, 0)...)
		} else {
			s.migrateJob(next, r)
		}
		version = max(version, r.Order)
	}
	for _, h := range s.hosts {
		next.Apply(h.Host)
		version = max(version, h.Revision)
	}
	for _, event := range s.events {
		if s.jobs[event.Job] != nil {
			next.Apply(event)
		}
		digits, _, _ := strings.Cut(event.ID, "-")
		index, _ := strconv.ParseUint(digits, 10, 64) // one that is no index sets no bound
		version = max(version, index)
	}
	for _, id := range slices.Sorted(maps.Keys(s.audit)) {
		entry := s.audit[id]
		next.Apply(entry)
		if entry.Action == "tenant.remove" {
			next.Apply(state.Removal{Tenant: entry.Target, At: entry.At})
		}
	}
	putAll(next, s.tokens, func(t state.Token) state.Op { return t })
	putAll(next, s.histories, history.migrate)
	putAll(next, s.runs, func(r *state.Run) state.Op { return r })
	putAll(next, s.outages, func(o outage) state.Op { return o.Outage })
	putAll(next, s.tenants, func(t api.Tenant) state.Op { return state.Tenant{Name: t.Name, Quota: t.Quota} })
	putAll(next, s.images, func(i api.Image) state.Op {
		return state.Image{Tenant: i.Tenant, Name: i.Name, Root: i.Root, ImportedAt: i.ImportedAt}
	})
	putAll(next, s.days, func(d day) state.Op {
		d.Date, _, _ = strings.Cut(d.Key, " ")
		return d.Day
	})
	next.Renumber(version + 1)
	return next.Freeze()
}

// putAll puts records that each have their own key, so their order does not matter.
func putAll[K comparable, V any](next *state.State, table map[K]V, convert func(V) state.Op) {
	for _, record := range table {
		next.Apply(convert(record))
	}
}

func (r *record) submission() model.Submission {
	return model.Submission{ID: r.ID, Tenant: r.Tenant, Order: r.Order, At: r.SubmittedAt, Key: r.Key}
}

func (r *record) exit() *model.Exit {
	if r.ExitCode == nil {
		return nil
	}
	return &model.Exit{Code: *r.ExitCode, Signal: r.Signal, OutOfMemory: r.OutOfMemory}
}

func orZero[T any](p *T) T { return *cmp.Or(p, new(T)) }

func leaseOf(r *record) *model.Lease {
	spec := api.LeaseSpec{
		Name: r.Name, Terms: *r.Lease, End: r.Spec.Deadline, Memory: r.Spec.Memory, Image: r.Spec.Image, Scratch: r.Spec.Scratch, Network: r.Spec.Network,
	}
	return &model.Lease{Submission: r.submission(), Spec: spec, Root: r.Root, State: r.State, Reason: r.Reason, EndedAt: orZero(r.FinishedAt)}
}

func (s *State) migrateJob(next *state.State, r *record) {
	job := &model.Job{Submission: r.submission(), Spec: r.Spec, Status: model.Status{
		State: r.State, Deadline: orZero(r.Deadline), AtRisk: r.AtRisk, Overdue: r.Overdue,
		StartedAt: orZero(r.StartedAt), FinishedAt: orZero(r.FinishedAt), Exit: r.exit(),
	}}
	records, roots, stages := []*record{r}, []*api.Root{r.Root}, []api.StageStatus{{}}
	if r.Stages != nil {
		records, roots, stages = s.tasksOf(r), r.Roots, r.Stages
		job.Placement, job.Forecast = r.Placement, r.Forecast
	} else if r.State == api.Succeeded {
		stages[0] = api.StageStatus{Done: 1, Files: len(r.Outputs), FinishedAt: r.FinishedAt}
	}
	graph := r.Spec.Graph()
	indexOf := func(name string) int {
		return slices.IndexFunc(graph, func(st api.Stage) bool { return st.Name == name })
	}
	first := 0
	for i, st := range graph {
		stage := model.Stage{Name: st.Name, First: first, Tasks: st.Tasks, Root: roots[i]}
		for _, name := range st.After {
			stage.After = append(stage.After, indexOf(name))
		}
		for _, name := range st.Follows {
			stage.Follows = append(stage.Follows, indexOf(name))
		}
		job.Stages = append(job.Stages, stage)
		job.Done = append(job.Done, model.StageDone{Tasks: stages[i].Done, Files: stages[i].Files, At: orZero(stages[i].FinishedAt)})
		first += st.Tasks
	}
	for _, task := range records {
		which := cmp.Or(task.Task, &api.Task{Stage: graph[0].Name})
		if !which.Second {
			job.Tasks = append(job.Tasks, model.Task{
				ID: task.ID, Stage: indexOf(which.Stage), Index: which.Index, Signature: task.Signature, Work: task.Work - task.Granted, Prediction: task.Prediction,
			})
		}
		next.Apply(attemptsOf(task, r.ID, len(job.Tasks)-1)...)
	}
	if r.State.Final() {
		_, job.Usage = next.Usage(job, nil)
		job.Reason, job.Usage.CPUTime = r.Reason, r.CPUTime
	}
	next.Apply(state.AddJob{Job: job})
}

// attemptsOf returns a record's series. Of the attempts before the last, format 3 kept only the logs and the latest reason.
func attemptsOf(r *record, owner api.JobID, task int) (ops []state.Op) {
	for number := 1; number <= r.Attempt; number++ {
		a := &model.Attempt{
			ID: model.AttemptID{Series: r.ID, Number: number}, Tenant: r.Tenant, Owner: owner, Task: task, Backup: r.Task != nil && r.Task.Second,
			Demand: r.demand(), Milestones: model.Milestones{Launched: number <= r.Attempts}, Logs: r.Logs[number],
		}
		a.Retries = max(0, *r.Spec.Retries-number+1)
		switch {
		case number == r.Attempt:
			r.describeLast(a)
		case a.Backup:
			a.End = &model.End{Outcome: model.Cancelled}
		case number <= r.Failures:
			a.End = &model.End{Outcome: model.Failed}
		default:
			a.End = &model.End{Outcome: model.Lost}
		}
		if number == r.Attempt-1 && !r.State.Final() {
			a.End.Reason = r.Reason
		}
		ops = append(ops, state.PutAttempt{Attempt: a})
	}
	return ops
}

func (r *record) demand() model.Demand {
	root := orZero(r.Root)
	d := model.Demand{
		Size: model.Resources{CPU: api.Rate(r.Spec.CPUs), Memory: r.Spec.Memory}, Image: root.Blob, Format: root.Format, Network: r.Spec.Network,
		Staged: max(r.Staged, r.Spec.InputSize()), Work: r.Work, Granted: r.Granted, Typical: orZero(r.Prediction).Typical,
		NotBefore: r.NotBefore, Deadline: r.Spec.Deadline, Finish: r.Spec.Finish,
	}
	if r.Lease != nil {
		d.NotBefore, d.Rate = r.Lease.Start, r.Lease.Rate
	}
	return d
}

func (r *record) describeLast(a *model.Attempt) {
	a.Held, a.Host, a.Placement, a.Reservation = r.Held, r.Host, r.Placement, model.Reservation(orZero(r.Reservation))
	a.Withdrawal, a.Unconfirmed = r.Withdrawal, r.Unconfirmed
	a.StartedAt, a.AtRisk, a.Suspended = orZero(r.StartedAt), r.AtRisk, r.Suspended
	if !r.State.Final() {
		return
	}
	a.End = &model.End{At: *r.FinishedAt, Outcome: model.Outcome(r.State), Reason: r.Reason, Usage: r.Usage, Exit: r.exit(), Outputs: r.Outputs}
	a.End.Unreported = r.State == api.Cancelled
	if r.State == api.Failed && r.ExitCode == nil { // format 3 did not tell this from a crash
		a.End.Outcome = model.Killed
	}
}

func (h history) migrate() state.Op {
	migrated := state.History{Key: h.Signature, Curve: h.Curve, Boot: h.Boot, UpdatedAt: h.UpdatedAt}
	for _, work := range h.Runs {
		migrated.Runs = append(migrated.Runs, state.PastRun{Work: work, Input: h.Staged})
	}
	return migrated
}
