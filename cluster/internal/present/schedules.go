package present

import (
	"cmp"
	"slices"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/reject"
	"github.com/pacer-vm/pacer/cluster/internal/scheduler"
	"github.com/pacer-vm/pacer/cluster/internal/state"
	"github.com/pacer-vm/pacer/internal/model"
)

// Resolve fills in the tenant of a schedule's name, and fails unless the caller may see that tenant.
func (p Presenter) Resolve(name api.ScheduleName) (api.ScheduleName, error) {
	name.Tenant = cmp.Or(name.Tenant, p.Caller.Subject, api.DefaultTenant)
	if !p.Caller.Sees(name.Tenant) {
		return name, reject.NotFound("schedule", name.Name)
	}
	return name, nil
}

// ScheduleNamed returns one that the caller may see.
func (p Presenter) ScheduleNamed(name api.ScheduleName) (api.Schedule, error) {
	name, err := p.Resolve(name)
	if err != nil {
		return api.Schedule{}, err
	}
	sch, err := scheduler.FindSchedule(p.View, name)
	if err != nil {
		return api.Schedule{}, err
	}
	return p.Schedule(sch), nil
}

// Schedules returns the caller's, by tenant and name.
func (p Presenter) Schedules() []api.Schedule {
	all := []api.Schedule{}
	for sch := range p.View.Schedules.All() {
		if p.Caller.Sees(sch.Tenant) {
			all = append(all, p.schedule(sch, 1))
		}
	}
	return all
}

// Schedule shows one, with all its runs that are on record.
func (p Presenter) Schedule(sch *state.Schedule) api.Schedule { return p.schedule(sch, api.KeptRuns) }

func (p Presenter) schedule(sch *state.Schedule, latestRuns int) api.Schedule {
	shown := api.Schedule{
		ScheduleSpec: sch.Spec, Tenant: sch.Tenant, CreatedAt: sch.CreatedAt, State: api.Booked, Reason: sch.Problem,
		Reserved: sch.Share().Work, Hosts: sch.Hosts(), NextStart: new(sch.Opens()), NextDue: new(sch.Next), Runs: []api.ScheduledRun{},
	}
	shown.Job = p.specFor(sch.Tenant, shown.Job)
	switch {
	case sch.Paused:
		shown.State, shown.NextStart, shown.NextDue = api.Paused, nil, nil
	case sch.Problem != "":
		shown.State = api.Unbooked
	}
	runs := p.View.RunsOf(sch)
	for _, run := range runs[max(0, len(runs)-latestRuns):] {
		if job := p.View.Jobs.Get(run.Job); job != nil && run.State == "" {
			run.State = job.State
		}
		shown.Runs = append(shown.Runs, run.ScheduledRun)
	}
	return shown
}

// Hour is how much CPU is booked in one, on average.
type Hour struct {
	From     time.Time
	All, Own api.Rate // by every tenant, and by those that the caller may see
}

// Calendar returns what is booked in so many hours from a time, on the hosts that take work, and what those have for sale.
func (p Presenter) Calendar(from time.Time, hours int) (_ []Hour, forSale api.Rate) {
	c := calendar{from: from, now: p.Now, hours: make([]Hour, hours)}
	for i := range c.hours {
		c.hours[i].From = from.Add(time.Duration(i) * time.Hour)
	}
	ready := map[api.HostID]bool{}
	for _, h := range slices.DeleteFunc(p.Hosts(), func(h api.Host) bool { return h.State != api.HostReady }) {
		ready[h.ID], forSale = true, forSale+h.ForSale
		for _, a := range p.View.On(h.ID).Attempts {
			c.add(a.Reservation.Steps, p.Caller.Sees(a.Tenant))
		}
	}
	for sch := range p.View.Schedules.All() {
		for _, room := range sch.Rooms {
			if ready[room.Host] {
				c.addRuns(model.Reservation(room.Reservation), sch.Repeats, p.Caller.Sees(sch.Tenant))
			}
		}
	}
	return c.hours, forSale
}

type calendar struct {
	from, now time.Time
	hours     []Hour
}

func (c calendar) end() time.Time { return c.from.Add(time.Duration(len(c.hours)) * time.Hour) }

// addRuns spreads a schedule evenly after the last run that is known.
func (c calendar) addRuns(r model.Reservation, repeats []time.Duration, own bool) {
	for _, by := range repeats {
		if r.Start.Add(by).After(c.end()) {
			return
		}
		c.add(r.Shifted(by).Steps, own)
	}
	if n := len(repeats) - 1; n > 0 {
		c.add([]api.Step{{From: r.End.Add(repeats[n]), Until: c.end(), Rate: (r.Total * api.CPUTime(n)).Over(repeats[n])}}, own)
	}
}

func (c calendar) add(steps []api.Step, own bool) {
	for _, step := range steps {
		from, until := max(0, step.From.Sub(c.from), c.now.Sub(c.from)), step.Until.Sub(c.from)
		for i := int(from / time.Hour); i < len(c.hours) && time.Duration(i)*time.Hour < until; i++ {
			start := time.Duration(i) * time.Hour
			length := start + time.Hour - max(start, c.now.Sub(c.from)) // what is left of the present hour
			rate := step.Rate.For(max(0, min(until, start+time.Hour)-max(from, start))).Over(length)
			c.hours[i].All += rate
			if own {
				c.hours[i].Own += rate
			}
		}
	}
}
