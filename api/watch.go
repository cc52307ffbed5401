package api

import (
	"context"
	"fmt"
	"net/url"
	"time"
)

// EventKind is what has happened to a job.
type EventKind string

// The kinds of event.
const (
	EventAtRisk   EventKind = "at_risk"
	EventOnTrack  EventKind = "on_track" // it is no longer at risk
	EventRetried  EventKind = "retried"  // one of its tasks is to be tried again
	EventLate     EventKind = "late"     // its deadline has passed
	EventFinished EventKind = "finished" // in any final state
)

// Event is news of a job. Events are in the log, so none is lost or repeated when the leader changes.
type Event struct {
	ID     string    `json:"id" doc:"They sort in the order that they happened."`
	At     time.Time `json:"at"`
	Kind   EventKind `json:"kind" enum:"at_risk,on_track,retried,late,finished"`
	Job    JobID     `json:"job"`
	Tenant string    `json:"tenant"`
	Detail string    `json:"detail,omitempty"`
}

// EventPage is some events, and where to go on from.
type EventPage struct {
	Events []Event `json:"events"`
	Next   string  `json:"next" doc:"The value of after that gives those that follow."`
}

// Events returns those that follow an ID, or with "" the oldest that are kept. If there are
// none, it waits for one for as long as patience, at most MaxWait.
func (c *Client) Events(ctx context.Context, after string, patience time.Duration) (EventPage, error) {
	return Call[EventPage](ctx, c, get(fmt.Sprintf("/v1/events?after=%s&wait_ms=%d", url.QueryEscape(after), min(patience, MaxWait).Milliseconds())))
}

// TenantUsage is what a tenant's jobs and leases came to. Each counts on the day, in UTC, that it ended.
type TenantUsage struct {
	Tenant  string  `json:"tenant"`
	Jobs    int     `json:"jobs" doc:"Leases too."`
	OnTime  int     `json:"on_time" doc:"Those that had a deadline, and succeeded by it."`
	Late    int     `json:"late" doc:"Those that succeeded after it."`
	Failed  int     `json:"failed" doc:"Those that failed or were lost."`
	CPUTime CPUTime `json:"cpu_seconds" doc:"Of their programs' last attempts."`
}

// Add counts more in u.
func (u *TenantUsage) Add(more TenantUsage) {
	u.Jobs, u.OnTime, u.Late, u.Failed, u.CPUTime = u.Jobs+more.Jobs, u.OnTime+more.OnTime, u.Late+more.Late, u.Failed+more.Failed, u.CPUTime+more.CPUTime
}

// Usage returns that of each tenant that the caller may see, from one day to another, both included.
func (c *Client) Usage(ctx context.Context, from, to time.Time) ([]TenantUsage, error) {
	return Call[[]TenantUsage](ctx, c, get(fmt.Sprintf("/v1/usage?from=%s&to=%s", from.Format(time.DateOnly), to.Format(time.DateOnly))))
}

// MaxOverview is how far down its list an overview goes.
const MaxOverview = 10_000

// Overview is the caller's jobs, those that most need attention first: at risk, running, queued, and then the latest to end.
type Overview struct {
	AtRisk  int   `json:"at_risk"`
	Running int   `json:"running" doc:"Starting ones too."`
	Queued  int   `json:"queued"`
	Ended   int   `json:"ended"`
	Late    int   `json:"late" doc:"Of those that have ended."`
	Jobs    []Job `json:"jobs"`
}

// Overview returns the first so many jobs, and counts them all.
func (c *Client) Overview(ctx context.Context, jobs int) (Overview, error) {
	return Call[Overview](ctx, c, get(fmt.Sprint("/v1/overview?limit=", jobs)))
}

// CauseKind is why a job is late, or at risk.
type CauseKind string

// The causes.
const (
	CauseWork     CauseKind = "work"      // it needs more than was declared or predicted
	CauseLostHost CauseKind = "lost_host" // it had to start again
	CauseStarved  CauseKind = "starved"   // its host did not give it the CPU
	CauseIdle     CauseKind = "idle"      // it did not use the CPU that it had
)

// Cause is the likeliest of those, with the numbers.
type Cause struct {
	Kind   CauseKind `json:"kind" enum:"work,lost_host,starved,idle"`
	Detail string    `json:"detail"`
}
