package predict

import "math"

// stretchStep is the ratio between the multiples of a request that runs are counted against.
const stretchStep = 1.08

// limit learns how far past their requests a site lets jobs run. Some sites stop them there, some
// well after, and some never. The zero value takes a request for a limit.
type limit struct {
	// These count runs that had a request, and fade over calibrationRuns.
	asked  float64
	passed [64]float64 // those whose stretch was above each power of stretchStep

	stretch float64 // that few runs pass; 0 while requests are enforced
}

func (l *limit) observe(r *Run) {
	const keep = 1 - 1.0/calibrationRuns
	// Even a strict site's log has some overruns. They may use up half of the misses
	// that the bound is allowed, and one alone proves nothing.
	const strays, few = (1 - Coverage) / 2, 0.01
	if r.Request == 0 {
		return
	}
	l.asked, l.stretch = keep*l.asked+1, math.Inf(1)
	stretch, multiple := r.stretch(), 1.0
	for i := range l.passed {
		l.passed[i] = keep*l.passed[i] + float64(boolToInt(stretch > multiple))
		if l.passed[i]+1 <= few*l.asked { // the next run may pass it too
			l.stretch = min(l.stretch, multiple)
		}
		multiple *= stretchStep
	}
	if l.passed[0] <= 1+strays*l.asked {
		l.stretch = 0
	}
}

// enforced reports whether jobs are stopped at their requests.
func (l *limit) enforced() bool { return l.stretch == 0 }

func (l *limit) mayOverrun(j *Job) bool { return j.Request > 0 && !l.enforced() }

// allows reports whether a run with a stretch stays under its ceiling.
func (l *limit) allows(stretch float64) bool { return stretch <= max(1, l.stretch) }

// ceiling is the most that is predicted for a job with a request.
func (l *limit) ceiling(request float64) float64 {
	if request == 0 {
		return math.MaxFloat32
	}
	return min(math.MaxFloat32, withGrace(request)*max(1, l.stretch))
}

// used is the share of its request that a run took, as far as the site allows.
func (l *limit) used(p *pastRun) float64 { return min(max(1, l.stretch), p.actual/p.Request) }

// stretch is how many times its request, with grace, a run took. It is 0 with no request.
func (r *Run) stretch() float64 {
	if r.Request == 0 {
		return 0
	}
	return r.Actual / withGrace(r.Request)
}

// withGrace allows for the time that schedulers give before they stop a job.
func withGrace(request float64) float64 { return 1.02*request + 300 }
