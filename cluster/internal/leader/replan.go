package leader

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/pacer-vm/pacer/admission"
	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/state"
)

func (l *Leader) replanSoon() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// Run puts what has come free to use, until ctx ends.
func (l *Leader) Run(ctx context.Context, log *slog.Logger) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-l.wake:
		case <-ticker.C:
		}
		for more := true; more && ctx.Err() == nil; {
			var err error
			if more, err = l.replan(ctx); err != nil && ctx.Err() == nil {
				log.Warn("replanning", "error", err)
			}
		}
	}
}

// replan makes one improvement, if it finds any. Submissions get in between.
func (l *Leader) replan(ctx context.Context) (improved bool, err error) {
	l.planning.Lock()
	defer l.planning.Unlock()
	at, view := now(), l.state.View()
	cmd, found := improve(at, view, l.readyHosts(at, view))
	if !found {
		return false, nil
	}
	cmd.At = at
	err = l.log.Propose(ctx, cmd)
	return err == nil, err
}

// improve looks for a reserved job that can start sooner, and then for a job
// with no host that can have one: those that lost a guest, then best-effort.
func improve(at time.Time, view state.View, hosts []admission.Host) (state.Command, bool) {
	for _, h := range hosts {
		if sooner := admission.Advance(at, h); len(sooner) > 0 {
			return state.Command{Plan: planOn(view, h.ID, "", sooner)}, true
		}
	}

	var retries, bestEffort []admission.Request
	for job := range view.JobsOn("") {
		request := requestOf(job)
		if job.Spec.BestEffort() {
			// The queue may be long, and a job finds no room where an older one of
			// its size found none.
			if last := len(bestEffort) - 1; last < 0 || bestEffort[last].CPUs != request.CPUs || bestEffort[last].Memory != request.Memory {
				bestEffort = append(bestEffort, request)
			}
			continue
		}
		if job.Spec.OnLate == api.OnLateKill && at.After(job.Spec.Deadline) {
			return state.Command{Stop: &state.Stop{Job: job.ID, State: api.Failed, Reason: "it was still waiting for a host at its deadline"}}, true
		}
		if job.Lease != nil && at.After(job.Spec.Deadline) {
			return state.Command{Stop: &state.Stop{Job: job.ID, State: api.Lost, Reason: "it lost its guest, and no host had room for another"}}, true
		}
		if plan := admission.Admit(at, hosts, request); plan.Accepted {
			return state.Command{Plan: planOn(view, plan.Host, job.ID, plan.Reservations)}, true
		}
		if job.Lease == nil { // which is nothing without its rate
			retries = append(retries, request)
		}
	}
	for _, request := range slices.Concat(retries, bestEffort) {
		if host, ok := admission.Place(at, hosts, request); ok {
			return state.Command{Plan: planOn(view, host, request.Job, nil)}, true
		}
	}
	return state.Command{}, false
}
