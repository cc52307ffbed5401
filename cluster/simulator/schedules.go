package simulator

import (
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/scheduler"
	"github.com/pacer-vm/pacer/internal/model"
	"github.com/pacer-vm/pacer/internal/times"
)

// Daily is work that is due at the same time each day.
type Daily struct {
	Name   string
	Due    time.Duration // after midnight, in whole minutes
	Window time.Duration
	Work   api.CPUTime   // as declared
	Costs  []api.CPUTime // of each run, from the second day on
}

// Jobs returns its runs, each submitted as its window opens.
func (d Daily) Jobs() (jobs []Job) {
	for day, cost := range d.Costs {
		jobs = append(jobs, Job{Name: d.Name, Submit: time.Duration(day+1)*24*time.Hour + d.Due - d.Window, Deadline: d.Window, Work: d.Work, Program: Steady(cost)})
	}
	return jobs
}

// Dailies returns n of them for some days, that offer load CPUs of work between them. Four in five are due from 04:00 to
// 08:00. Each has a window of three to six times its first cost, and declares a quarter more than that. Its cost drifts by up to
// 0.7% a day, up or down, and varies by 5% either way.
func Dailies(seed uint64, n, days int, load api.Rate) (all []Daily) {
	rng := rand.New(rand.NewPCG(seed, 4))
	between := func(low, high float64) float64 { return low + (high-low)*rng.Float64() }
	for i := range n {
		first, drift, due := load.For(24*time.Hour)/api.CPUTime(n)*api.CPUTime(between(0.5, 1.5)), between(0.993, 1.007), between(4, 8)
		if i%5 == 4 {
			due = between(0, 24)
		}
		d := Daily{
			Name: fmt.Sprint("daily", i), Due: time.Duration(due*60) * time.Minute, Work: 1.25 * first,
			Window: (first * api.CPUTime(between(3, 6))).At(1).Truncate(time.Minute),
		}
		for day := range days {
			d.Costs = append(d.Costs, first*api.CPUTime(math.Pow(drift, float64(day))*between(0.95, 1.05)))
		}
		all = append(all, d)
	}
	return all
}

// schedule is a Daily that has been asked for, and its runs by day. Those that were never begun are not accepted.
type schedule struct {
	Daily
	runs []*job
}

// book asks for a schedule a day before its first run is due, and has it removed once its last has.
func (c *cluster) book(d Daily) *schedule {
	booked, jobs := &schedule{Daily: d}, d.Jobs()
	for range jobs {
		booked.runs = append(booked.runs, new(job))
	}
	spec := api.ScheduleSpec{
		Name: d.Name, Due: fmt.Sprintf("%d %d * * *", int(d.Due.Minutes())%60, int(d.Due.Hours())), Window: api.Seconds(d.Window.Seconds()),
		Job: api.JobSpec{Command: []string{"run", d.Name}, Work: d.Work},
	}
	c.schedules[d.Name] = booked
	c.at(times.Later(epoch.Add(time.Minute), epoch.Add(d.Due)), func() {
		draft, err := scheduler.NewScheduleDraft(c.medium.view(), model.Submission{ID: api.JobID(d.Name), Tenant: api.DefaultTenant}, spec, noPrediction)
		if err == nil {
			decide(c, scheduler.CreateSchedule{ScheduleDraft: draft}, nil)
		}
	})
	c.promised++ // the scenario lasts until then
	c.at(epoch.Add(jobs[len(jobs)-1].Submit+time.Minute), func() {
		decide(c, scheduler.RemoveSchedule{Tenant: api.DefaultTenant, Name: d.Name}, nil)
		c.promised--
	})
	return booked
}

// observeRun takes a job that the scheduler has made of a schedule.
func (c *cluster) observeRun(run *model.Job) {
	booked := c.schedules[run.Schedule]
	if booked == nil {
		return
	}
	day := int(run.Deadline.Sub(epoch)/(24*time.Hour)) - 1
	j := booked.runs[day]
	*j = job{submitted: run.Deadline.Add(-booked.Window), programs: []Program{Steady(booked.Costs[day])}, started: make([]bool, 1), unstarted: 1}
	j.Accepted, j.Reserved, c.jobs[run.ID] = true, run.Tasks[0].Work, j
	c.promised++
	c.ledger.decided(j.submitted, true)
}
