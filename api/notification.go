package api

import (
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/pacer-vm/pacer/internal/rest"
)

// NotificationType is what a notification is about.
type NotificationType string

// The types. A job that fails sends both JobFailed and JobFinished.
const (
	JobAtRisk       NotificationType = "job.at_risk"
	JobLate         NotificationType = "job.late"
	JobFailed       NotificationType = "job.failed"
	JobRefused      NotificationType = "job.refused"
	JobFinished     NotificationType = "job.finished"
	ScheduleRefused NotificationType = "schedule.refused" // its coming runs no longer fit, or one was skipped
	ScheduleOnTrack NotificationType = "schedule.on_track"
)

// Notification is the body that is posted to a job's Notify, as the Standard Webhooks specification lays it out.
type Notification struct {
	Type      NotificationType `json:"type"`
	Timestamp time.Time        `json:"timestamp"`
	Data      News             `json:"data"`
}

// News is what has happened, and to what.
type News struct {
	Tenant   string     `json:"tenant"`
	Job      JobID      `json:"job,omitempty"`
	Name     string     `json:"name,omitempty"`
	Schedule string     `json:"schedule,omitempty"`
	State    State      `json:"state,omitempty"`
	Deadline *time.Time `json:"deadline,omitempty"`
	OnTime   *bool      `json:"on_time,omitempty"`
	Detail   string     `json:"detail,omitempty"`
}

// Delivery is a notification that its destination has yet to take.
type Delivery struct {
	ID           string       `json:"id" doc:"Its webhook-id header."`
	URL          string       `json:"url"`
	Notification Notification `json:"notification"`
	Tries        int          `json:"tries" doc:"By the present leader."`
	Fault        string       `json:"fault,omitempty" doc:"Why the last one failed."`
}

// ParseNotifyURL reads where notifications may go. Its errors do not quote the URL, which may hold a token.
func ParseNotifyURL(text string) (*url.URL, error) {
	const longest = 2000
	u, err := url.Parse(text)
	switch {
	case err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Hostname() == "" || len(text) > longest:
		return nil, errors.New("notifications need an https or http URL, such as https://hooks.example.com/pacer")
	case u.User != nil:
		return nil, errors.New("a URL for notifications cannot have a user or a password; they are signed instead")
	case slices.ContainsFunc(strings.Split(u.Path, "/"), func(s string) bool { return strings.HasPrefix(s, "..") || strings.Contains(s, `\`) }):
		return nil, errors.New(`a URL for notifications cannot have .. or \ in its path`)
	}
	return u, nil
}

// SigningKey is what the caller's notifications to one URL are signed with.
type SigningKey struct {
	URL string `json:"url"`
	Key string `json:"key" required:"false" readOnly:"true" doc:"whsec_ and base64, as Standard Webhooks libraries take it."`
}

// SigningKey returns that of a URL. It is the same each time.
func (c *Client) SigningKey(ctx context.Context, to string) (SigningKey, error) {
	return rest.Post[SigningKey](ctx, c.rest, "/v1/notifications/key", nil, SigningKey{URL: to})
}

// Deliveries returns the oldest 500 notifications that have yet to be taken.
func (c *Client) Deliveries(ctx context.Context) ([]Delivery, error) {
	return rest.Call[[]Delivery](ctx, c.rest, rest.Get("/v1/notifications"))
}
