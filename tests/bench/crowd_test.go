package bench

import (
	"fmt"
	"runtime"
	"slices"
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

var crowdHeading = []string{"Policy", "Accepted", "On time, declared enough", "On time, declared too little", "Lateness, 99th", "On-time work", "All work"}

// crowdRow gives work as a share of the cores, from the first submission to the last result. Boots
// are not work. A job's lateness is a share of its time to the deadline.
func crowdRow(title string, cpus int, outcomes []outcome) []string {
	type tally struct{ accepted, onTime int }
	var enough, short tally
	var onTimeWork, work api.CPUTime
	var end time.Duration
	var lateness []float64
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
		lateness = append(lateness, max(0, float64(o.Took)/float64(o.Deadline)-1))
		if o.onTime() {
			kind.onTime++
			onTimeWork += o.Used
		}
	}
	slices.Sort(lateness)
	cores := api.Rate(cpus).For(end - outcomes[0].Submit)
	return []string{
		title, outOf(enough.accepted+short.accepted, len(outcomes), 0),
		outOf(enough.onTime, enough.accepted, 2), outOf(short.onTime, short.accepted, 1), percent(lateness[len(lateness)*99/100], 1),
		percent(float64(onTimeWork/cores), 1), percent(float64(work/cores), 1),
	}
}

func BenchmarkCrowd(b *testing.B) {
	cpus, costs := runtime.NumCPU(), calibrate(b, allPrograms...)
	jobs, all := crowd(24*max(2, cpus), cpus), []policy{pacer, edf}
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

const simulatedCPUs, simulatedBoot, week = 2, 2.3, 7 * 24 * time.Hour

func crowdFor(length time.Duration) []job {
	return crowd(int((crowdLoad*simulatedCPUs).For(length)/crowdCost), simulatedCPUs)
}

func BenchmarkWeek(b *testing.B) {
	t, jobs := table{crowdHeading}, crowdFor(week)
	for _, p := range []policy{pacer, edf} {
		t.add(crowdRow(p.title, simulatedCPUs, simulate(b, p, simulatedCPUs, simulatedBoot, jobs))...)
	}
	publish(b, "week", t, 2)
}

// BenchmarkUnderstating gives every fourth job of a crowd to a second tenant, and has all of them declare a fifth more than their cost.
// That tenant then declares half its cost instead. None of its jobs is a run of another.
func BenchmarkUnderstating(b *testing.B) {
	t := table{{"The second tenant declares", "Its on-time work", "The other's on-time work"}}
	for _, factor := range []api.CPUTime{1.2, 0.5} {
		jobs := crowdFor(24 * time.Hour)
		for i := range jobs {
			j := &jobs[i]
			var cost api.CPUTime
			for _, phase := range j.Program.Phases {
				cost += phase
			}
			j.Work = 1.2 * cost
			if i%4 == 0 {
				j.Tenant, j.Work = "second", factor*cost
			}
		}
		onTime := map[string]api.CPUTime{}
		for _, o := range simulate(b, pacer, simulatedCPUs, simulatedBoot, jobs) {
			if o.onTime() {
				onTime[o.Tenant] += o.Used / api.Rate(simulatedCPUs).For(24*time.Hour)
			}
		}
		t.add(percent(float64(factor), 0)+" of its cost", percent(float64(onTime["second"]), 1), percent(float64(onTime[""]), 1))
	}
	publish(b, "understating", t, 2)
}

// BenchmarkNightly has a crowd arrive on the host for five minutes after each run does.
func BenchmarkNightly(b *testing.B) {
	const lead = 5 * time.Minute
	var jobs []job
	for night, run := range simulator.Nightly(1, 30, 60) {
		run.Submit = time.Duration(night) * time.Hour // the hours between are only slow to simulate
		jobs = append(jobs, job{Job: run})
		for _, other := range simulator.Crowd(uint64(night), int((crowdLoad*simulatedCPUs).For(lead)/crowdCost), crowdCost, crowdLoad*simulatedCPUs) {
			other.Submit, other.Tenant = run.Submit+time.Second+other.Submit, "crowd"
			jobs = append(jobs, job{Job: other})
		}
	}
	var runs, onTime int
	var reserved, used api.CPUTime
	for _, o := range simulate(b, pacer, simulatedCPUs, simulatedBoot, jobs) {
		if o.Name == "" {
			continue
		}
		runs++
		reserved += o.Reserved
		used += o.Used
		if o.onTime() {
			onTime++
		}
	}
	publish(b, "nightly", table{{"On time", "Reserved, over used"}, {outOf(onTime, runs, 0), fmt.Sprintf("%.2f", reserved/used)}}, 1)
}
