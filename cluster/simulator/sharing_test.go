package simulator

import (
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/controller"
)

func run(t *testing.T, s Scenario) []Outcome {
	t.Helper()
	outcomes, _, err := Run(s)
	if err != nil {
		t.Fatal(err)
	}
	return outcomes
}

func due(deadline time.Duration, work api.CPUTime, p Program) Job {
	return Job{Deadline: deadline, Work: work, Program: p}
}

func onTime(j Job, o Outcome) bool { return o.Accepted && o.Took > 0 && o.Took <= j.Deadline }

func TestFinishByTakesAllTheSlackBeforeBestEffort(t *testing.T) {
	got := run(t, Scenario{CPUs: 1, Boot: 2, Jobs: []Job{{Program: Steady(1e6)}, due(10*minute, 30, Steady(20))}})[1]
	if limit := (got.Used + 2.2).At(0.95) + time.Second; got.Took > limit {
		t.Errorf("took %v for %v of work", got.Took, got.Used)
	}
}

func TestPastTwiceItsWorkAJobComesAfterOtherAcceptedOnesAndBeforeBestEffort(t *testing.T) {
	for name, overrun := range map[string]Job{
		"late":        due(30*time.Second, 2, Steady(1000)),
		"past saving": due(90*time.Second, 2, Steady(1000)),
		"silent":      due(5*minute, 2, silent(1000)),
	} {
		rates := map[time.Duration][3]api.Rate{}
		run(t, Scenario{
			CPUs: 1, Boot: 1,
			Jobs: []Job{overrun, due(10*minute, 100, Steady(100)), {Program: Steady(1e6)}},
			Watch: func(at time.Duration, job int, s controller.Setting) {
				then := rates[at]
				then[job] = s.Rate
				rates[at] = then
			},
		})
		if beside, after := rates[minute], rates[3*minute]; beside[1] < 0.9 || after[0] < 0.8 {
			t.Errorf("%s: it, a job within its work and a best-effort one have %v, and later %v", name, beside, after)
		}
	}
}

func silent(cpu api.CPUTime) Program { return with(Steady(cpu), func(p *Program) { p.Silent = true }) }

