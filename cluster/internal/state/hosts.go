package state

import (
	"maps"
	"slices"
	"time"

	"github.com/pacer-vm/pacer/api"
)

// tell wakes a host's agent.
func (c change) tell(id api.HostID) {
	if host, found := c.Host(id); found {
		c.putHost(host)
	}
}

// replan stores a host, and makes any plan that was worked out before stale.
func (c change) replan(host Host) {
	host.Plans++
	c.putHost(host)
}

func (c change) putHost(host Host) {
	host.Revision = c.index
	if put(c, hosts, host); !slices.Contains(*c.told, host.ID) {
		*c.told = append(*c.told, host.ID)
	}
}

func (c change) setHost(s Standing) {
	host, found := c.Host(s.Host)
	if !found {
		return
	}
	switch host.Draining, host.Removed = s.Draining, s.Removed; {
	case !s.Lost:
		host.LostAt = time.Time{}
	case host.LostAt.IsZero():
		host.LostAt = c.at
	}
	if c.replan(host); !s.Lost && !s.Removed {
		return
	}
	// Even a job that is still queued may have started: its host needs no leader for that.
	for _, job := range slices.Collect(c.JobsOn(host.ID)) {
		switch job, live := c.live(job.ID); {
		case !live: // a sibling's end has stopped it
		case job.Held:
			c.unplace(job)
		case job.MayRetry():
			job.Reason = "its host was lost"
			c.requeue(job)
		case s.Removed:
			job.Reason = "its host was removed"
			c.end(job, api.Lost)
		default: // the host may yet come back with its result
			job.AtRisk = job.Deadline != nil
			c.putJob(job)
		}
	}
}

func (c change) recall(r Recall) {
	job, live := c.live(r.Job)
	if !live {
		return
	}
	switch r.Step {
	case Release:
		c.unplace(job)
		return
	case Ask:
		job.Recall = c.index
	case Keep:
		job.Recall = 0
	}
	c.putJob(job)
	c.tell(job.Host)
}

func (c change) plan(p Plan) error {
	host, found := c.Host(p.Host)
	if !found || host.Plans != p.After {
		return ErrStale
	}
	c.replan(host)

	for _, id := range slices.AppendSeq([]api.JobID{p.Assign}, maps.Keys(p.Reservations)) { // each is its own record, so order does not matter
		if job, live := c.live(id); live {
			if job, changed := p.applied(job); changed {
				c.putJob(job)
			}
		}
	}
	return nil
}

// applied returns a job as p leaves it.
func (p Plan) applied(job Job) (_ Job, changed bool) {
	reservation, reserved := p.Reservations[job.ID]
	if job.ID == p.Assign && job.Host == "" {
		job.Host, job.Placement, job.AtRisk, changed = p.Host, p.Placement, job.Deadline != nil && !reserved, true
	}
	if reserved && job.Host == p.Host && (job.Reservation == nil || !job.Reservation.Equal(reservation)) {
		job.Reservation, changed = &reservation, true
	}
	return job, changed
}
