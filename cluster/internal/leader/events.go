package leader

import (
	"context"
	"slices"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/state"
)

// Events returns the caller's events that follow an ID, once there are any or ctx has ended.
func (l *Leader) Events(ctx context.Context, after string) api.EventPage {
	page, caller := api.EventPage{Events: []api.Event{}, Next: after}, Caller(ctx)
	for {
		view := l.State.View()
		for event := range view.EventsAfter(page.Next) {
			if page.Next = event.ID; caller.Sees(event.Tenant) {
				page.Events = append(page.Events, event)
			}
			if len(page.Events) == pageSize {
				break
			}
		}
		if len(page.Events) > 0 {
			return page
		}
		select {
		case <-view.EventsChange():
		case <-ctx.Done():
			return page
		}
	}
}

// watchDeadlines puts in the log each job that is still unfinished at its deadline.
func (l *Leader) watchDeadlines(ctx context.Context) error {
	var late []api.JobID
	at := now()
	for job := range l.State.View().Live() {
		if job.Deadline != nil && at.After(*job.Deadline) && !job.Overdue && job.Lease == nil && job.Task == nil {
			late = append(late, job.ID)
		}
	}
	if len(late) == 0 {
		return nil
	}
	return l.decide(ctx, func(r *round) error {
		extended := func(id api.JobID) bool {
			job, _ := r.Job(id)
			return !r.at.After(job.Spec.Deadline)
		}
		return r.propose(state.Command{Overdue: slices.DeleteFunc(late, extended)})
	})
}
