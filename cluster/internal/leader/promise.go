package leader

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/state"
	"github.com/pacer-vm/pacer/internal/wait"
)

// admit decides on a draft, and returns the command that stores it if it is accepted.
func (r *round) admit(d *draft) (decision api.Decision, cmd state.Command) {
	began := time.Now()
	switch decision.Reason = cmp.Or(guestOverQuota(r.View, d), overQuota(r.View, d.Tenant, d.share())); {
	case d.Spec.BestEffort() && r.Queue()+max(1, len(d.tasks)) > api.MaxQueued:
		decision.Reason = fmt.Sprintf("the queue has its limit of %d best-effort jobs", api.MaxQueued)
	case decision.Reason != "":
	case d.Parallel():
		decision, cmd = r.admitGraph(d)
	default:
		plan := r.leader.fleet.Admit(r.at, requestOf(&d.Job))
		decision, cmd = plan.Decision, state.Command{Submit: &d.Job, Plan: r.assign(&d.Job, plan.Host, plan.Reservations)}
		if cmd.Plan != nil {
			decision.Placement = cmd.Plan.Placement
		}
	}
	switch p := d.Prediction; {
	case p != nil && (d.Spec.Work == 0 || d.Spec.BestEffort()):
		decision.Prediction, decision.Reason = p, decision.Reason+fmt.Sprintf(" (%s)", p)
	case p != nil && d.Need < d.Spec.Work:
		decision.Reason += fmt.Sprintf(" (earlier runs show that it needs less than the %s declared)", d.Spec.Work)
	}
	decision.Took = time.Since(began).Seconds()
	return decision, cmd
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
		wait.For(ctx, 50*time.Millisecond)
	}
}

// Plan returns the decision that Submit would make.
func (l *Leader) Plan(ctx context.Context, spec api.JobSpec) (api.Decision, error) {
	job, err := l.newJob(l.State.View(), Caller(ctx).Subject, spec)
	if err != nil {
		return api.Decision{}, err
	}
	return l.ask(ctx, func(r *round) (api.Decision, error) {
		decision, _ := r.admit(&job)
		if alone := job.Job; decision.Accepted && !job.Parallel() {
			alone.Host, alone.Reservation = decision.Host, decision.Reservation
			decision.Forecast = r.forecast(r.graphOf(&alone, slices.Values([]*state.Job{&alone})))
		}
		return decision, nil
	})
}

// Submit decides on a job and, if it is accepted, stores it.
func (l *Leader) Submit(ctx context.Context, key string, spec api.JobSpec) (api.Answer, error) {
	decision, id, err := l.promise(ctx, "job.submit", key, hashOf(spec), func(view state.View, tenant string) (draft, error) { return l.newJob(view, tenant, spec) })
	return l.answer(decision, id, err)
}

// hashOf is equal for requests that have the same fields, however their JSON was laid out.
func hashOf[Spec api.JobSpec | api.LeaseSpec](spec Spec) string {
	text, _ := json.Marshal(spec) // it was read from JSON
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:16])
}

// promise decides on the job or lease that write returns, and stores it if it is
// accepted.
func (l *Leader) promise(ctx context.Context, action, key, request string, write func(state.View, string) (draft, error)) (api.Decision, api.JobID, error) {
	tenant := Caller(ctx).Subject
	job, unfit := write(l.State.View(), tenant)
	if key != "" {
		job.Key, job.Request = key, request
	}
	if unfit == nil {
		if refusal, excess := l.excess(l.State.View(), &job.Job); excess {
			l.metrics.decided(refusal)
			return refusal, "", nil
		}
		files := job.files()
		defer l.pins.pin(tenant, files)()
		unfit = l.requireBlobs(ctx, tenant, "input %q has not been uploaded", files)
	}
	decision, err := l.ask(ctx, func(r *round) (api.Decision, error) {
		if earlier, found := r.JobByKey(tenant, key); found {
			// Format 3 kept no hash, so of its jobs only the route can be compared.
			if cmp.Or(earlier.Request, request) != request || (earlier.Lease != nil) != (action == "lease.create") {
				return api.Decision{}, Invalid("the Idempotency-Key %q was used for another request, which made %s; use a new key for this one", key, earlier.ID)
			}
			job.Job = earlier
			return api.Decision{Accepted: true, Reason: "it was submitted before", Host: job.Host, Placement: job.Placement, Reservation: job.Reservation}, nil
		}
		if _, exists := r.Tenant(tenant); unfit != nil || !exists {
			return api.Decision{}, cmp.Or(unfit, NotFound("tenant", tenant))
		}
		decision, cmd := r.admit(&job)
		if cmd.Audit = Audit(ctx, action, job.ID); !decision.Accepted {
			return decision, nil
		}
		return decision, r.propose(cmd)
	})
	if err == nil {
		l.metrics.decided(decision)
	}
	if decision.Accepted && decision.Host == "" {
		l.dispatchNow.Raise()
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

func (l *Leader) answer(d api.Decision, id api.JobID, err error) (api.Answer, error) {
	if err != nil || !d.Accepted {
		return api.Answer{Decision: d}, err
	}
	job, err := l.Job(id)
	return api.Answer{Decision: d, Job: &job}, err
}
