package state

import (
	"slices"

	"github.com/pacer-vm/pacer/api"
)

// everyone is the name of the tally of all tenants together.
const everyone = "*"

// tally adds up a tenant's jobs, so that no decision has to count them. It follows
// from them, and is not saved.
type tally struct {
	Tenant  string
	work    int64 // in milliseconds, which unlike floats add and subtract exactly
	memory  api.Bytes
	queued  int
	waiting int // for a host
	held    int // best-effort tasks that will wait for one
	live    int
}

func (t tally) share() api.Share {
	return api.Share{Work: api.CPUTime(t.work) / 1000, Memory: t.memory, Queued: t.queued}
}

func (t *tally) add(job Job, sign int) {
	if job.ID == "" || job.State.Final() {
		return
	}
	s := job.Share()
	t.work += int64(sign) * int64(s.Work*1000)
	t.memory += api.Bytes(sign) * s.Memory
	t.queued += sign * s.Queued
	if job.Task == nil {
		t.live += sign
	}
	if job.waiting() {
		t.waiting += sign
	}
	if job.Held && job.Deadline == nil {
		t.held += sign
	}
}

func (v View) tally(tenant string) tally {
	t, _, _ := find[tally](v, tallies, byID, tenant)
	t.Tenant = tenant
	return t
}

// Waiting returns how many jobs have no host.
func (v View) Waiting() int { return v.tally(everyone).waiting }

// Queue is Waiting with the best-effort tasks that are still held, which no reservation limits.
func (v View) Queue() int {
	all := v.tally(everyone)
	return all.waiting + all.held
}

// Unfinished returns how many of a tenant's jobs and leases have not ended.
func (v View) Unfinished(tenant string) int { return v.tally(tenant).live }

func (c change) putJob(job Job) {
	old, _ := c.Job(job.ID)
	c.storeJob(old, job)
	c.notice(&old, &job)
}

func (c change) storeJob(old, job Job) {
	c.recount(job.Tenant, old, job)
	job.Changed = c.index
	put(c, jobs, job)
}

func (c change) dropJob(job Job) {
	for _, task := range slices.Collect(c.Tasks(job.ID)) {
		c.dropJob(*task)
	}
	c.recount(job.Tenant, job, Job{})
	must(c.txn.DeleteAll(events, byJob, string(job.ID)))
	must(0, c.txn.Delete(jobs, &job))
}

func (c change) recount(tenant string, before, after Job) {
	for _, name := range []string{tenant, everyone} {
		old := c.tally(name)
		t := old
		t.add(before, -1)
		if t.add(after, +1); t != old {
			put(c, tallies, t)
		}
	}
}

// removeTenant leaves nothing for a later tenant of the same name to see.
func (c change) removeTenant(name string) {
	for _, job := range slices.Collect(c.JobsAfter(0)) {
		if job.Tenant == name {
			must(c.txn.DeleteAll(histories, byID, job.Signature))
			for _, task := range slices.Collect(c.Tasks(job.ID)) {
				must(c.txn.DeleteAll(histories, byID, task.Signature))
			}
			c.dropJob(job)
		}
	}
	for _, token := range slices.Collect(c.Tokens("")) {
		if token.Subject == name && token.Role != HostRole && token.RevokedAt.IsZero() {
			token.RevokedAt = c.at
			put(c, tokens, token)
		}
	}
	for _, run := range slices.Collect(c.Runs()) {
		if run.Tenant == name {
			must(0, c.txn.Delete(runs, &run))
		}
	}
	for _, day := range slices.Collect(c.DaysFrom("")) {
		if day.Tenant == name {
			must(0, c.txn.Delete(days, &day))
		}
	}
	must(c.txn.DeleteAll(images, byID+"_prefix", name, ""))
	must(c.txn.DeleteAll(tenants, byID, name))
	must(c.txn.DeleteAll(tallies, byID, name))
}
