package api

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/pacer-vm/pacer/internal/rest"
)

// Limits of schedules.
const (
	MaxSchedules = 10_000 // for each tenant
	MinInterval  = 10 * time.Second
	// KeptRuns is how many of its latest runs a schedule lists.
	KeptRuns = 100
)

// ScheduleSpec asks for a job to be done again and again.
type ScheduleSpec struct {
	Name   string  `json:"name"`
	Due    string  `json:"due" doc:"When each run is due: five cron fields, or @every and a duration."`
	Zone   string  `json:"tz,omitempty" doc:"The IANA time zone of the cron fields. UTC by default."`
	Window Seconds `json:"window_seconds" doc:"How long before it is due a run may start."`
	Job    JobSpec `json:"job" doc:"It has no deadline of its own."`
}

// Run returns the job that is due at a time.
func (s ScheduleSpec) Run(due time.Time) JobSpec {
	job := s.Job
	job.Deadline = due
	if job.Name == "" {
		job.Name = s.Name
	}
	return job
}

// Validate names what is wrong with a spec, apart from its due times and its zone.
func (s ScheduleSpec) Validate() error {
	switch {
	case s.Due == "":
		return errors.New(`a schedule needs its due times, such as --due "0 6 * * mon-fri"`)
	case !(s.Window >= 1 && s.Window <= Seconds(MaxHorizon.Seconds())):
		return errors.New("a schedule needs a window of at least 1s and at most a year, such as --window 5h")
	case !s.Job.Deadline.IsZero():
		return errors.New("a schedule's runs are due when --due says, so it takes no deadline")
	}
	return errors.Join(ValidateName("schedule", s.Name), s.Run(time.Unix(0, 0)).WithDefaults().Validate())
}

// ScheduleState says whether a schedule's coming runs are promised.
type ScheduleState string

// The states of a schedule.
const (
	Booked   ScheduleState = "booked"
	Unbooked ScheduleState = "unbooked" // its runs no longer fit, and are done as far as there is room
	Paused   ScheduleState = "paused"
)

// Schedule is an accepted ScheduleSpec and what has become of it.
type Schedule struct {
	ScheduleSpec
	Tenant    string    `json:"tenant"`
	CreatedAt time.Time `json:"created_at"`

	State  ScheduleState `json:"state" enum:"booked,unbooked,paused"`
	Reason string        `json:"reason,omitempty" doc:"Why it is unbooked."`

	NextStart *time.Time `json:"next_start" doc:"When the window of the first run that has not begun opens."`
	NextDue   *time.Time `json:"next_due"`
	Reserved  CPUTime    `json:"reserved_seconds" doc:"The work that is reserved for each coming run."`
	Hosts     []HostID   `json:"hosts,omitempty" doc:"Where that is."`

	Runs []ScheduledRun `json:"runs" doc:"The latest, oldest first. In a list of schedules, only the last."`
}

// ScheduledRun is one due time of a schedule. It outlasts its job's own record.
type ScheduledRun struct {
	Due        time.Time  `json:"due"`
	Job        JobID      `json:"job,omitempty" doc:"Empty if the run was skipped."`
	State      State      `json:"state,omitempty"`
	Reason     string     `json:"reason,omitempty" doc:"Why it failed, or was skipped."`
	FinishedAt *time.Time `json:"finished_at,omitempty"`
	Reserved   CPUTime    `json:"reserved_seconds,omitempty"`
	CPUTime    CPUTime    `json:"cpu_seconds,omitempty"`
}

// Margin is how long before it was due a run ended. It is 0 if the run has not, and negative if it was late.
func (r ScheduledRun) Margin() time.Duration {
	if r.FinishedAt == nil {
		return 0
	}
	return r.Due.Sub(*r.FinishedAt)
}

// Standing is a run's state, and what it means for its due time.
func (r ScheduledRun) Standing() string {
	switch {
	case r.Job == "":
		return "skipped"
	case r.State != Succeeded:
		return string(r.State)
	case r.Margin() < 0:
		return FormatDuration(-r.Margin()) + " late"
	}
	return FormatDuration(r.Margin()) + " early"
}

// ScheduleAnswer is the reply to a request that books a schedule's runs. Schedule is set if it was accepted.
// A refusal's EarliestDeadline is the nearest due time that fits, and may be before the one that was asked for.
type ScheduleAnswer struct {
	Decision
	Schedule *Schedule `json:"schedule,omitempty"`
}

// ScheduleName names a schedule. Its tenant may be left out if that is the caller's.
type ScheduleName struct{ Tenant, Name string }

func (n ScheduleName) path(action string) string {
	return itemPath("schedules", n.Name) + action + "?tenant=" + url.QueryEscape(n.Tenant)
}

// CreateSchedule asks for a schedule. Asking again for the very same one changes nothing.
func (c *Client) CreateSchedule(ctx context.Context, spec ScheduleSpec) (ScheduleAnswer, error) {
	return rest.Post[ScheduleAnswer](ctx, c.rest, "/v1/schedules", nil, spec)
}

// UpdateSchedule replaces the spec of one of the caller's schedules. A refusal leaves it as it was.
func (c *Client) UpdateSchedule(ctx context.Context, spec ScheduleSpec) (ScheduleAnswer, error) {
	return rest.Post[ScheduleAnswer](ctx, c.rest, itemPath("schedules", spec.Name)+"/update", nil, spec)
}

// Schedules returns those that the caller may see, by tenant and name.
func (c *Client) Schedules(ctx context.Context) ([]Schedule, error) {
	return rest.Call[[]Schedule](ctx, c.rest, rest.Get("/v1/schedules"))
}

// Schedule returns one as it is now.
func (c *Client) Schedule(ctx context.Context, name ScheduleName) (Schedule, error) {
	return rest.Call[Schedule](ctx, c.rest, rest.Get(name.path("")))
}

// PauseSchedule gives up a schedule's coming runs and their room. A run that has begun goes on.
func (c *Client) PauseSchedule(ctx context.Context, name ScheduleName) (Schedule, error) {
	return rest.Call[Schedule](ctx, c.rest, rest.Request{Method: http.MethodPost, Path: name.path("/pause")})
}

// ResumeSchedule asks for that room again. A refusal leaves the schedule paused.
func (c *Client) ResumeSchedule(ctx context.Context, name ScheduleName) (ScheduleAnswer, error) {
	return rest.Call[ScheduleAnswer](ctx, c.rest, rest.Request{Method: http.MethodPost, Path: name.path("/resume")})
}

// RemoveSchedule removes one, and returns what it was. A run that has begun goes on.
func (c *Client) RemoveSchedule(ctx context.Context, name ScheduleName) (Schedule, error) {
	return rest.Call[Schedule](ctx, c.rest, rest.Request{Method: http.MethodDelete, Path: name.path("")})
}
