package leader

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/state"
)

// Events returns the caller's events that follow an ID, once there are any or ctx has ended.
func (l *Leader) Events(ctx context.Context, after string) api.EventPage {
	page, caller := api.EventPage{Events: []api.Event{}, Next: after}, Caller(ctx)
	for {
		view := l.State.View()
		for event := range view.EventsAfter(page.Next) {
			if page.Next = event.ID; caller.Sees(event.Tenant) {
				page.Events = append(page.Events, event)
			}
			if len(page.Events) == pageSize {
				break
			}
		}
		if len(page.Events) > 0 {
			return page
		}
		select {
		case <-view.EventsChange():
		case <-ctx.Done():
			return page
		}
	}
}

// watchDeadlines puts in the log each job that is still unfinished at its deadline.
func (l *Leader) watchDeadlines(ctx context.Context) error {
	var late []api.JobID
	at := now()
	for job := range l.State.View().Live() {
		if job.Deadline != nil && at.After(*job.Deadline) && !job.Overdue && job.Lease == nil && job.Task == nil {
			late = append(late, job.ID)
		}
	}
	if len(late) == 0 {
		return nil
	}
	return l.decide(ctx, func(r *round) error {
		extended := func(id api.JobID) bool {
			job, _ := r.Job(id)
			return !r.at.After(job.Spec.Deadline)
		}
		return r.propose(state.Command{Overdue: slices.DeleteFunc(late, extended)})
	})
}

// Usage adds up the days from one date to another, for each tenant that the caller may see.
func (l *Leader) Usage(ctx context.Context, from, to string) []api.TenantUsage {
	sums := map[string]api.TenantUsage{}
	for day := range l.State.View().DaysFrom(from) {
		if to != "" && day.Key[:len(time.DateOnly)] > to {
			break
		}
		if sum := sums[day.Tenant]; Caller(ctx).Sees(day.Tenant) {
			sum.Tenant = day.Tenant
			sum.Add(day.TenantUsage)
			sums[day.Tenant] = sum
		}
	}
	all := slices.AppendSeq([]api.TenantUsage{}, maps.Values(sums))
	slices.SortFunc(all, func(a, b api.TenantUsage) int { return strings.Compare(a.Tenant, b.Tenant) })
	return all
}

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
