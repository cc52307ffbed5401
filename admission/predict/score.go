package predict

import (
	"cmp"
	"math"
	"slices"
)

// Score is how well some runs were predicted.
type Score struct {
	Jobs     int     `json:"jobs"`
	R2       float64 `json:"r2"`     // of the mean, in seconds
	LogR2    float64 `json:"log_r2"` // of the median, in log seconds
	Coverage float64 `json:"coverage"`
	// LastTwoR2 is R2 for the mean of the tenant's last two runs.
	LastTwoR2   float64 `json:"last_two_r2"`
	MeanBound   float64 `json:"mean_bound_seconds"`
	MeanRequest float64 `json:"mean_request_seconds"`
}

// Unscored returns how many of the first runs of a log are trained on and not scored.
func Unscored(runs int) int { return runs / 10 }

// Judge scores the predictions of a replay.
func Judge(runs []Run, predictions []Prediction) Score {
	var plain, logged, naive fit
	var s Score
	byEnd := slices.Clone(runs)
	slices.SortStableFunc(byEnd, func(a, b Run) int { return a.Ended.Compare(b.Ended) })
	lastTwo := map[string][2]float64{}
	for i, r := range runs {
		for ; len(byEnd) > 0 && !byEnd[0].Ended.After(r.At); byEnd = byEnd[1:] {
			lastTwo[byEnd[0].Tenant] = [2]float64{byEnd[0].Actual, lastTwo[byEnd[0].Tenant][0]}
		}
		if i < Unscored(len(runs)) {
			continue
		}
		p, two := predictions[i], lastTwo[r.Tenant]
		plain.add(r.Actual, p.Mean)
		logged.add(math.Log(r.Actual), math.Log(p.Median))
		naive.add(r.Actual, (two[0]+cmp.Or(two[1], two[0]))/2)
		s.Jobs++
		if r.Actual <= p.Bound {
			s.Coverage++
		}
		s.MeanBound, s.MeanRequest = s.MeanBound+p.Bound, s.MeanRequest+r.Request
	}
	n := float64(max(1, s.Jobs))
	return Score{s.Jobs, plain.r2(), logged.r2(), s.Coverage / n, naive.r2(), s.MeanBound / n, s.MeanRequest / n}
}

type fit struct{ n, sum, squares, errors float64 }

func (f *fit) add(actual, predicted float64) {
	f.n, f.sum, f.squares, f.errors = f.n+1, f.sum+actual, f.squares+actual*actual, f.errors+(actual-predicted)*(actual-predicted)
}

// r2 is 0 if the actual times do not vary.
func (f fit) r2() float64 {
	if spread := f.squares - f.sum*f.sum/f.n; spread > 1e-9*f.squares {
		return 1 - f.errors/spread
	}
	return 0
}
