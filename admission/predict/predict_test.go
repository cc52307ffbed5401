package predict

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// site returns runs of ten tenants, whose times follow from the tenant and the CPUs,
// with noise.
func site(n int) []Run {
	rng, at := rand.New(rand.NewPCG(1, 1)), time.Unix(1e9, 0)
	runs := make([]Run, n)
	for i := range runs {
		tenant, cpus := rng.IntN(10), 1<<rng.IntN(3)
		at = at.Add(time.Duration(rng.ExpFloat64() * float64(time.Minute)))
		actual := 60 * float64((1+tenant)*cpus) * math.Exp(0.2*rng.NormFloat64())
		runs[i] = Run{Unfinished{Job{Tenant: fmt.Sprint(tenant), CPUs: cpus, At: at}, at}, at.Add(time.Duration(actual * float64(time.Second))), actual}
	}
	return runs
}

func TestAReplayLearnsASiteAndItsBoundIsCalibrated(t *testing.T) {
	runs := site(1500)
	if s := Judge(runs, Replay(runs)); s.Jobs != 1350 || s.R2 < 0.8 || s.LogR2 < 0.85 || s.LastTwoR2 > 0.5 || s.Coverage < 0.94 || s.Coverage > 0.98 {
		t.Errorf("%+v", s)
	}
}

func TestChangingALaterJobCannotChangeAnEarlierPrediction(t *testing.T) {
	runs := site(400)
	want := Replay(runs)
	for _, cut := range []int{150, 333} {
		changed := slices.Clone(runs[:cut+30])
		for i := range changed {
			r := &changed[i]
			if r.Ended.After(runs[cut].At) { // so also those that were running, and the job itself
				r.Actual, r.Ended = 100*r.Actual, r.Ended.Add(time.Duration(i)*time.Minute)
			}
			if i > cut {
				r.Tenant, r.CPUs = "another", 64
			}
		}
		got := Replay(changed)
		if !slices.Equal(got[:cut+1], want[:cut+1]) || got[cut+1] == want[cut+1] {
			t.Errorf("up to job %d the predictions should be the same, and then not", cut)
		}
	}
}

func TestATrainedPredictorTellsATenantsJobsApart(t *testing.T) {
	runs := site(900)
	p := Train(runs)
	for cpus, want := range map[int]float64{1: 300, 4: 1200} {
		got := p.Predict(Job{Tenant: "4", CPUs: cpus, At: runs[len(runs)-1].Ended}, nil)
		if math.Abs(got.Median/want-1) > 0.25 || got.Bound < 1.15*want || got.Bound > 2.2*want {
			t.Errorf("on %d CPUs it takes about %v, and is predicted %+v", cpus, want, got)
		}
	}
}

func TestWithFewRunsTheBoundIsWellAboveTheLongest(t *testing.T) {
	var p Predictor
	for _, actual := range []float64{10, 30, 20, 10, 10} {
		p.Observe(Run{Actual: actual})
	}
	if got := p.Predict(Job{}, nil); got != (Prediction{Mean: 16, Median: 10, Bound: 60, Runs: 5}) {
		t.Errorf("%+v", got)
	}
}
