package httpapi

import (
	"context"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/leader"
	"github.com/pacer-vm/pacer/cluster/internal/present"
	"github.com/pacer-vm/pacer/cluster/internal/reject"
	"github.com/pacer-vm/pacer/cluster/internal/scheduler"
)

// SchedulePath names a schedule.
type SchedulePath struct {
	Tenant string `query:"tenant" doc:"The caller's own by default."`
	Name   string `path:"name"`
}

func (s Server) scheduleRoutes(readers, writers router) {
	route(writers, "POST /v1/schedules", "create-schedule", "Ask for a schedule. A refusal is an answer, with status 200.",
		func(ctx context.Context, in *struct{ Body api.ScheduleSpec }) (api.ScheduleAnswer, error) {
			p, err := s.Leader.CreateSchedule(ctx, in.Body)
			return s.scheduleAnswer(ctx, api.ScheduleName{Name: in.Body.Name}, p, err)
		})

	type update struct {
		NamePath
		Body api.ScheduleSpec
	}
	route(writers, "POST /v1/schedules/{name}/update", "update-schedule", "Replace a schedule's spec. A refusal is an answer, and leaves it as it was.",
		func(ctx context.Context, in *update) (api.ScheduleAnswer, error) {
			if in.Body.Name != in.Name {
				return api.ScheduleAnswer{}, reject.Invalid("a schedule's name cannot be changed")
			}
			p, err := s.Leader.UpdateSchedule(ctx, in.Body)
			return s.scheduleAnswer(ctx, api.ScheduleName{Name: in.Name}, p, err)
		})

	route(readers, "GET /v1/schedules", "list-schedules", "List schedules.",
		func(ctx context.Context, _ *struct{}) ([]api.Schedule, error) {
			return s.Leader.Present(ctx).Schedules(), nil
		})

	route(readers, "GET /v1/schedules/{name}", "get-schedule", "Show a schedule and its latest runs.",
		func(ctx context.Context, in *SchedulePath) (api.Schedule, error) {
			return s.Leader.Present(ctx).ScheduleNamed(api.ScheduleName(*in))
		})

	route(writers, "POST /v1/schedules/{name}/pause", "pause-schedule", "Give up a schedule's coming runs.",
		withSchedule(s, func(ctx context.Context, name api.ScheduleName) (api.Schedule, error) {
			return decide(ctx, s, scheduler.PauseSchedule(name), present.Presenter.Schedule)
		}))

	route(writers, "POST /v1/schedules/{name}/resume", "resume-schedule", "Ask for them again. A refusal is an answer, and leaves it paused.",
		withSchedule(s, func(ctx context.Context, name api.ScheduleName) (api.ScheduleAnswer, error) {
			p, err := s.Leader.ResumeSchedule(ctx, name)
			return s.scheduleAnswer(ctx, name, p, err)
		}))

	route(writers, "DELETE /v1/schedules/{name}", "remove-schedule", "Remove a schedule. A run that has begun goes on.",
		withSchedule(s, func(ctx context.Context, name api.ScheduleName) (api.Schedule, error) {
			return decide(ctx, s, scheduler.RemoveSchedule(name), present.Presenter.Schedule)
		}))
}

// withSchedule passes on the name of a schedule, if the caller may see its tenant.
func withSchedule[Body any](s Server, handle func(context.Context, api.ScheduleName) (Body, error)) func(context.Context, *SchedulePath) (Body, error) {
	return func(ctx context.Context, in *SchedulePath) (Body, error) {
		name, err := s.Leader.Present(ctx).Resolve(api.ScheduleName(*in))
		if err != nil {
			return *new(Body), err
		}
		return handle(ctx, name)
	}
}

func (s Server) scheduleAnswer(ctx context.Context, name api.ScheduleName, p leader.Promised, err error) (api.ScheduleAnswer, error) {
	answer := api.ScheduleAnswer{Decision: present.Decision(p.Verdict, p.Took)}
	if err != nil || !p.Accepted {
		return answer, err
	}
	schedule, err := s.Leader.Present(ctx).ScheduleNamed(name)
	answer.Schedule = &schedule
	return answer, err
}
