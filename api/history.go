package api

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/pacer-vm/pacer/internal/rest"
)

// Limits of what a cluster learns from.
const (
	// MaxRuns is how many of the latest are kept, beside a few of every tenant's.
	MaxRuns = 50_000
	// MaxOutages is how many of the latest are kept.
	MaxOutages = 100_000
	// MaxImport is the most records in one call.
	MaxImport = 2000
)

// Run is a job that has ended, here or under another scheduler.
type Run struct {
	ID     string `json:"id" maxLength:"255" doc:"As its own scheduler knew it."`
	Tenant string `json:"tenant" maxLength:"255"`
	Kind   string `json:"kind,omitempty" maxLength:"255" doc:"What it ran, such as its name."`
	Queue  string `json:"queue,omitempty" maxLength:"255"`
	CPUs   int    `json:"cpus" minimum:"1"`

	SubmittedAt time.Time `json:"submitted_at"`
	EndedAt     time.Time `json:"ended_at"`
	Wall        float64   `json:"wall_seconds" minimum:"0" doc:"From its start to its end."`
	Requested   float64   `json:"requested_seconds,omitempty" minimum:"0" doc:"The wall time that was asked for, if any."`
	CPUTime     CPUTime   `json:"cpu_seconds,omitempty" minimum:"0" doc:"Of all its CPUs together, if that is known."`
}

// Outage is a time that a host was down. Up is zero while it lasts.
type Outage struct {
	Host string    `json:"host" maxLength:"255" doc:"Its name, or its ID."`
	Down time.Time `json:"down"`
	Up   time.Time `json:"up,omitzero" required:"false"`

	Imported bool `json:"imported,omitempty" readOnly:"true" doc:"It comes from a log, and this cluster did not see it."`
}

// Prediction is the work that a job is expected to take. Its bound is reserved. A job
// that takes more runs on, as one does that has declared too little.
type Prediction struct {
	Typical CPUTime `json:"typical_seconds"`
	Bound   CPUTime `json:"bound_seconds" doc:"Enough for 95% of jobs."`
	Runs    int     `json:"runs" doc:"How many earlier jobs it rests on."`
	Same    bool    `json:"same_job,omitempty" doc:"Those were runs of this very job."`
}

func (p Prediction) String() string {
	basis := fmt.Sprintf("the tenant's latest %d jobs", p.Runs)
	if p.Same {
		basis = fmt.Sprintf("earlier runs of the same job (%d)", p.Runs)
	}
	return fmt.Sprintf("predicted from %s: typically %s, and up to %s", basis, p.Typical, p.Bound)
}

// History is records to learn from.
type History struct {
	Runs    []Run    `json:"runs,omitempty"`
	Outages []Outage `json:"outages,omitempty"`
}

// Imported says what became of them.
type Imported struct {
	Added int `json:"added"`
	Known int `json:"known" doc:"Those that had been imported before."`
	Old   int `json:"too_old" doc:"Those that are older than all that there is room for."`
}

// ImportHistory adds records, and leaves out those that the cluster has already.
func (c *Client) ImportHistory(ctx context.Context, h History) (Imported, error) {
	return rest.Post[Imported](ctx, c.rest, "/v1/history", nil, h)
}

// Outages returns those on record of a host, or with "" of all, the earliest first.
func (c *Client) Outages(ctx context.Context, host string) ([]Outage, error) {
	return rest.Call[[]Outage](ctx, c.rest, rest.Get("/v1/outages?host="+url.QueryEscape(host)))
}

// RemoveOutages removes the imported outage of a host that began at a time, or with the zero time all that were imported. It returns them.
func (c *Client) RemoveOutages(ctx context.Context, host string, down time.Time) ([]Outage, error) {
	query := url.Values{"host": {host}}
	if !down.IsZero() {
		query.Set("down", down.Format(time.RFC3339))
	}
	return rest.Call[[]Outage](ctx, c.rest, rest.Request{Method: http.MethodDelete, Path: "/v1/outages?" + query.Encode()})
}
