package predict

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// asking returns a site's runs, ten times as long, with requests. Tenants 0 to 2 mostly ask for
// a third of what they take, and the others ask for too much. Runs from the index enforcedFrom on
// are stopped just after their request.
func asking(n, enforcedFrom int) []Run {
	rng, runs := rand.New(rand.NewPCG(2, 2)), site(n)
	began := runs[0].At
	for i := range runs {
		r := &runs[i]
		tenant := float64(r.Tenant[0] - '0')
		r.Actual, r.Request = 10*r.Actual, 1.5*600*(1+tenant)*float64(r.CPUs)
		if tenant < 3 && rng.Float64() < 0.8 {
			r.Request /= 4.5
		}
		if i >= enforcedFrom {
			r.Actual = min(r.Actual, r.Request+30)
		}
		r.At = began.Add(10 * r.At.Sub(began))
		r.Started, r.Ended = r.At, r.At.Add(time.Duration(r.Actual*float64(time.Second)))
	}
	return runs
}

func TestWhereJobsRunPastTheirRequestsSoDoThePredictions(t *testing.T) {
	runs := asking(1500, 1500)
	predictions := Replay(runs)
	s := Judge(runs, predictions)
	if s.Coverage < 0.94 || s.Coverage > 0.98 || s.MeanBound > 1.3*s.MeanRequest {
		t.Errorf("%+v", s)
	}
	var actual, mean, median float64
	for i := len(runs) / 2; i < len(runs); i++ {
		if runs[i].Actual > 2*runs[i].Request {
			actual, mean, median = actual+runs[i].Actual, mean+predictions[i].Mean, median+predictions[i].Median
		}
	}
	if actual == 0 || math.Abs(mean/actual-1) > 0.2 || math.Abs(median/actual-1) > 0.2 {
		t.Errorf("of the time that overruns took, the means are %.2f and the medians %.2f", mean/actual, median/actual)
	}
}

func TestWhereRequestsAreEnforcedAFewStraysDoNotLoosenTheBound(t *testing.T) {
	runs := asking(1500, 0)
	for i := 0; i < len(runs); i += 100 {
		runs[i].Actual = 2*runs[i].Request + 600
		runs[i].Ended = runs[i].At.Add(time.Duration(runs[i].Actual) * time.Second)
	}
	predictions := Replay(runs)
	s := Judge(runs, predictions)
	if s.Coverage < 0.94 {
		t.Errorf("%+v", s)
	}
	for i, p := range predictions {
		if p.Bound > 1.02*runs[i].Request+300 {
			t.Fatalf("job %d asked for %.0f s, and is predicted %+v", i, runs[i].Request, p)
		}
	}
}

func TestWhereJobsAreStoppedWellAfterTheirRequestsSoIsTheBound(t *testing.T) {
	var p Predictor
	for i := range 1000 {
		p.Observe(Run{Unfinished: Unfinished{Job: Job{Request: 100_000}}, Actual: 50_000 * float64(1+i%4)})
	}
	for _, request := range []float64{10_000, 100_000} {
		got := p.Predict(Job{Request: request}, nil)
		if got.Bound < 2*request || got.Bound > 2.2*request {
			t.Errorf("jobs are stopped at twice their request, and one of %v s is predicted %+v", request, got)
		}
	}
}

func TestAnOverrunTeachesNothingUntilItHasEnded(t *testing.T) {
	const cut = 250
	runs := asking(cut+1, 0)
	for i := cut - 40; i < cut; i++ {
		runs[i].Ended = runs[cut].At.Add(time.Second)
	}
	changed := slices.Clone(runs)
	for i := cut - 40; i < cut; i++ {
		changed[i].Actual = 10 * changed[i].Request
	}
	if !slices.Equal(Replay(changed), Replay(runs)) {
		t.Error("jobs that were still running changed a prediction")
	}
}

func TestTheLimitFollowsASiteThatChangesItsRule(t *testing.T) {
	var p Predictor
	job := Job{Request: 1000}
	for _, step := range []struct {
		what     string
		runs     int
		request  float64
		actual   float64
		overruns bool
	}{
		{"one stray", 1, 1000, 3000, false},
		{"a few overruns, before there is a model", 4, 1000, 3000, true},
		{"runs with no request", 10_000, 0, 3000, true},
		{"runs that are stopped after some grace", 10_000, 1000, 1200, false},
		{"overruns again", 100, 1000, 3000, true},
	} {
		for range step.runs {
			p.Observe(Run{Unfinished: Unfinished{Job: Job{Request: step.request}}, Actual: step.actual})
		}
		got := p.Predict(job, nil)
		if (got.Bound > 1320) != step.overruns || got.MayOverrun != step.overruns {
			t.Errorf("after %s: %+v", step.what, got)
		}
	}
}
