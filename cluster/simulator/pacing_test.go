package simulator

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/controller"
)

const minute = time.Minute

var neighbour = Job{CPUs: 2, Program: Steady(1e6)}

func paced(work api.CPUTime, p Program) Job {
	return Job{Deadline: minute, Work: work, Finish: api.FinishAt, Program: p}
}

func with(p Program, change func(*Program)) Program {
	change(&p)
	return p
}

func reporting(cpu api.CPUTime, reports func(float64) float64) Program {
	return with(Steady(cpu), func(p *Program) { p.Reports = reports })
}

func tenths(progress float64) float64 { return math.Floor(progress*10) / 10 }

func TestFinishAtEndsJustBeforeTheDeadline(t *testing.T) {
	wide := func(p Program) Job {
		j := paced(50, p)
		j.CPUs = 2
		return j
	}
	for _, c := range []struct {
		name      string
		job       Job
		hogs      []Hog
		meanError float64 // percent
	}{
		{"steady", paced(24, Steady(20)), nil, 0.5},
		{"short", paced(4, Steady(3)), nil, 1},
		{"over-declared three times", paced(45, Steady(15)), nil, 0.5},
		{"over-declared ten times", paced(45, Steady(4.5)), nil, 2},
		{"under-declared", paced(12, Steady(20)), nil, 0.5},
		{"cost triples", paced(24, Program{Phases: []api.CPUTime{5, 15}}), nil, 0.5},
		{"cost falls to a third", paced(24, Program{Phases: []api.CPUTime{15, 5}}), nil, 0.5},
		{"cheap start", paced(24, Program{Phases: []api.CPUTime{.2, .2, .2, .2, 19}}), nil, 0.5},
		{"a report every 5s", paced(24, with(Steady(20), func(p *Program) { p.Every = 5 * time.Second })), nil, 2},
		{"ten reports in all", paced(24, reporting(20, tenths)), nil, 2.5},
		{"irregular reports", paced(24, reporting(20, func(p float64) float64 {
			if math.Sin(p*60)+math.Sin(p*23) < 1 {
				return -1
			}
			return p
		})), nil, 2},
		{"progress stalls", paced(24, reporting(20, func(p float64) float64 { return p - min(0.2, max(0, p-0.4))*(1-p)/0.4 })), nil, 0.5},
		{"progress goes back", paced(24, reporting(20, func(p float64) float64 {
			if p < 0.3 {
				return 2 * p
			}
			return (p - 0.3) / 0.7
		})), nil, 0.5},
		{"reads ahead in blocks", paced(8, with(Steady(6), func(p *Program) { p.Block = 0.081 })), nil, 1.5},
		{"waits on I/O", paced(12, with(Steady(10), func(p *Program) { p.Sleep = 3 })), nil, 1},
		{"two vCPUs", wide(Steady(42)), nil, 0.5},
		{"two vCPUs, one thread", wide(with(Steady(30), func(p *Program) { p.Threads = 1 })), nil, 1},
		{"a hog arrives", paced(24, Steady(20)), []Hog{{20 * time.Second, time.Hour}}, 0.5},
		{"starved for a while", paced(24, Steady(20)), slices.Repeat([]Hog{{10 * time.Second, 30 * time.Second}}, 20), 0.5},
	} {
		t.Run(c.name, func(t *testing.T) {
			const runs = 50
			var sum float64
			closest := minute
			for seed := range uint64(runs) {
				got := run(t, Scenario{Seed: seed, CPUs: 2, Boot: 2.2, Jobs: []Job{c.job, neighbour}, Hogs: c.hogs})[0]
				if !got.Accepted {
					t.Fatal("refused")
				}
				sum += 100 * float64((minute - got.Took).Abs()) / float64(minute)
				closest = min(closest, minute-got.Took)
			}
			t.Logf("mean error %.2f%%, least margin %v", sum/runs, closest.Round(time.Millisecond))
			if sum/runs > c.meanError || closest < 0 {
				t.Errorf("want at most %v%% and none late", c.meanError)
			}
		})
	}
}

