package controller

import (
	"math"
	"slices"

	"github.com/pacer-vm/pacer/api"
)

// curvePoints puts a change of phase within 2% of where it happened.
const curvePoints = 51

// Curve is the share of a run's CPU time that had been used at evenly spaced
// points of progress, from 0 to 1. It ends below 1 if work follows 100%.
type Curve []float64

// Valid reports whether c could have come from Host.Curve.
func (c Curve) Valid() bool {
	return len(c) == curvePoints && slices.IsSorted(c) && c[0] >= 0 && c[len(c)-1] <= 1
}

// at returns the share of the work done at some progress. With no curve it is
// the progress itself.
func (c Curve) at(progress float64) float64 {
	if c == nil {
		return progress
	}
	whole, part := math.Modf(progress * (curvePoints - 1))
	i := int(whole)
	return c[i] + part*(c[min(i+1, curvePoints-1)]-c[i])
}

// Profile is what a job is expected to take, going by its earlier runs or its declared duration.
type Profile struct {
	Work  api.CPUTime `json:"work_seconds"`
	Wait  api.Seconds `json:"wait_seconds,omitempty"` // the part of its span in which it did no work
	Curve Curve       `json:"curve,omitempty"`
}

// curve resamples the marks. Past the last one it goes on at the same slope.
func (m *costModel) curve(total api.CPUTime) Curve {
	marks := m.marks
	if m.restarted || m.job.Inherited.CPUTime > 0 || len(marks) < 4 || marks[len(marks)-1].progress < 0.75 || total <= 0 {
		return nil
	}
	curve, next := make(Curve, curvePoints), 1
	for i := range curve {
		progress := float64(i) / (curvePoints - 1)
		for next < len(marks)-1 && marks[next].progress < progress {
			next++
		}
		a, b := marks[next-1], marks[next]
		cpu := a.cpu + (b.cpu-a.cpu)*api.CPUTime((progress-a.progress)/(b.progress-a.progress))
		curve[i] = min(1, max(curve[max(0, i-1)], float64(cpu/total)))
	}
	return curve
}
