package leader

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/state"
)

// listed is a job's place in an overview.
type listed struct {
	job   *state.Job
	group int
	when  int64
}

func byAttention(a, b listed) int {
	return cmp.Or(a.group-b.group, cmp.Compare(a.when, b.when), cmp.Compare(a.job.Order, b.job.Order))
}

// Overview counts the caller's jobs whose ID, name or tenant has some text in it, and returns those in a range.
// It sorts only as many as it must, so its cost is little more than one look at each.
func (l *Leader) Overview(ctx context.Context, text string, offset, limit int) api.Overview {
	o, caller, at, text := api.Overview{Jobs: []api.Job{}}, Caller(ctx), now(), strings.ToLower(text)
	var first []listed
	var last *listed // none that comes after it is wanted
	trim := func() {
		if slices.SortFunc(first, byAttention); len(first) > offset+limit {
			first, last = first[:offset+limit], new(first[offset+limit])
		}
	}
	for job := range l.State.View().Latest() {
		if job.Lease != nil || !caller.Sees(job.Tenant) || text != "" && !strings.Contains(strings.ToLower(string(job.ID)+" "+job.Name+" "+job.Tenant), text) {
			continue
		}
		if entry := count(&o, job, at); last == nil || byAttention(entry, *last) < 0 {
			if first = append(first, entry); len(first) > 2*(offset+limit) {
				trim()
			}
		}
	}
	trim()
	for _, entry := range first[min(offset, len(first)):] {
		o.Jobs = append(o.Jobs, l.show(*entry.job))
	}
	return o
}

func count(o *api.Overview, job *state.Job, at time.Time) listed {
	due := int64(1 << 62)
	if job.Deadline != nil {
		due = job.Deadline.Unix()
	}
	switch {
	case job.State.Final():
		if o.Ended++; job.Late() && job.State != api.Cancelled {
			o.Late++
		}
		return listed{job, 3, -job.FinishedAt.UnixMilli()}
	case endangered(job, at):
		o.AtRisk++
		return listed{job, 0, due}
	case job.State == api.Queued:
		o.Queued++
		return listed{job, 2, due}
	}
	o.Running++
	return listed{job, 1, due}
}
