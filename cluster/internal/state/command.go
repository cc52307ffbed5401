package state

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/agentapi"
)

// Version is the format of commands and snapshots.
const Version = 4

var (
	// ErrStale rejects a command that was worked out from an older state.
	ErrStale = errors.New("the cluster changed while the decision was made")
	// ErrUnreadable is in the error for a command or snapshot that this program
	// does not understand. The server must stop: to go on would be to diverge.
	ErrUnreadable = errors.New("the stored state is damaged, or was written by a newer Pacer")
)

// Command is an entry of the log. It carries decisions and not requests, so a
// later version that would decide otherwise still replays it the same.
type Command struct {
	At time.Time `json:"at"` // stamped by the leader

	// One of these is set, with or without those that follow.
	AddToken     *Token           `json:"add_token,omitempty"`
	Register     *Registration    `json:"register,omitempty"`
	Submit       *Job             `json:"submit,omitempty"`
	Extend       *Extension       `json:"extend,omitempty"`
	Update       *Update          `json:"update,omitempty"`
	Finish       *agentapi.Result `json:"finish,omitempty"`
	Stop         *Stop            `json:"stop,omitempty"`
	AddImage     *api.Image       `json:"add_image,omitempty"`
	RemoveImage  *api.Image       `json:"remove_image,omitempty"`
	Collect      *Collection      `json:"collect,omitempty"`
	SetHost      *Standing        `json:"set_host,omitempty"`
	Recall       *Recall          `json:"recall,omitempty"`
	SetTenant    *api.Tenant      `json:"set_tenant,omitempty"`
	Overdue      []api.JobID      `json:"overdue,omitempty"`
	RemoveTenant string           `json:"remove_tenant,omitempty"`
	KeepLog      *Log             `json:"keep_log,omitempty"`
	Restore      *RestorePart     `json:"restore,omitempty"`
	Recover      bool             `json:"recover,omitempty"` // entries before this one may be missing

	Steer   *Steering       `json:"steer,omitempty"`
	Tasks   []Job           `json:"tasks,omitempty"`   // that are new
	Runs    []Run           `json:"runs,omitempty"`    // to learn from
	Outages []Outage        `json:"outages,omitempty"` // likewise; each replaces any with its key
	Plan    *Plan           `json:"plan,omitempty"`
	Plans   []Plan          `json:"plans,omitempty"` // where it takes several hosts
	Audit   *api.AuditEntry `json:"audit,omitempty"` // if someone asked for it
}

// Registration adds a host, or changes what it offers.
type Registration struct {
	Host    api.HostID  `json:"host"`
	Machine api.Machine `json:"machine"`
	Joins   bool        `json:"joins,omitempty"` // it is new, and is watched from now
}

// Standing is where a host stands with the cluster. One that becomes lost or is
// removed gives up its jobs, as far as they may be tried again.
type Standing struct {
	Host     api.HostID `json:"host"`
	Draining bool       `json:"draining,omitempty"`
	Lost     bool       `json:"lost,omitempty"`
	Removed  bool       `json:"removed,omitempty"`
}

// Recall is a step in moving a job that has not started.
type Recall struct {
	Job  api.JobID  `json:"job"`
	Step RecallStep `json:"step"`
}

// RecallStep is one of these.
type RecallStep string

// The steps.
const (
	Ask     RecallStep = "ask"     // its agent is to hold it back
	Release RecallStep = "release" // its agent has, so it leaves the host
	Keep    RecallStep = "keep"    // it stays after all
)

// Plan changes what a host has promised.
type Plan struct {
	Host         api.HostID                    `json:"host"`
	After        uint64                        `json:"after"`               // the host's count of plans
	Assign       api.JobID                     `json:"assign,omitempty"`    // a job that has no host yet
	Placement    *api.Placement                `json:"placement,omitempty"` // of that job
	Reservations map[api.JobID]api.Reservation `json:"reservations,omitempty"`
}

// Extension moves a job's deadline.
type Extension struct {
	Job      api.JobID `json:"job"`
	Deadline time.Time `json:"deadline"`
}

// Update records an attempt's milestones. The first says that it has a guest.
type Update struct {
	agentapi.AttemptID
	agentapi.Milestones
}

// Stop ends a job from the server's side.
type Stop struct {
	Job    api.JobID `json:"job"`
	State  api.State `json:"state"`
	Reason string    `json:"reason,omitempty"`
	api.Usage
	Logs map[api.Stream]api.Blob `json:"logs,omitempty"` // of its attempt, as far as they had come
}

// Log is a stream of an attempt that had no result to bring it.
type Log struct {
	agentapi.AttemptID
	Stream api.Stream `json:"stream"`
	api.Blob
}

// Collection forgets jobs that have ended, histories that are out of use, and
// the oldest runs, outages, events, days and entries of the audit log.
type Collection struct {
	Jobs      []api.JobID `json:"jobs,omitempty"`
	Histories []string    `json:"histories,omitempty"`
	Runs      []string    `json:"runs,omitempty"`
	Outages   []string    `json:"outages,omitempty"`
	Events    []string    `json:"events,omitempty"`
	Days      []string    `json:"days,omitempty"`
	Audit     []string    `json:"audit,omitempty"`
}

type envelope struct {
	Version int `json:"v"`
	Command
}

// Encode returns c as it is stored.
func (c Command) Encode() ([]byte, error) { return json.Marshal(envelope{Version, c}) }

func decode(data []byte) (envelope, error) {
	var e envelope
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&e)
	return e, checkFormat(err, e.Version)
}

func checkFormat(err error, version int) error {
	switch {
	case version > Version:
		return fmt.Errorf("%w: its format is version %d, and this program reads up to %d", ErrUnreadable, version, Version)
	case err != nil:
		return fmt.Errorf("%w: %w", ErrUnreadable, err)
	case version < 1:
		return fmt.Errorf("%w: it has no version", ErrUnreadable)
	}
	return nil
}
