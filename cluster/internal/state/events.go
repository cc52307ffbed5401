package state

import (
	"fmt"
	"iter"
	"strconv"
	"strings"
	"time"

	"github.com/pacer-vm/pacer/api"
)

// Events and usage follow from the changes to jobs. A command from before format 3 leaves
// neither, since a server that has it from a snapshot of its time would not agree.
const eventsSince = 3

// Day is a tenant's usage on one day.
type Day struct {
	Key string `json:"key"` // its date, and its tenant
	api.TenantUsage
}

// EventsAfter yields the events that follow an ID.
func (v View) EventsAfter(id string) iter.Seq[api.Event] {
	return each[api.Event](must(v.txn.LowerBound(events, byID, id+"!")))
}

// EventsChange returns a channel that is closed when there may be another.
func (v View) EventsChange() <-chan struct{} { return must(v.txn.Get(events, byID)).WatchCh() }

// EventsOf yields a job's events, in order.
func (v View) EventsOf(job api.JobID) iter.Seq[api.Event] {
	return each[api.Event](must(v.txn.Get(events, byJob, string(job))))
}

// DaysFrom yields the usage from a date on, by date.
func (v View) DaysFrom(date string) iter.Seq[Day] {
	return each[Day](must(v.txn.LowerBound(days, byID, date)))
}

// lastEventIndex is that of the command that left the latest event, or 0.
func (v View) lastEventIndex() uint64 {
	last, _ := must(v.txn.Last(events, byID)).(*api.Event)
	if last == nil {
		return 0
	}
	digits, _, _ := strings.Cut(last.ID, "-")
	index, _ := strconv.ParseUint(digits, 10, 64) // announce wrote it
	return index
}

func (c change) announce(job *Job, kind api.EventKind, detail string) {
	id := job.ID
	if job.Task != nil {
		id, detail = job.Task.Job, fmt.Sprintf("%s: %s", job.Task, detail)
	}
	*c.announced++
	put(c, events, api.Event{ID: fmt.Sprintf("%012d-%06d", c.index, *c.announced), At: c.at, Kind: kind, Job: id, Tenant: job.Tenant, Detail: detail})
}

// notice records what is news in a job's change.
func (c change) notice(before, job *Job) {
	switch {
	case c.version < eventsSince || before.ID == "" || before.State.Final():
	case job.Attempt > before.Attempt && (job.Task == nil || !job.Task.Second):
		c.announce(job, api.EventRetried, job.Reason)
	case job.Task != nil:
	case job.State.Final():
		if job.Lease == nil {
			if job.Late() && !job.Overdue {
				c.announce(job, api.EventLate, "")
			}
			c.announce(job, api.EventFinished, strings.TrimSuffix(job.Standing()+": "+job.Reason, ": "))
		}
		c.charge(job)
	case job.Overdue && !before.Overdue:
		c.announce(job, api.EventLate, "")
	case job.Overdue: // that says more than its risk
	case job.AtRisk && !before.AtRisk:
		c.announce(job, api.EventAtRisk, "")
	case before.AtRisk && !job.AtRisk:
		c.announce(job, api.EventOnTrack, "")
	}
}

func (c change) charge(job *Job) {
	one := api.TenantUsage{Jobs: 1, CPUTime: job.CPUTime}
	switch {
	case job.State == api.Failed || job.State == api.Lost:
		one.Failed = 1
	case job.State != api.Succeeded || job.OnTime == nil:
	case *job.OnTime:
		one.OnTime = 1
	default:
		one.Late = 1
	}
	key := c.at.UTC().Format(time.DateOnly) + " " + job.Tenant
	day, _, _ := find[Day](c.View, days, byID, key)
	day.Key, day.Tenant = key, job.Tenant
	day.Add(one)
	put(c, days, day)
}

func (c change) overdue(ids []api.JobID) {
	for _, id := range ids {
		if job, live := c.live(id); live {
			job.Overdue = true
			c.putJob(job)
		}
	}
}
