package format3

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/state"
	"github.com/pacer-vm/pacer/internal/agentapi"
)

// command is an entry of the log. It has at most one of the fields from AddToken to Collect, and any of those after them.
type command struct {
	V  int
	At time.Time

	AddToken *state.Token `json:"add_token"`
	Register *struct {
		Host    api.HostID
		Machine api.Machine
		Joins   bool
	}
	SetHost *struct {
		Host                    api.HostID
		Draining, Lost, Removed bool
	} `json:"set_host"`
	Recall *struct {
		Job  api.JobID
		Step string
	}
	Submit *record
	Extend *struct {
		Job      api.JobID
		Deadline time.Time
	}
	Update *struct {
		agentapi.AttemptID
		agentapi.Milestones
	}
	Finish *agentapi.Result
	Stop   *struct {
		Job    api.JobID
		State  api.State
		Reason string
		api.Usage
		Logs map[api.Stream]api.Blob
	}
	Overdue      []api.JobID
	SetTenant    *api.Tenant `json:"set_tenant"`
	RemoveTenant string      `json:"remove_tenant"`
	AddImage     *api.Image  `json:"add_image"`
	RemoveImage  *api.Image  `json:"remove_image"`
	Collect      *collection

	Steer   *steering
	Tasks   []*record
	Plan    *plan
	Plans   []plan
	Runs    []*state.Run
	Outages []outage
	Audit   *state.AuditEntry
}

type collection struct {
	Jobs                                          []api.JobID
	Histories, Runs, Outages, Events, Days, Audit []string
}

type steering struct {
	Job    api.JobID
	AtRisk bool `json:"at_risk"`
	Moves  []struct {
		Task      api.JobID
		Host      api.HostID
		Placement *api.Placement
		Deadline  time.Time
		Work      api.CPUTime `json:"need_seconds"`
		taskState
	}
}

type plan struct {
	Host         api.HostID
	After        uint64 // the host's count of plans
	Assign       api.JobID
	Placement    *api.Placement
	Reservations map[api.JobID]api.Reservation
}

// replay is a command being applied.
type replay struct {
	*State
	index     uint64
	at        time.Time
	announced int // how many it has announced
}

// Apply carries out the entry at an index of the log.
func (s *State) Apply(index uint64, entry []byte) error {
	var cmd command
	in := json.NewDecoder(bytes.NewReader(entry))
	in.DisallowUnknownFields()
	if err := in.Decode(&cmd); err != nil {
		return err
	}
	if cmd.Plan != nil {
		cmd.Plans = append([]plan{*cmd.Plan}, cmd.Plans...)
	}
	if s.stale(cmd) {
		return nil
	}
	r := &replay{State: s, index: index, at: cmd.At}
	r.applyToJobs(cmd)
	r.applyToRest(cmd)
	if cmd.Steer != nil {
		r.steer(*cmd.Steer)
	}
	for _, task := range cmd.Tasks {
		r.addTask(task)
	}
	for _, p := range cmd.Plans {
		r.plan(p, cmd.Submit)
	}
	for _, run := range cmd.Runs {
		s.runs[run.Key] = run
	}
	for _, o := range cmd.Outages {
		s.outages[o.Key] = o
	}
	if entry := cmd.Audit; entry != nil {
		entry.ID, entry.At = state.AuditID(cmd.At, index), cmd.At
		s.audit[entry.ID] = entry
	}
	return nil
}

// stale reports whether a command was worked out from an older state, and so did nothing.
func (s *State) stale(cmd command) bool {
	if job := cmd.Submit; job != nil && (s.jobs[job.ID] != nil || s.jobs[s.keys[scoped{job.Tenant, job.Key}]] != nil) {
		return true
	}
	return cmd.Extend != nil && s.live(cmd.Extend.Job) == nil ||
		slices.ContainsFunc(cmd.Plans, func(p plan) bool { return s.hosts[p.Host] == nil || s.hosts[p.Host].Plans != p.After })
}