// A job that declares three times its work is hurried through most of it, and
// crawls through the rest. This one is bzip2 in examples/demo.sh.
func TestACrawlToTheEndIsNotLate(t *testing.T) {
	const deadline, block = 40 * time.Second, 0.098
	for _, c := range []struct {
		name      string
		program   Program
		uneven    float64 // how far the cost of a tenth may be from the mean
		meanError float64 // percent
	}{
		{"caught reading a block", Program{Block: block, Reading: 0.15}, 0, 2},
		{"upkeep between ten reports", Program{Reports: tenths, Upkeep: 0.04}, 0, 3},
		{"blocks and upkeep", Program{Block: block, Reading: 0.15, Upkeep: 0.04}, 0, 3},
		{"uneven blocks and the most upkeep", Program{Block: block, Reading: 0.15, Upkeep: 0.05}, 0.3, 3.5},
		{"small blocks", Program{Block: 0.003, Reading: 0.15, Upkeep: 0.04}, 0, 0.75},
		{"smooth reports", Program{Upkeep: 0.04}, 0, 0.25},
	} {
		t.Run(c.name, func(t *testing.T) {
			const runs = 100
			var sum float64
			var late int
			for seed := range uint64(runs) {
				rng, p := rand.New(rand.NewPCG(seed, 1)), c.program
				tenth := 0.6 + 0.3*rng.Float64()
				for range 10 {
					p.Phases = append(p.Phases, api.CPUTime(tenth*(1+c.uneven*(2*rng.Float64()-1))))
				}
				job := Job{Deadline: deadline, Work: 22, Finish: api.FinishAt, Program: p}
				got := run(t, Scenario{Seed: seed, CPUs: 2, Boot: 4, Jobs: []Job{job, neighbour}})[0]
				sum += 100 * float64((deadline - got.Took).Abs()) / float64(deadline)
				if got.Took > deadline {
					late++
				}
			}
			t.Logf("mean error %.2f%%, %d of %d late", sum/runs, late, runs)
			if sum/runs > c.meanError || late > 0 {
				t.Errorf("want at most %v%% and none late", c.meanError)
			}
		})
	}
}

func TestASilentJobIsPacedOnItsWork(t *testing.T) {
	got := run(t, Scenario{CPUs: 2, Boot: 2, Jobs: []Job{paced(24, reporting(21, func(float64) float64 { return -1 })), neighbour}})[0]
	if share := float64(got.Took) / float64(minute); share > 1 || math.Abs(share-float64(got.Used/24)) > 0.1 {
		t.Errorf("used %v of 24s of work in %v", got.Used, got.Took)
	}
}

func TestARepeatedJobKnowsItsSlowEnd(t *testing.T) {
	job := paced(40, Program{Phases: append(slices.Repeat([]api.CPUTime{0.2}, 49), 10)})
	job.Name = "nightly"
	again := job
	again.Submit = 2 * minute
	got := run(t, Scenario{CPUs: 2, Boot: 2, Jobs: []Job{job, again}})
	if first := got[0].Took; first <= minute {
		t.Errorf("the first run took %v, so this tests nothing", first)
	}
	if second := got[1].Took; second > minute || second < minute*98/100 {
		t.Errorf("the second run took %v", second)
	}
}

// frozen is an agent that dies, and leaves its last limits behind.
type frozen struct {
	*controller.Host
	at   time.Time
	last []controller.Setting
}

func (f *frozen) Step(now time.Time, sample controller.Sample) []controller.Setting {
	if now.Before(f.at) {
		f.last = f.Host.Step(now, sample)
		for i := range f.last {
			f.last[i].Lift = time.Time{}
		}
	}
	return f.last[len(f.last)-len(sample.Guests):]
}

func TestTheLimitsOfADeadAgentAreEnough(t *testing.T) {
	for seed := range uint64(50) {
		dies := 5*time.Second + time.Duration(seed)*time.Second
		got := run(t, Scenario{
			Seed: seed, CPUs: 2, Boot: 2, Jobs: []Job{neighbour, paced(24, Steady(20))},
			Controller: func(cpus int) Controller { return &frozen{Host: controller.NewHost(cpus), at: epoch.Add(dies)} },
		})[1]
		if got.Took > minute {
			t.Errorf("with the agent dead at %v the job took %v", dies, got.Took)
		}
	}
}

func TestJobsThatEndTogetherShareTheSprint(t *testing.T) {
	jobs := slices.Repeat([]Job{paced(5, Steady(4))}, 8)
	for seed := range uint64(20) {
		for i, got := range run(t, Scenario{Seed: seed, CPUs: 1, Boot: 1, Jobs: jobs}) {
			if got.Took > minute || got.Took < minute*97/100 {
				t.Errorf("with seed %d, job %d took %v", seed, i, got.Took)
			}
		}
	}
}