func TestALooseJobLendsToOneThatDeclaredTooLittle(t *testing.T) {
	for name, program := range map[string]Program{"reporting": Steady(18), "silent": silent(18)} {
		// The loose job's steps alone would take over half of the host.
		understated, loose := due(25*time.Second, 10, program), due(10*minute, 340, Steady(310))
		got := run(t, Scenario{CPUs: 1, Boot: 1, Jobs: []Job{loose, understated}})
		if !onTime(loose, got[0]) || !onTime(understated, got[1]) {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestALateJobIsNotStarvedByOneThatIsOnlyBeingMadeEarly(t *testing.T) {
	late, loose := due(15*time.Second, 10, silent(17)), due(10*minute, 100, Steady(100))
	if got := run(t, Scenario{CPUs: 1, Boot: 1, Jobs: []Job{late, loose}})[0]; got.Took < late.Deadline || got.Took > 24*time.Second {
		t.Errorf("%+v", got)
	}
}

func TestWhatIsLentIsNotSoldAgain(t *testing.T) {
	// By its steps the lender has done over half of its work when the newcomer asks, and in truth far less.
	lender, borrower, newcomer := due(200*time.Second, 100, Steady(92)), due(100*time.Second, 35, silent(68)), due(110*time.Second, 45, Steady(42))
	newcomer.Submit = 90 * time.Second
	got := run(t, Scenario{CPUs: 1, Boot: 1, Jobs: []Job{lender, borrower, newcomer}})
	if !onTime(lender, got[0]) || !onTime(borrower, got[1]) || got[2].Accepted {
		t.Errorf("%+v", got)
	}
}

func TestAnOverrunThatProgressShowsComesBeforeANewJob(t *testing.T) {
	for name, c := range map[string]struct {
		cost     api.CPUTime
		accepted bool
	}{"within its work": {36, true}, "past it": {75, false}} {
		first, newcomer := due(100*time.Second, 40, Steady(c.cost)), due(90*time.Second, 35, Steady(30))
		newcomer.Submit = 10 * time.Second
		if got := run(t, Scenario{CPUs: 1, Boot: 1, Jobs: []Job{first, newcomer}}); !onTime(first, got[0]) || got[1].Accepted != c.accepted {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestNoLieTakesFromAnHonestJob(t *testing.T) {
	for name, lie := range map[string]func(float64) float64{
		"slow":        func(p float64) float64 { return p / 100 },
		"stuck":       func(float64) float64 { return 0.01 },
		"nearly done": func(p float64) float64 { return p / (p + 0.01) },
		"all done":    func(float64) float64 { return 1 },
		"sawtooth":    func(p float64) float64 { return p*300 - float64(int(p*300)) },
	} {
		for _, finish := range []api.Finish{api.FinishBy, api.FinishAt} {
			liar, honest := due(50*time.Second, 12, reporting(300, lie)), due(minute, 33, Steady(30))
			liar.Finish, honest.Finish = finish, finish
			got := run(t, Scenario{CPUs: 1, Boot: 2, Jobs: []Job{liar, honest}})
			if !got[0].Accepted || !onTime(honest, got[1]) || got[1].AtRisk != 0 {
				t.Errorf("%s, finish %s: %+v", name, finish, got)
			}
		}
	}
}

func TestOverloadSavesTheMostAndWarnsTheRestEarly(t *testing.T) {
	// Half the host goes. Equal shares or deadline order would miss most of these.
	jobs := []Job{due(70*time.Second, 54, Steady(50))}
	for range 3 {
		jobs = append(jobs, due(80*time.Second, 19, Steady(17)))
	}
	got := run(t, Scenario{CPUs: 2, Boot: 1, Jobs: jobs, Hogs: []Hog{{2 * time.Second, time.Hour}}})
	if big := got[0]; !big.Accepted || big.AtRisk == 0 || big.AtRisk > 15*time.Second {
		t.Errorf("the big job was not marked early: %+v", big)
	}
	for i := 1; i < len(jobs); i++ {
		if !onTime(jobs[i], got[i]) {
			t.Errorf("small job %d: %+v", i, got[i])
		}
	}
}

func TestAJobThatCannotUseItsCPUIsAtRiskEarly(t *testing.T) {
	job := due(minute, 80, with(Steady(75), func(p *Program) { p.Threads = 1 }))
	job.CPUs = 2
	if got := run(t, Scenario{CPUs: 2, Boot: 1, Jobs: []Job{job}})[0]; got.AtRisk == 0 || got.AtRisk > minute/2 {
		t.Errorf("%+v", got)
	}
}

func TestAStarvedHostSellsLess(t *testing.T) {
	job := due(minute, 95, Steady(80))
	job.CPUs, job.Submit = 2, minute
	if !run(t, Scenario{CPUs: 2, Boot: 1, Jobs: []Job{job}})[0].Accepted {
		t.Error("refused on a quiet host")
	}
	if run(t, Scenario{CPUs: 2, Boot: 1, Jobs: []Job{job}, Hogs: []Hog{{0, time.Hour}}})[0].Accepted {
		t.Error("accepted beside a hog")
	}
}

func TestARepeatedJobGivesBackWhatItWillNotNeed(t *testing.T) {
	job, other := due(minute, 45, Steady(10)), due(minute, 25, Steady(20))
	job.Name = "nightly"
	again, otherAgain := job, other
	again.Submit, otherAgain.Submit = 2*minute, 2*minute
	got := run(t, Scenario{CPUs: 1, Boot: 1, Jobs: []Job{job, other, again, otherAgain}})
	if got[1].Accepted || !onTime(again, got[2]) || !onTime(otherAgain, got[3]) {
		t.Errorf("%+v", got)
	}
}

func TestACrowdKeepsItsPromises(t *testing.T) {
	for name, s := range map[string]Scenario{
		"one host":      {CPUs: 2},
		"scarce memory": {CPUs: 2, Memory: api.GiB},
		"three hosts":   {CPUs: 2, Hosts: 3},
	} {
		s.Boot, s.Jobs = 2, Crowd(1, 250, 20, 3*api.Rate(max(1, s.Hosts)))
		for i := 0; i < len(s.Jobs); i += 4 {
			s.Jobs[i].Finish = api.FinishAt
		}
		got := run(t, s)
		var promised, kept, alarms, understated, saved int
		for i, o := range got {
			if o.Accepted && o.Used > s.Jobs[i].Work && s.Jobs[i].Finish == "" {
				understated++
				if onTime(s.Jobs[i], o) {
					saved++
				}
			}
			if o.Accepted && o.Used <= s.Jobs[i].Work {
				promised++
				if onTime(s.Jobs[i], o) {
					kept++
				}
				if o.AtRisk > 0 {
					alarms++
				}
			}
		}
		t.Logf("%s: kept %d of %d, with %d at risk; saved %d of %d", name, kept, promised, alarms, saved, understated)
		if saved < understated*8/10 && s.Memory == 0 { // where memory is scarce, an overrun must give that up
			t.Error("want most of those that declared too little on time")
		}
		if promised < 100 || kept < promised || alarms > promised/20 {
			t.Error("want all kept, and few alarms")
		}
		if !slices.ContainsFunc(got, func(o Outcome) bool { return !o.Accepted }) || !reflect.DeepEqual(got, run(t, s)) {
			t.Error("want some refusals, and the same outcome from the same seed")
		}
	}
}

func TestSteeringSavesJobsWithStagesFromStragglersAndLostHosts(t *testing.T) {
	s := Scenario{Hosts: 10, CPUs: 4, Boot: 2.5, Seed: 1, Jobs: Pipelines(1, 8, 75, 20), Stragglers: 0.1, Uptime: 10 * time.Hour, Coarse: true}
	_, steered, err := Run(s)
	if err != nil {
		t.Fatal(err)
	}
	s.FixedSplit = true
	_, fixed, err := Run(s)
	if err != nil {
		t.Fatal(err)
	}
	t.Logf("on time: %d of %d, and %d of %d with a fixed split", steered.OnTime, steered.Accepted, fixed.OnTime, fixed.Accepted)
	if steered.Accepted < 6 || steered.OnTime < steered.Accepted-1 || steered.LostGuests == 0 || fixed.OnTime > steered.OnTime-3 {
		t.Errorf("%+v\nwith a fixed split: %+v", steered.Figures, fixed.Figures)
	}
}
