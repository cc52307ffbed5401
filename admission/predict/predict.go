// Package predict says how long a job will take, from its tenant's most recent ones.
//
// It is pure: runs go in, and predictions come out. It does not care whether its
// seconds are of wall time or of CPU time, so long as they are not mixed.
package predict

import (
	"math"
	"slices"
	"time"
)

const (
	// LeastRuns is how many runs a tenant needs before anything is predicted for it.
	LeastRuns = 5
	// window is how many of the latest runs, of all tenants, a model is fitted to.
	window = 36_000
	// minSamples is how many a model needs. With fewer, predictions come from the tenant's own runs alone.
	minSamples = 100
	// calibrationRuns is how many of the latest predictions the bound is calibrated on.
	calibrationRuns = 3000
	// MaxUnfinished is how many of a tenant's latest unfinished jobs are looked at.
	MaxUnfinished = 64
)

// Job is what is known of a job when it is submitted.
type Job struct {
	Tenant, Kind, Queue string
	CPUs                int
	Request             float64 // seconds; 0 for none
	At                  time.Time
}

// Unfinished is a job that has been submitted and has not ended.
type Unfinished struct {
	Job
	Started time.Time // zero, or later than now, if it has not
}

// Run is a job that has ended.
type Run struct {
	Unfinished
	Ended  time.Time
	Actual float64 // seconds
}

// Prediction is in seconds.
type Prediction struct {
	Mean, Median float64
	Bound        float64 // see Coverage
	Runs         int     // how many of the tenant's it rests on
	// MayOverrun says that the job has a request, and that its site would let it run for longer.
	MayOverrun bool
}

// Predictor is what has been learnt. The zero value knows nothing. It is not safe for
// concurrent use.
type Predictor struct {
	runs   map[string][]pastRun // by tenant, in the order that they ended
	model  *model
	blend  blend
	limit  limit
	margin float64 // on the model's bound, in log seconds
}

// Observe adds a run to what is known of its tenant and its site.
func (p *Predictor) Observe(r Run) {
	if p.runs == nil {
		p.runs = map[string][]pastRun{}
	}
	p.limit.observe(&r)
	runs := p.runs[r.Tenant]
	p.runs[r.Tenant] = append(runs[max(0, len(runs)-recent+1):], pastRun{r.Job, r.Ended, r.Actual, math.Log1p(r.Actual)})
}

// Predict takes a job, and the latest of its tenant's that are unfinished.
func (p *Predictor) Predict(j Job, unfinished []Unfinished) Prediction {
	prediction, _ := p.predict(&j, featuresOf(&j, p.runs[j.Tenant], unfinished, &p.limit))
	return prediction
}

// rawPrediction is a prediction before it is calibrated.
type rawPrediction struct {
	x         *features
	estimates estimates // zero if there was no model
	bound     float64   // in log seconds
}

func (p *Predictor) predict(j *Job, x *features) (Prediction, rawPrediction) {
	runs, m := p.runs[j.Tenant], p.model
	if m == nil {
		return predictWithoutModel(j, runs, &p.limit), rawPrediction{x: x}
	}
	within := func(seconds float64) float64 { return min(p.limit.ceiling(j.Request), max(1, seconds)) }
	c := m.edges.cut(x)
	typical := m.median.predict(&c)
	median := within(math.Expm1(typical))
	w := rawPrediction{x, estimates{within(m.seconds.predict(&c)), within(m.share.predict(&c) * m.scale(x)), median}, typical + m.bound.predict(&c)}
	return Prediction{
		Mean: within(p.blend.of(w.estimates)), Median: median, Bound: within(max(median, math.Expm1(w.bound+p.margin))), Runs: len(runs),
		MayOverrun: p.limit.mayOverrun(j),
	}, w
}

// predictWithoutModel predicts from too few runs to fit anything to. The longest of n runs is passed
// one time in n+1, so the bound adds a margin that shrinks as they grow in number.
func predictWithoutModel(j *Job, runs []pastRun, l *limit) Prediction {
	times := []float64{max(1, j.Request)}
	if len(runs) > 0 {
		times = times[:0]
	}
	var total float64
	for _, r := range runs {
		times, total = append(times, r.actual), total+r.actual
	}
	return Prediction{
		Mean: max(total/float64(len(times)), slices.Min(times)), Median: quantile(times, 0.5), Runs: len(runs),
		Bound: min(l.ceiling(j.Request), slices.Max(times)*(1.2+4/float64(len(times)))), MayOverrun: l.mayOverrun(j),
	}
}
