package leader

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/pacer-vm/pacer/admission"
	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/state"
)

// MaxQueued is the most jobs that may be waiting for a host.
const MaxQueued = 10_000

// newJob checks a spec and makes the record that it would become.
func newJob(view state.View, tenant string, spec api.JobSpec) (state.Job, error) {
	spec = spec.WithDefaults()
	if err := spec.Validate(); err != nil {
		return state.Job{}, invalid{err}
	}
	job, err := newRecord(view, tenant, spec)
	if err != nil {
		return job, err
	}
	if job.Root != nil {
		if argv := job.Root.Config.Argv(spec); len(argv) == 0 || argv[0] == "" {
			return job, invalid{fmt.Errorf("there is no command to run, and image %s has none of its own", spec.Image)}
		}
	}
	job.Signature = state.Signature(tenant, spec, job.Root)
	job.Need = admission.Needed(spec.Work, view.History(job.Signature).Runs)
	return job, nil
}

// newRecord is the part of a job's record that a lease has too.
func newRecord(view state.View, tenant string, spec api.JobSpec) (state.Job, error) {
	spec.Deadline = spec.Deadline.UTC()
	job := state.Job{Job: api.Job{ID: api.JobID(strings.ToLower(rand.Text()[:10])), Name: spec.Name, Tenant: tenant, Spec: spec}}
	if !spec.BestEffort() {
		job.Deadline = &spec.Deadline
	}
	if spec.Image != "" {
		image, found := view.Image(tenant, spec.Image)
		if !found {
			return job, invalid{noImage(spec.Image)}
		}
		job.Root = &image.Root
	}
	return job, nil
}

func (l *Leader) admit(at time.Time, view state.View, job state.Job) admission.Plan {
	if job.Spec.BestEffort() {
		queued := 0
		for range view.JobsOn("") {
			queued++
		}
		if queued >= MaxQueued {
			return admission.Plan{Decision: api.Decision{Reason: fmt.Sprintf("the queue has its limit of %d best-effort jobs", MaxQueued)}}
		}
	}
	plan := admission.Admit(at, l.readyHosts(at, view), requestOf(job))
	if job.Need < job.Spec.Work && !job.Spec.BestEffort() {
		plan.Reason += fmt.Sprintf(" (earlier runs show that it needs less than the %s declared)", job.Spec.Work)
	}
	return plan
}

// planOn returns the command that carries out reservations worked out from view.
func planOn(view state.View, id api.HostID, assign api.JobID, reservations map[api.JobID]api.Reservation) *state.Plan {
	host, found := view.Host(id)
	if !found {
		return nil
	}
	return &state.Plan{Host: id, After: host.Plans, Assign: assign, Reservations: reservations}
}

// Plan returns the decision that Submit would make.
func (l *Leader) Plan(tenant string, spec api.JobSpec) (api.Decision, error) {
	view := l.state.View()
	job, err := newJob(view, tenant, spec)
	if err != nil {
		return api.Decision{}, err
	}
	return l.admit(now(), view, job).Decision, nil
}

// Submit decides on a job and, if it is accepted, stores it.
func (l *Leader) Submit(ctx context.Context, tenant, key string, spec api.JobSpec) (api.Answer, error) {
	decision, id, err := l.promise(ctx, tenant, key, func(view state.View) (state.Job, error) { return newJob(view, tenant, spec) })
	if err != nil || !decision.Accepted {
		return api.Answer{Decision: decision}, err
	}
	return l.answer(decision, id)
}

// promise decides on the job or lease that draft returns, and stores it if it is
// accepted.
func (l *Leader) promise(ctx context.Context, tenant, key string, draft func(state.View) (state.Job, error)) (api.Decision, api.JobID, error) {
	l.planning.Lock()
	defer l.planning.Unlock()
	at, view := now(), l.state.View()
	if job, found := view.JobByKey(tenant, key); found {
		return api.Decision{Accepted: true, Reason: "it was submitted before", Host: job.Host, Reservation: job.Reservation}, job.ID, nil
	}
	job, err := draft(view)
	if err != nil {
		return api.Decision{}, "", err
	}
	for _, input := range job.Spec.Inputs {
		if !l.blobs.Has(input.Blob) {
			return api.Decision{}, "", invalid{fmt.Errorf("input %q has not been uploaded", input.Name)}
		}
	}
	plan := l.admit(at, view, job)
	if !plan.Accepted {
		return plan.Decision, "", nil
	}
	job.Key = key
	err = l.log.Propose(ctx, state.Command{At: at, Submit: &job, Plan: planOn(view, plan.Host, job.ID, plan.Reservations)})
	if plan.Host == "" {
		l.replanSoon()
	}
	return plan.Decision, job.ID, err
}

// Extend decides on a new deadline for a job and, if it is accepted, stores it.
func (l *Leader) Extend(ctx context.Context, id api.JobID, deadline time.Time) (api.Answer, error) {
	l.planning.Lock()
	defer l.planning.Unlock()
	at, view := now(), l.state.View()
	job, found := view.Job(id)
	switch {
	case !found:
		return api.Answer{}, noJob(id)
	case job.State.Final():
		return api.Answer{}, invalid{fmt.Errorf("job %s has ended: it is %s", id, job.State)}
	case job.Lease != nil:
		return api.Answer{}, invalid{fmt.Errorf("%s is a lease, whose end cannot be moved", id)}
	case job.Spec.BestEffort():
		return api.Answer{}, invalid{errors.New("a best-effort job has no deadline to move")}
	case deadline.IsZero():
		return api.Answer{}, invalid{errors.New("a deadline can be moved, but not taken away")}
	}

	var plan admission.Plan
	deadline = deadline.UTC()
	if host, placed := view.Host(job.Host); placed {
		r := l.reportOf(host.ID)
		plan = admission.Extend(at, describe(at, view, host, r), promiseOf(job, r), deadline)
	} else {
		job.Spec.Deadline = deadline
		plan = l.admit(at, view, job)
	}
	if !plan.Accepted {
		return api.Answer{Decision: plan.Decision}, nil
	}
	cmd := state.Command{At: at, Extend: &state.Extension{Job: id, Deadline: deadline}, Plan: planOn(view, plan.Host, id, plan.Reservations)}
	if err := l.log.Propose(ctx, cmd); err != nil {
		return api.Answer{}, err
	}
	return l.answer(plan.Decision, id)
}

func (l *Leader) answer(d api.Decision, id api.JobID) (api.Answer, error) {
	job, err := l.Job(id)
	return api.Answer{Decision: d, Job: &job}, err
}