func (r *replay) applyToJobs(cmd command) {
	switch {
	case cmd.Submit != nil:
		job := cmd.Submit
		job.Order, job.SubmittedAt = r.index, r.at
		job.State, job.Attempt = api.Queued, 1
		r.add(job)
	case cmd.Extend != nil:
		r.change(cmd.Extend.Job, func(job *record) {
			job.setDeadline(cmd.Extend.Deadline)
			job.AtRisk, job.Overdue = false, false
		})
	case cmd.Update != nil:
		r.update(cmd.Update.AttemptID, cmd.Update.Milestones)
	case cmd.Finish != nil:
		r.finish(*cmd.Finish)
	case cmd.Stop != nil && r.live(cmd.Stop.Job) != nil:
		job := r.live(cmd.Stop.Job)
		job.Reason, job.Usage = cmd.Stop.Reason, cmd.Stop.Usage
		job.keepLogs(cmd.Stop.Logs)
		r.end(job, cmd.Stop.State)
	case cmd.Recall != nil:
		r.change(cmd.Recall.Job, func(job *record) {
			switch cmd.Recall.Step {
			case "ask":
				job.Withdrawal = r.index
			case "keep":
				job.Withdrawal = 0
			case "release":
				job.unplace()
			}
		})
	}
	for _, id := range cmd.Overdue {
		r.change(id, func(job *record) { job.Overdue = true })
	}
}

func (r *replay) applyToRest(cmd command) {
	switch {
	case cmd.AddToken != nil:
		r.tokens[cmd.AddToken.Hash] = *cmd.AddToken
	case cmd.Register != nil:
		h := cmp.Or(r.hosts[cmd.Register.Host], &host{})
		h.ID, h.Machine = cmd.Register.Host, cmd.Register.Machine
		if cmd.Register.Joins {
			h.JoinedAt = r.at
		}
		h.Plans++
		r.hosts[h.ID] = h
	case cmd.SetHost != nil && r.hosts[cmd.SetHost.Host] != nil:
		h := r.hosts[cmd.SetHost.Host]
		h.Draining, h.Removed = cmd.SetHost.Draining, cmd.SetHost.Removed
		if cmd.SetHost.Lost {
			h.LostAt = cmp.Or(h.LostAt, r.at)
		} else {
			h.LostAt = time.Time{}
		}
		h.Plans++
		if h.Lost() || h.Removed {
			r.evacuate(h)
		}
	case cmd.SetTenant != nil:
		r.tenants[cmd.SetTenant.Name] = *cmd.SetTenant
	case cmd.RemoveTenant != "":
		r.removeTenant(cmd.RemoveTenant)
	case cmd.AddImage != nil:
		r.images[scoped{cmd.AddImage.Tenant, cmd.AddImage.Name}] = *cmd.AddImage
	case cmd.RemoveImage != nil:
		delete(r.images, scoped{cmd.RemoveImage.Tenant, cmd.RemoveImage.Name})
	case cmd.Collect != nil:
		r.collect(*cmd.Collect)
	}
}

func (r *replay) collect(old collection) {
	for _, id := range old.Jobs {
		if job := r.jobs[id]; job != nil && job.State.Final() {
			r.drop(job)
		}
	}
	deleteAll(r.histories, old.Histories)
	deleteAll(r.runs, old.Runs)
	deleteAll(r.outages, old.Outages)
	deleteAll(r.events, old.Events)
	deleteAll(r.days, old.Days)
	deleteAll(r.audit, old.Audit)
}

func deleteAll[V any](table map[string]V, keys []string) {
	for _, key := range keys {
		delete(table, key)
	}
}

// drop deletes a job and its tasks. Its events stay, and Migrate leaves them out.
func (r *replay) drop(job *record) {
	for _, gone := range append(r.tasksOf(job), job) {
		delete(r.jobs, gone.ID)
	}
}

func (r *replay) removeTenant(name string) {
	for _, job := range r.sorted(func(job *record) bool { return job.Tenant == name }) {
		delete(r.histories, job.Signature)
		delete(r.jobs, job.ID)
	}
	for hash, token := range r.tokens {
		if token.Subject == name && token.RevokedAt.IsZero() {
			token.RevokedAt = r.at
			r.tokens[hash] = token
		}
	}
	maps.DeleteFunc(r.runs, func(_ string, run *state.Run) bool { return run.Tenant == name })
	maps.DeleteFunc(r.days, func(_ string, d day) bool { return d.Tenant == name })
	maps.DeleteFunc(r.images, func(key scoped, _ api.Image) bool { return key.tenant == name })
	delete(r.tenants, name)
}
