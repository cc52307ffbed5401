package simulator

import (
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
)

// runs returns so many of one job, five minutes apart.
func runs(n int, j Job) (all []Job) {
	for i := range n {
		j.Name, j.Submit = "repeated", time.Duration(i)*5*minute
		all = append(all, j)
	}
	return all
}

func sleeper(cpu api.CPUTime, sleep time.Duration) Program {
	return with(silent(cpu), func(p *Program) { p.LastSleep = sleep })
}

func TestWhatAJobHasFailedToDoIsNotPromisedAgain(t *testing.T) {
	for name, job := range map[string]Job{
		"it sleeps":     due(12*time.Second, 1, sleeper(0.1, 15*time.Second)),
		"it computes":   due(12*time.Second, 1, silent(15)),
		"with 1 thread": {Deadline: 30 * time.Second, Work: 45, CPUs: 4, Program: with(Steady(40), func(p *Program) { p.Threads = 1 })},
	} {
		jobs := runs(3, job)
		jobs[2].Deadline *= 3
		got := run(t, Scenario{CPUs: 4, Boot: 1, Jobs: jobs})
		if !got[0].Accepted || onTime(job, got[0]) || got[1].Accepted || !onTime(jobs[2], got[2]) {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestADeclaredDurationIsKeptOnAFullHost(t *testing.T) {
	for name, program := range map[string]Program{
		"it waits throughout": with(silent(18), func(p *Program) { p.Sleep = 1 }),
		"it waits at its end": sleeper(18, 18*time.Second),
	} {
		jobs := []Job{{Deadline: 2 * minute, Work: 20, Duration: 40 * time.Second, Program: program}}
		for range 12 { // they take all that admission leaves, and more
			jobs = append(jobs, due(100*time.Second, 8, silent(16)))
		}
		got := run(t, Scenario{CPUs: 1, Boot: 1, Jobs: jobs})
		if !onTime(jobs[0], got[0]) || got[len(got)-1].Accepted {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestAJobThatWaitsHalfItsTimeEndsAtItsDeadlineOnItsSecondRun(t *testing.T) {
	for name, program := range map[string]Program{
		"throughout": with(Steady(15), func(p *Program) { p.Sleep = 1 }),
		"at its end": with(Steady(15), func(p *Program) { p.LastSleep = 15 * time.Second }),
	} {
		for seed := range uint64(10) {
			job := paced(20, program)
			got := run(t, Scenario{Seed: seed, CPUs: 2, Boot: 2, Jobs: runs(2, job)})[1]
			if !onTime(job, got) || got.Took < job.Deadline*98/100 {
				t.Errorf("%s, seed %d: %+v", name, seed, got)
			}
		}
	}
}

func TestASleeperIsAtRiskLongBeforeItsDeadline(t *testing.T) {
	got := run(t, Scenario{CPUs: 1, Boot: 1, Jobs: []Job{due(35*time.Second, 3, sleeper(0.1, 100*time.Second))}})[0]
	if got.AtRisk == 0 || got.AtRisk > 24*time.Second {
		t.Errorf("%+v", got)
	}
}

func TestANightlyJobIsReservedByTheSizeOfItsInput(t *testing.T) {
	jobs := Nightly(1, 30, 60)
	for i := range jobs {
		jobs[i].Submit /= 100 // the nights between are only slow to simulate
	}
	var reserved, used api.CPUTime
	for i, o := range run(t, Scenario{CPUs: 1, Boot: 2, Jobs: jobs}) {
		reserved += o.Reserved
		used += o.Used
		if !onTime(jobs[i], o) || i > 3 && o.Used > o.Reserved {
			t.Errorf("night %d: %+v", i, o)
		}
	}
	if reserved > 1.4*used {
		t.Errorf("reserved %s, and used %s", reserved, used)
	}
}
