package state

import (
	"slices"
	"time"

	"github.com/pacer-vm/pacer/api"
)

// TenantRemoval is that action, as the audit log has it.
const TenantRemoval = "tenant.remove"

// Reconcile makes s, which came from an operator's snapshot, fit to replace the
// present state. It returns an index above every one that either has used.
//
// The snapshot says which jobs and images there are. But what has happened since
// cannot be undone: no job may end or start twice, no tenant, token or host that was shut
// out may come back, and none that was let in is shut out. So where the present
// knows of a job, host or token, its record stands.
func (s *State) Reconcile(present View, lastIndex uint64) (api.Restored, uint64) {
	c := s.begin(lastIndex+1, time.Time{})
	defer c.txn.Commit()

	taken := ""
	for entry := range c.AuditAfter("") {
		taken = entry.ID
	}
	for entry := range present.AuditAfter(taken) {
		if entry.Action == TenantRemoval { // its name may be another's by now
			c.at = entry.At
			c.removeTenant(entry.Target)
		}
	}

	var restored api.Restored
	for job := range present.JobsAfter(0) {
		if _, kept := c.Job(job.ID); !kept {
			restored.Dropped++
		}
	}
	for _, job := range slices.Collect(c.JobsAfter(0)) {
		if now, known := present.Job(job.ID); known {
			job = now
			for _, task := range slices.Collect(c.Tasks(job.ID)) { // it may have a second attempt that the present has not
				c.dropJob(*task)
			}
			for task := range present.Tasks(job.ID) {
				c.putJob(*task)
				c.index = max(c.index, task.Recall+1)
			}
		} else {
			job = doubted(job)
			for _, task := range slices.Collect(c.Tasks(job.ID)) {
				c.putJob(doubted(*task))
				c.index = max(c.index, task.Recall+1)
			}
		}
		c.putJob(job)
		restored.Jobs, c.index = restored.Jobs+1, max(c.index, job.Order+1, job.Recall+1)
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
	for event := range present.EventsAfter("") {
		if _, kept := c.Job(event.Job); kept {
			put(c, events, event)
		}
	}
	c.index = max(c.index, c.lastEventIndex()+1)
	all := slices.Collect(c.Hosts())
	for _, host := range all {
		c.index = max(c.index, host.Revision+1)
	}
	for _, host := range all {
		c.replan(host)
	}
	return restored, c.index
}

func doubted(job Job) Job {
	job.Doubtful = job.State == api.Queued && job.Host != "" && !job.Held
	return job
}
