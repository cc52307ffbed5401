package state

import (
	"slices"
	"time"

	"github.com/pacer-vm/pacer/api"
)

// TenantRemoval is that action, as the audit log has it.
const TenantRemoval = "tenant.remove"

// Reconcile makes s, which came from an operator's snapshot, fit to replace the present
// state, and says what that costs.
//
// The snapshot says which jobs and images there are. But what has happened since
// cannot be undone: no job may end or start twice, no tenant, token or host that was shut
// out may come back, and none that was let in is shut out. So where the present
// knows of a job, host or token, its record stands.
func (s *State) Reconcile(at time.Time, present View, isMissing func(tenant string, blob api.Blob) bool) api.Restored {
	c := s.begin(0, at)
	defer c.txn.Commit()
	c.keepWhatHasHappened(present)
	var restored api.Restored
	lose := func(kind api.LossKind, job Job) {
		restored.Losses = append(restored.Losses, api.Loss{Kind: kind, Tenant: job.Tenant, Job: job.ID, State: job.State})
	}
	for job := range present.JobsAfter(0) {
		if _, kept := c.Job(job.ID); !kept {
			restored.Dropped++
			lose(api.LossDropped, job)
		}
	}
	for _, job := range slices.Collect(c.JobsAfter(0)) {
		restored.Jobs++
		if latest, known := present.Job(job.ID); known {
			c.replaceJob(latest, present)
		} else if c.doubt(job) {
			lose(api.LossLost, job)
		}
		missing := func(blob api.Blob) bool { return isMissing(job.Tenant, blob) }
		incomplete := slices.ContainsFunc(job.Blobs(), missing)
		for task := range c.Tasks(job.ID) {
			incomplete = incomplete || slices.ContainsFunc(task.Blobs(), missing)
		}
		if incomplete {
			lose(api.LossMissing, job)
		}
	}
	for event := range present.EventsAfter("") {
		if _, kept := c.Job(event.Job); kept {
			put(c, events, event)
		}
	}
	for image := range present.AllImages() {
		if kept, _ := c.Image(image.Tenant, image.Name); kept.Blob != image.Blob {
			restored.Losses = append(restored.Losses, api.Loss{Kind: api.LossDropped, Tenant: image.Tenant, Image: image.Name})
		}
	}
	for image := range c.AllImages() {
		if isMissing(image.Tenant, image.Blob) {
			restored.Losses = append(restored.Losses, api.Loss{Kind: api.LossMissing, Tenant: image.Tenant, Image: image.Name})
		}
	}
	return restored
}

// keepWhatHasHappened takes from the present all that no restore undoes.
func (c change) keepWhatHasHappened(present View) {
	for removal := range each[Removal](must(present.txn.Get(removals, byID))) {
		if known, _ := c.Removal(removal.Tenant); known.At.Before(removal.At) {
			c.at = removal.At
			c.removeTenant(removal.Tenant, false) // the present has its usage
		}
	}
	for token := range present.Tokens("") {
		put(c, tokens, token)
	}
	for entry := range present.AuditAfter("") {
		put(c, audit, entry)
	}
	for tenant := range each[api.Tenant](must(present.txn.Get(tenants, byID))) {
		if _, kept, _ := find[api.Tenant](c.View, tenants, byID, tenant.Name); !kept {
			put(c, tenants, tenant)
		}
	}
	for host := range present.Hosts() {
		put(c, hosts, host)
	}
	for outage := range present.Outages() {
		put(c, outages, outage)
	}
	for day := range present.DaysFrom("") {
		put(c, days, day)
	}
}

func (c change) replaceJob(job Job, present View) {
	for _, task := range slices.Collect(c.Tasks(job.ID)) { // it may have a second attempt that the present has not
		c.dropJob(*task)
	}
	for task := range present.Tasks(job.ID) {
		c.putJob(*task)
	}
	c.putJob(job)
}

// recover doubts every job, since the end of the log may have been lost.
func (c change) recover() {
	for _, job := range slices.Collect(c.JobsAfter(0)) {
		c.doubt(job)
	}
}

// doubt deals with a job that may have gone on since its record was written, and reports whether that
// ends it. A task that had been given to a host is left to that host, which knows whether it has started
// it. Any other may have run anywhere, so with no retry it must not run now.
func (c change) doubt(job Job) (ended bool) {
	tasks := []*Job{&job}
	if job.Parallel() {
		tasks = slices.Collect(c.Tasks(job.ID))
	}
	for _, task := range tasks {
		switch {
		case task.State != api.Queued:
		case task.Host != "" && !task.Held:
			doubted := *task
			doubted.Doubtful = true
			c.putJob(doubted)
			c.tell(task.Host)
		case *task.Spec.Retries == 0 && (task.Task == nil || !task.Task.Second):
			job.Reason = "the servers lost their record of whether it had run, and it may not be tried again"
			c.end(job, api.Lost)
			return true
		}
	}
	return false
}
