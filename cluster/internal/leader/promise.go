package leader

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pacer-vm/pacer/admission"
	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/state"
)

// newJob checks a spec and makes the record that it would become.
func (l *Leader) newJob(view state.View, tenant string, spec api.JobSpec) (state.Job, error) {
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
	if spec.Work > 0 && !spec.BestEffort() {
		return job, nil
	}
	switch job.Prediction, err = l.predict(view, &job); {
	case err != nil && spec.BestEffort(): // it would only have ordered the queue
	case err != nil:
		return job, err
	case spec.Work > 0:
		job.Prediction.Typical, job.Prediction.Bound = min(job.Prediction.Typical, job.Need), min(job.Prediction.Bound, job.Need)
	default:
		job.Need = job.Prediction.Bound
	}
	return job, nil
}

// newRecord is the part of a job's record that a lease has too.
func newRecord(view state.View, tenant string, spec api.JobSpec) (state.Job, error) {
	spec.Deadline = spec.Deadline.UTC()
	job := state.Job{Job: api.Job{ID: api.JobID(newID(10)), Name: spec.Name, Tenant: tenant, Spec: spec}}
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

func newID(length int) string { return strings.ToLower(rand.Text()[:length]) }

func (r *round) admit(job state.Job) admission.Plan {
	began := time.Now()
	var plan admission.Plan
	if job.Spec.BestEffort() && r.Waiting() >= api.MaxQueued {
		plan.Reason = fmt.Sprintf("the queue has its limit of %d best-effort jobs", api.MaxQueued)
	} else if plan.Reason = overQuota(r.View, job); plan.Reason == "" {
		plan = r.leader.fleet.Admit(r.at, requestOf(&job))
	}
	if job.Need < job.Spec.Work && !job.Spec.BestEffort() {
		plan.Reason += fmt.Sprintf(" (earlier runs show that it needs less than the %s declared)", job.Spec.Work)
	}
	if plan.Prediction = job.Prediction; job.Prediction != nil {
		plan.Reason += fmt.Sprintf(" (%s)", job.Prediction)
	}
	if plan.Reservation != nil {
		plan.Placement = r.leader.fleet.Explain(r.at, requestOf(&job), plan.Host, plan.Reservation.Start)
	}
	plan.Took = time.Since(began).Seconds()
	return plan
}

// ask runs a decision. A new leader asks again after a refusal, until it has heard
// from its hosts.
func (l *Leader) ask(ctx context.Context, f func(*round) (api.Decision, error)) (d api.Decision, err error) {
	for {
		premature := l.expecting()
		err = l.decide(ctx, func(r *round) (err error) {
			d, err = f(r)
			return err
		})
		if err != nil || d.Accepted || !premature {
			return d, err
		}
		pause(ctx, 50*time.Millisecond)
	}
}

// Plan returns the decision that Submit would make.
func (l *Leader) Plan(ctx context.Context, spec api.JobSpec) (api.Decision, error) {
	job, err := l.newJob(l.State.View(), Caller(ctx).Subject, spec)
	if err != nil {
		return api.Decision{}, err
	}
	return l.ask(ctx, func(r *round) (api.Decision, error) { return r.admit(job).Decision, nil })
}

// Submit decides on a job and, if it is accepted, stores it.
func (l *Leader) Submit(ctx context.Context, key string, spec api.JobSpec) (api.Answer, error) {
	decision, id, err := l.promise(ctx, "job.submit", key, func(view state.View, tenant string) (state.Job, error) { return l.newJob(view, tenant, spec) })
	return l.answer(decision, id, err)
}

// promise decides on the job or lease that draft returns, and stores it if it is
// accepted.
func (l *Leader) promise(ctx context.Context, action, key string, draft func(state.View, string) (state.Job, error)) (api.Decision, api.JobID, error) {
	l.pinning.RLock()
	defer l.pinning.RUnlock()
	tenant := Caller(ctx).Subject
	job, unfit := draft(l.State.View(), tenant)
	if job.Key = key; unfit == nil {
		if refusal, excess := l.excess(l.State.View(), &job); excess {
			return refusal, "", nil
		}
		unfit = l.requireBlobs(ctx, tenant, "input %q has not been uploaded", job.Spec.Inputs)
	}
	decision, err := l.ask(ctx, func(r *round) (api.Decision, error) {
		if earlier, found := r.JobByKey(tenant, key); found {
			job = earlier
			return api.Decision{Accepted: true, Reason: "it was submitted before", Host: job.Host, Placement: job.Placement, Reservation: job.Reservation}, nil
		}
		if _, exists := r.Tenant(tenant); unfit != nil || !exists {
			return api.Decision{}, cmp.Or(unfit, NotFound("tenant", tenant))
		}
		plan := r.admit(job)
		if !plan.Accepted {
			return plan.Decision, nil
		}
		return plan.Decision, r.propose(state.Command{Submit: &job, Plan: r.assign(&job, plan.Host, plan.Reservations), Audit: Audit(ctx, action, job.ID)})
	})
	if decision.Accepted && decision.Host == "" {
		l.dispatchNow.raise()
	}
	return decision, job.ID, err
}

// requireBlobs fails with a complaint about the first of a tenant's files that is
// not stored.
func (l *Leader) requireBlobs(ctx context.Context, tenant, complaint string, files []api.File) error {
	checks, ctx := errgroup.WithContext(ctx)
	checks.SetLimit(16)
	for _, file := range files {
		checks.Go(func() error {
			has, err := l.Blobs.Has(ctx, tenant, file.Blob)
			if err == nil && !has {
				return Invalid(complaint, file.Name)
			}
			return err
		})
	}
	return checks.Wait()
}

// Extend decides on a new deadline for a job and, if it is accepted, stores it.
func (l *Leader) Extend(ctx context.Context, id api.JobID, deadline time.Time) (api.Answer, error) {
	deadline = deadline.UTC()
	decision, err := l.ask(ctx, func(r *round) (api.Decision, error) {
		job, found := r.Job(id)
		switch {
		case !found:
			return api.Decision{}, NotFound("job", id)
		case job.State.Final():
			return api.Decision{}, Invalid("job %s has ended: it is %s", id, job.State)
		case job.Lease != nil:
			return api.Decision{}, Invalid("%s is a lease, whose end cannot be moved", id)
		case job.Spec.BestEffort():
			return api.Decision{}, Invalid("a best-effort job has no deadline to move")
		case deadline.IsZero():
			return api.Decision{}, Invalid("a deadline can be moved, but not taken away")
		}
		plan := r.extend(job, deadline)
		if !plan.Accepted {
			return plan.Decision, nil
		}
		return plan.Decision, r.propose(state.Command{
			Extend: &state.Extension{Job: id, Deadline: deadline}, Plan: r.assign(&job, plan.Host, plan.Reservations), Audit: Audit(ctx, "job.extend", id),
		})
	})
	return l.answer(decision, id, err)
}

func (r *round) extend(job state.Job, deadline time.Time) admission.Plan {
	host, placed := r.Host(job.Host)
	heard := r.leader.reportOf(host.ID)
	switch s := r.leader.stateOf(host, heard); {
	case !placed:
		job.Spec.Deadline = deadline
		return r.leader.fleet.Admit(r.at, requestOf(&job))
	case s == api.HostUnknown || s == api.HostLost:
		return admission.Plan{Decision: api.Decision{Reason: "its host is not answering"}}
	}
	return admission.Extend(r.at, r.leader.describe(r.at, r.View, host, heard), promiseOf(&job, heard), deadline)
}

func (l *Leader) answer(d api.Decision, id api.JobID, err error) (api.Answer, error) {
	if err != nil || !d.Accepted {
		return api.Answer{Decision: d}, err
	}
	job, err := l.Job(id)
	return api.Answer{Decision: d, Job: &job}, err
}
