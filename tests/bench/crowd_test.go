package bench

import (
	"runtime"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/simulator"
)

const (
	crowdCost api.CPUTime = 20 // of the mean job
	crowdLoad api.Rate    = 1.5
)

// crowd is n jobs for a host with so many CPUs. Of those with one phase, four in
// five are real programs.
func crowd(n, cpus int) []job {
	var jobs []job
	var plain int
	for _, j := range simulator.Crowd(1, n, crowdCost, crowdLoad*api.Rate(cpus)) {
		p := spin
		if len(j.Program.Phases) == 1 {
			p = allPrograms[plain%len(allPrograms)]
			plain++
		}
		jobs = append(jobs, job{Job: j, program: p})
	}
	return jobs
}

var crowdHeading = []string{"Policy", "Accepted", "On time, declared enough", "On time, declared too little", "On-time work", "All work"}

// crowdRow gives work as a share of the cores, from the first submission to the
// last result. Boots are not work.
func crowdRow(title string, cpus int, outcomes []outcome) []string {
	type tally struct{ accepted, onTime int }
	var enough, short tally
	var onTimeWork, work api.CPUTime
	var end time.Duration
	for _, o := range outcomes {
		if !o.Accepted {
			continue
		}
		kind := &enough
		if o.Used > o.Work {
			kind = &short
		}
		kind.accepted++
		work, end = work+o.Used, max(end, o.Submit+o.Took)
		if o.onTime() {
			kind.onTime++
			onTimeWork += o.Used
		}
	}
	cores := api.Rate(cpus).For(end - outcomes[0].Submit)
	return []string{
		title, outOf(enough.accepted+short.accepted, len(outcomes), 0),
		outOf(enough.onTime, enough.accepted, 2), outOf(short.onTime, short.accepted, 0),
		percent(float64(onTimeWork/cores), 1), percent(float64(work/cores), 1),
	}
}

func BenchmarkCrowd(b *testing.B) {
	cpus, costs := runtime.NumCPU(), calibrate(b, allPrograms...)
	jobs, all := crowd(27*max(2, cpus), cpus), policies(1)
	t := table{crowdHeading}
	for _, p := range all {
		b.Run(p.name, func(b *testing.B) {
			outcomes := startHost(b, p, "").play(costs, jobs)
			describe(outcomes)
			t.add(crowdRow(p.title, cpus, outcomes)...)
		})
	}
	for _, p := range all {
		t.add(crowdRow(p.title+", simulated", cpus, simulate(b, p, cpus, costs.boot, jobs))...)
	}
	publish(b, "crowd", t, 2*len(all))
}

func BenchmarkWeek(b *testing.B) {
	const cpus, boot, week = 2, 2.3, 7 * 24 * time.Hour
	jobs := crowd(int((crowdLoad*cpus).For(week)/crowdCost), cpus)
	publish(b, "week", table{crowdHeading, crowdRow(pacer.title, cpus, simulate(b, pacer, cpus, boot, jobs))}, 1)
}
