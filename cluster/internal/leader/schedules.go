package leader

import (
	"cmp"
	"context"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/scheduler"
)

// CreateSchedule decides on a schedule and, if it is accepted, stores it.
func (l *Leader) CreateSchedule(ctx context.Context, spec api.ScheduleSpec) (Promised, error) {
	return l.askForSchedule(ctx, spec, func(d scheduler.ScheduleDraft) scheduler.Event[scheduler.Verdict] {
		return scheduler.CreateSchedule{ScheduleDraft: d}
	})
}

// UpdateSchedule does the same for one that exists.
func (l *Leader) UpdateSchedule(ctx context.Context, spec api.ScheduleSpec) (Promised, error) {
	return l.askForSchedule(ctx, spec, func(d scheduler.ScheduleDraft) scheduler.Event[scheduler.Verdict] {
		return scheduler.UpdateSchedule{ScheduleDraft: d}
	})
}

func (l *Leader) askForSchedule(ctx context.Context, spec api.ScheduleSpec, event func(scheduler.ScheduleDraft) scheduler.Event[scheduler.Verdict]) (Promised, error) {
	view, sub := l.Store.View(), submissionOf(ctx, "", spec.Job)
	draft, err := scheduler.NewScheduleDraft(view, sub, spec, l.learner.predictIn(view))
	if err = cmp.Or(err, l.checkNotify(spec.Job)); err != nil {
		return Promised{}, err
	}
	files := spec.Job.AllInputs()
	defer l.pins.pin(sub.Tenant, files)()
	if err := l.requireBlobs(ctx, sub.Tenant, "input %q has not been uploaded", files); err != nil {
		return Promised{}, err
	}
	return l.ask(ctx, func(bool) scheduler.Event[scheduler.Verdict] { return event(draft) })
}

// ResumeSchedule decides on a paused schedule's coming runs.
func (l *Leader) ResumeSchedule(ctx context.Context, name api.ScheduleName) (Promised, error) {
	return l.ask(ctx, func(bool) scheduler.Event[scheduler.Verdict] { return scheduler.ResumeSchedule(name) })
}
