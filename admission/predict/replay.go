package predict

import (
	"math"
	"slices"
)

// Replay predicts each run from what was known when it was submitted. The runs must be
// in that order. How often it fits a model depends only on how many have ended.
func Replay(runs []Run) []Prediction {
	fitted := 0
	_, predictions := replay(runs, func(ended int) bool {
		due := ended >= minSamples && ended-fitted >= min(8000, max(100, ended/12))
		if due {
			fitted = ended
		}
		return due
	})
	return predictions
}

// Train returns a predictor that has seen all the runs, which must be in the order of
// their submission. It fits only as often as it takes to calibrate the bound on runs
// that the model has not seen.
func Train(runs []Run) *Predictor {
	held := min(calibrationRuns, len(runs)/3)
	fits := []int{len(runs) - held, len(runs) - held/2, len(runs)}
	p, _ := replay(runs, func(ended int) bool {
		due := len(fits) > 0 && ended >= max(minSamples, fits[0])
		for due && len(fits) > 0 && ended >= fits[0] {
			fits = fits[1:]
		}
		return due
	})
	return p
}

// replayer is a predictor, with what it takes to go on learning.
type replayer struct {
	Predictor
	samples []sample
	credit  float64          // toward keeping another sample
	misses  []miss           // of the latest runs
	open    map[string][]int // by tenant, the runs that are unfinished
}

// miss is how a run fared against its raw bound.
type miss struct {
	by      float64 // in log seconds; negative if it was covered
	stretch float64
}

func replay(runs []Run, refit func(ended int) bool) (*Predictor, []Prediction) {
	byEnd := make([]int, len(runs))
	for i := range byEnd {
		byEnd[i] = i
	}
	slices.SortStableFunc(byEnd, func(a, b int) int { return runs[a].Ended.Compare(runs[b].Ended) })

	r := replayer{open: map[string][]int{}}
	raw, predictions := make([]rawPrediction, len(runs)), make([]Prediction, len(runs))
	var unfinished []Unfinished
	for next, ended := 0, 0; ; next++ {
		// A run that ends as it is submitted waits until it has been predicted.
		for ; ended < len(runs) && byEnd[ended] < next && (next == len(runs) || !runs[byEnd[ended]].Ended.After(runs[next].At)); ended++ {
			i := byEnd[ended]
			r.end(i, &runs[i], raw[i])
			raw[i] = (rawPrediction{})
			if ended%100 == 0 {
				r.calibrate()
			}
		}
		if refit(ended) {
			r.model = learn(r.samples, &r.limit)
			r.calibrate()
		}
		if next == len(runs) {
			return new(r.Predictor), predictions
		}
		job, open := &runs[next].Job, r.open[runs[next].Tenant]
		unfinished = unfinished[:0]
		for _, i := range open[max(0, len(open)-MaxUnfinished):] {
			unfinished = append(unfinished, runs[i].Unfinished)
		}
		predictions[next], raw[next] = r.predict(job, featuresOf(job, r.runs[job.Tenant], unfinished, &r.limit))
		r.open[job.Tenant] = append(open, next)
	}
}

func (r *replayer) end(i int, run *Run, w rawPrediction) {
	r.Observe(*run)
	open := r.open[run.Tenant]
	at, _ := slices.BinarySearch(open, i)
	r.open[run.Tenant] = slices.Delete(open, at, at+1)
	// The jobs of a burst are near duplicates, so only some are kept as samples.
	r.credit += 1 / (1 + float64(w.x[likeUnfinished])/8)
	kept := r.credit >= 1
	if kept {
		r.samples, r.credit = append(r.samples[max(0, len(r.samples)-window+1):], sample{w.x, run.Actual}), r.credit-1
	}
	if w.estimates == (estimates{}) {
		return
	}
	if kept { // or the weights would chase each burst, and its shortest jobs first
		r.blend.learn(w.estimates, run.Actual)
	}
	r.misses = append(r.misses[max(0, len(r.misses)-calibrationRuns+1):], miss{math.Log1p(run.Actual) - w.bound, run.stretch()})
}

// calibrate sets the margin that would have given the latest runs their Coverage. It aims
// a little higher, since the runs that end first are the ones that were covered.
func (r *replayer) calibrate() {
	const aim, widest, defaultMargin = Coverage + 0.008, 3, 0.5
	r.blend.solve()
	r.margin = defaultMargin
	if len(r.misses) < 20 {
		return
	}
	needed := make([]float64, len(r.misses))
	for i, m := range r.misses {
		needed[i] = m.by
		if !r.limit.allows(m.stretch) { // no margin would cover it
			needed[i] = math.Inf(1)
		}
	}
	r.margin = min(widest, quantile(needed, aim))
}
