package simulator

import (
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/model"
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
	// MissedAfterLoss are the jobs that lost a guest, and then were late or did not finish.
	MissedAfterLoss int         `json:"missed_after_loss"`
	CheckpointCPU   api.CPUTime `json:"checkpoint_cpu_seconds"`

	started int
	waited  float64
	used    api.CPUTime
}

// Report is the outcome of a simulation. Its span is the time in which jobs arrive.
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

func (l *ledger) decided(submitted time.Time, accepted bool) {
	f := l.at(submitted)
	f.Jobs++
	if accepted {
		f.Accepted++
	}
}

func (l *ledger) started(submitted, now time.Time) {
	wait := now.Sub(submitted).Seconds()
	l.at(submitted).add(Figures{started: 1, waited: wait, LongestWait: wait})
}

func (l *ledger) ended(submitted time.Time, status model.Status, lostGuest bool) {
	f := l.at(submitted)
	if status.State == api.Succeeded {
		f.Finished++
	}
	if status.State == api.Succeeded && !status.Late() {
		f.OnTime++
	} else if lostGuest {
		f.MissedAfterLoss++
	}
}

func (l *ledger) checkpointed(now time.Time, cost api.CPUTime) { l.at(now).CheckpointCPU += cost }

func (l *ledger) lost(now time.Time, cpu api.CPUTime) {
	l.at(now).add(Figures{LostGuests: 1, LostCPU: cpu})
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
	for i := range l.Periods {
		l.Periods[i].average(l.cpus.For(l.period))
		l.add(l.Periods[i])
	}
	l.average(l.cpus.For(periods * l.period))
	return l.Report
}

func (f *Figures) add(more Figures) {
	f.Jobs += more.Jobs
	f.Accepted += more.Accepted
	f.Finished += more.Finished
	f.OnTime += more.OnTime
	f.LongestWait = max(f.LongestWait, more.LongestWait)
	f.LostCPU += more.LostCPU
	f.LostGuests += more.LostGuests
	f.MissedAfterLoss += more.MissedAfterLoss
	f.CheckpointCPU += more.CheckpointCPU
	f.started += more.started
	f.waited += more.waited
	f.used += more.used
}

func (f *Figures) average(capacity api.CPUTime) {
	f.Utilization = float64(f.used / capacity)
	f.MeanWait = f.waited / float64(max(1, f.started))
}
