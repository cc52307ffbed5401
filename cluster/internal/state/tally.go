package state

import (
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
