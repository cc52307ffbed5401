package replay

import (
	"time"

	"github.com/pacer-vm/pacer/api"
)

// periods is how many parts of the span a report has figures for.
const periods = 100

// Figures are what became of the jobs that were submitted in some time, and of the CPUs during it.
type Figures struct {
	From time.Time `json:"from"`

	Jobs     int `json:"jobs"`
	Accepted int `json:"accepted"`
	Finished int `json:"finished"`
	OnTime   int `json:"on_time"` // a best-effort job is if it finishes

	Utilization float64     `json:"utilization"`       // of all CPUs, up or down
	MeanWait    float64     `json:"mean_wait_seconds"` // until a job's last task starts
	LongestWait float64     `json:"longest_wait_seconds"`
	LostCPU     api.CPUTime `json:"lost_cpu_seconds"`
	LostGuests  int         `json:"lost_guests"`

	started int
	waited  float64
	used    api.CPUTime
}

// Report is the outcome of a replay. Its span is the time in which jobs arrive.
type Report struct {
	Figures
	Until   time.Time `json:"until"`
	Periods []Figures `json:"periods"`
}

type ledger struct {
	Report
	period time.Duration
	cpus   api.Rate
}

func newLedger(from, until time.Time, cpus int) ledger {
	l := ledger{Report{Figures{From: from}, until, make([]Figures, periods)}, max(1, until.Sub(from)/periods), api.Rate(cpus)}
	for i := range l.Periods {
		l.Periods[i].From = from.Add(time.Duration(i) * l.period)
	}
	return l
}

// at counts what comes after the span in its last period.
func (l *ledger) at(t time.Time) *Figures { return &l.Periods[min(periods-1, t.Sub(l.From)/l.period)] }

func (l *ledger) decided(now time.Time, accepted bool) {
	if l.at(now).Jobs++; accepted {
		l.at(now).Accepted++
	}
}

func (l *ledger) started(j *job, now time.Time) {
	f, wait := l.at(j.submitted), now.Sub(j.submitted).Seconds()
	f.started, f.waited, f.LongestWait = f.started+1, f.waited+wait, max(f.LongestWait, wait)
}

func (l *ledger) ended(j *job, now time.Time) {
	if f := l.at(j.submitted); !j.lost {
		if f.Finished++; j.deadline.IsZero() || !now.After(j.deadline) {
			f.OnTime++
		}
	}
}

func (l *ledger) lost(now time.Time, cpu api.CPUTime) {
	f := l.at(now)
	f.LostCPU, f.LostGuests = f.LostCPU+cpu, f.LostGuests+1
}

func (l *ledger) ran(from, until time.Time, rate api.Rate) {
	if rate == 0 {
		return
	}
	for began, ended := from.Sub(l.From), min(until.Sub(l.From), periods*l.period); began < ended; {
		i := began / l.period
		next := min(ended, (i+1)*l.period)
		l.Periods[i].used += rate.For(next - began)
		began = next
	}
}

func (l *ledger) report() Report {
	all := &l.Figures
	for i := range l.Periods {
		f := &l.Periods[i]
		f.average(l.cpus.For(l.period))
		all.Jobs, all.Accepted, all.Finished, all.OnTime = all.Jobs+f.Jobs, all.Accepted+f.Accepted, all.Finished+f.Finished, all.OnTime+f.OnTime
		all.LostCPU, all.LostGuests, all.LongestWait = all.LostCPU+f.LostCPU, all.LostGuests+f.LostGuests, max(all.LongestWait, f.LongestWait)
		all.started, all.waited, all.used = all.started+f.started, all.waited+f.waited, all.used+f.used
	}
	all.average(l.cpus.For(periods * l.period))
	return l.Report
}

func (f *Figures) average(capacity api.CPUTime) {
	f.Utilization, f.MeanWait = float64(f.used/capacity), f.waited/float64(max(1, f.started))
}
