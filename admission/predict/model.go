package predict

import "math"

// Coverage is the share of jobs that should take no more than their bound.
const Coverage = 0.95

// model is four forests over the same features. Times run from seconds to weeks, so
// a fit to the mean predicts the typical job badly.
type model struct {
	edges   *edges
	seconds forest
	share   forest // of the job's scale
	median  forest // in log seconds
	bound   forest // in log seconds above the median

	enforced bool // whether requests were, when it was fitted
}

type sample struct {
	x      *features
	actual float64
}

// scale is a job's request or, with none, the longest of its tenant's latest runs. Where a
// request is no limit, it is raised to what similar runs suggest.
func (m *model) scale(x *features) float64 {
	const least = 600 // or a share of it could be in the thousands
	switch {
	case x[request] == 0:
		return least + float64(x[tenantMost])
	case m.enforced:
		return float64(x[request])
	}
	return float64(max(x[request], min(x[nearSeconds], x[tenantMost])))
}

// learn fits a model to samples, oldest first. The latest count twice as much.
func learn(samples []sample, l *limit) *model {
	n := len(samples)
	column := func(value func(i int, s sample) float64) []float64 {
		values := make([]float64, n)
		for i, s := range samples {
			values[i] = value(i, s)
		}
		return values
	}
	m, rows := &model{edges: newEdges(samples), enforced: l.enforced()}, make([]binned, n)
	for i, s := range samples {
		rows[i] = m.edges.cut(s.x)
	}
	recency := column(func(i int, _ sample) float64 { return math.Exp2(float64(i) / float64(n)) })

	done := make(chan struct{})
	go func() {
		defer close(done)
		times := column(func(_ int, s sample) float64 { return min(s.actual, l.ceiling(float64(s.x[request]))) })
		shares := column(func(i int, s sample) float64 { return times[i] / m.scale(s.x) })
		m.seconds = boost(rows, times, boostParams{trees: 45, rate: 0.1, regularization: 150, weight: recency})
		m.share = boost(rows, shares, boostParams{
			trees: 55, rate: 0.09, regularization: 150,
			weight: column(func(i int, s sample) float64 { return recency[i] * math.Pow(m.scale(s.x), 1.5) }),
		})
	}()
	logs := column(func(_ int, s sample) float64 { return math.Log1p(s.actual) })
	m.median = boost(rows, logs, boostParams{trees: 130, rate: 0.06, regularization: 60, weight: recency})
	m.bound = boost(rows, logs, boostParams{trees: 12, rate: 0.3, regularization: 30, weight: recency, quantile: Coverage}) // on what the median left
	<-done
	return m
}
