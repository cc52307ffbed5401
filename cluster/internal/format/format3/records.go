// Package format3 reads what the first release stored, and migrates it.
//
// That format had one record for a job, a task, a backup or a lease, and its log had commands whose effects the
// state worked out. So the entries after a snapshot are replayed here as that release did, and the result is
// migrated once. Nothing in this package may change what it makes of the same bytes.
package format3

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/state"
	"github.com/pacer-vm/pacer/internal/model"
)

// Version is this format's.
const Version = 3

// State is what a snapshot and the entries after it add up to.
type State struct {
	jobs      map[api.JobID]*record
	keys      map[scoped]api.JobID // by idempotency key
	hosts     map[api.HostID]*host
	tokens    map[string]state.Token
	tenants   map[string]api.Tenant
	images    map[scoped]api.Image
	histories map[string]history
	runs      map[string]*state.Run
	outages   map[string]outage
	events    map[string]*state.Event
	days      map[string]day
	audit     map[string]*state.AuditEntry
}

// scoped is a name that is unique within a tenant.
type scoped struct{ tenant, name string }

// New returns an empty state.
func New() *State {
	return &State{
		jobs: map[api.JobID]*record{}, keys: map[scoped]api.JobID{}, hosts: map[api.HostID]*host{},
		tokens: map[string]state.Token{}, tenants: map[string]api.Tenant{}, images: map[scoped]api.Image{},
		histories: map[string]history{}, runs: map[string]*state.Run{}, outages: map[string]outage{},
		events: map[string]*state.Event{}, days: map[string]day{}, audit: map[string]*state.AuditEntry{},
	}
}

// record is a lease if it has terms, a task if it names its job, and a job of many tasks if it has stages.
type record struct {
	api.Job
	taskState
	Order       uint64                          `json:"order"`
	Key         string                          `json:"key"`
	Signature   string                          `json:"signature"`
	Work        api.CPUTime                     `json:"need_seconds"`
	Attempt     int                             `json:"attempt"` // the number that may run
	Lease       *api.Terms                      `json:"lease"`
	Withdrawal  uint64                          `json:"recall"`
	Overdue     bool                            `json:"overdue"`
	Failures    int                             `json:"failures"`
	Unconfirmed bool                            `json:"doubtful"`
	Roots       []*api.Root                     `json:"roots"`
	Logs        map[int]map[api.Stream]api.Blob `json:"logs"`
}

type taskState struct {
	Held      bool        `json:"held"`
	NotBefore time.Time   `json:"not_before"`
	Staged    api.Bytes   `json:"staged_bytes"`
	Granted   api.CPUTime `json:"granted_seconds"`
}

type host struct {
	state.Host
	Plans    uint64 `json:"plans"`    // how many it has had; one that was made from an earlier count is stale
	Revision uint64 `json:"revision"` // the index of the last change to its assignments
}

type outage struct {
	Key string `json:"key"`
	state.Outage
}

type day struct {
	Key string `json:"key"` // its date and its tenant
	state.Day
}

// ReadSnapshot reads a snapshot, which has a record on each line.
func ReadSnapshot(r io.Reader) (*State, error) {
	s, in := New(), json.NewDecoder(r)
	in.DisallowUnknownFields()
	for {
		var line struct {
			V       int
			Job     *record
			Host    *host
			Token   *state.Token
			History *history
			Image   *api.Image
			Tenant  *api.Tenant
			Audit   *state.AuditEntry
			Run     *state.Run
			Outage  *outage
			Event   *state.Event
			Day     *day
			End     bool
		}
		err := in.Decode(&line)
		switch {
		case errors.Is(err, io.EOF):
			return nil, io.ErrUnexpectedEOF
		case err != nil:
			return nil, err
		case line.Job != nil:
			s.add(line.Job)
		case line.Host != nil:
			s.hosts[line.Host.ID] = line.Host
		case line.Token != nil:
			s.tokens[line.Token.Hash] = *line.Token
		case line.History != nil:
			s.histories[line.History.Signature] = *line.History
		case line.Image != nil:
			s.images[scoped{line.Image.Tenant, line.Image.Name}] = *line.Image
		case line.Tenant != nil:
			s.tenants[line.Tenant.Name] = *line.Tenant
		case line.Audit != nil:
			s.audit[line.Audit.ID] = line.Audit
		case line.Run != nil:
			s.runs[line.Run.Key] = line.Run
		case line.Outage != nil:
			s.outages[line.Outage.Key] = *line.Outage
		case line.Event != nil:
			s.events[line.Event.ID] = line.Event
		case line.Day != nil:
			s.days[line.Day.Key] = *line.Day
		case line.End:
			return s, nil
		}
	}
}

func (s *State) add(r *record) {
	s.jobs[r.ID] = r
	if r.Key != "" {
		s.keys[scoped{r.Tenant, r.Key}] = r.ID
	}
}

// live returns nil for a record that has ended, or is not there.
func (s *State) live(id api.JobID) *record {
	if r := s.jobs[id]; r != nil && !r.State.Final() {
		return r
	}
	return nil
}

// tasksOf returns the tasks of a job with stages, each followed by any backup of it.
func (s *State) tasksOf(job *record) (tasks []*record) {
	for n := 0; ; n++ {
		task := s.jobs[model.TaskID(job.ID, n)]
		if task == nil {
			return tasks
		}
		tasks = append(tasks, task)
		if backup := s.jobs[model.BackupID(task.ID)]; backup != nil {
			tasks = append(tasks, backup)
		}
	}
}

// sorted returns the records that keep accepts, in the order that the release went through them.
func (s *State) sorted(keep func(*record) bool) []*record {
	all := slices.DeleteFunc(slices.Collect(maps.Values(s.jobs)), func(r *record) bool { return !keep(r) })
	slices.SortFunc(all, func(a, b *record) int { return cmp.Or(cmp.Compare(a.Order, b.Order), cmp.Compare(a.ID, b.ID)) })
	return all
}

// history is what the successful runs of one task had shown.
type history struct {
	Signature string        `json:"signature"`
	Runs      []api.CPUTime `json:"runs"`
	Curve     []float64     `json:"curve"`
	Staged    api.Bytes     `json:"staged_bytes"`
	Boot      api.CPUTime   `json:"boot_cpu_seconds"`
	UpdatedAt time.Time     `json:"updated_at"`
}
