package controller

import (
	"math"
	"time"

	"github.com/pacer-vm/pacer/api"
)

const (
	// markSpacing bounds how many marks a job keeps, however often it reports.
	markSpacing = 0.002
	// setback is the least fall in progress that means work is being done again.
	setback = 0.02
	// strideMemory is how much progress the stride and its scatter are taken over.
	strideMemory = 0.25
	// firstBlock stands in for a repeated job's step, until it has taken one. Without it, a heartbeat in the
	// middle of its first read would show that much of the job as done for nothing.
	firstBlock = 0.15
	// upkeep is the most CPU that a guest takes for its timers and heartbeats,
	// however slowly its program runs. Emulated guests take 0.03 to 0.05.
	upkeep api.Rate = 0.05
)

// mark is a report of progress, paired with the CPU time that it took.
type mark struct {
	progress float64
	done     float64 // the share of the work: progress, through an earlier run's curve
	cpu      api.CPUTime
	at       time.Time
	lull     api.CPUTime // for which progress had stood still
}

// costModel identifies what the whole job would cost at its recent pace, and
// how sure that is.
type costModel struct {
	job       Job
	prior     api.CPUTime // the cost, until the marks say otherwise
	marks     []mark      // progress rises strictly
	reported  float64
	moved     api.CPUTime // the CPU time when reported last changed
	heard     bool
	restarted bool

	stride  api.CPUTime   // the usual CPU time between reports
	gap     time.Duration // the usual time between them
	step    float64       // the usual progress between them
	scatter float64       // the mean square of a stride's relative error
}

func newCostModel(job Job) costModel {
	m := costModel{job: job, prior: job.Work, marks: []mark{{}}, scatter: 0.15 * 0.15}
	if job.Earlier.Work > 0 {
		m.prior, m.step = job.Earlier.Work, firstBlock
	}
	if from := job.Inherited; from.Progress > 0 && !from.Silent {
		m.marks[0] = mark{progress: from.Progress, done: job.Earlier.Curve.at(from.Progress), cpu: from.CPUTime}
		m.reported, m.moved = from.Progress, from.CPUTime
	}
	return m
}

func (m *costModel) last() mark { return m.marks[len(m.marks)-1] }

func (m *costModel) observe(progress float64, cpu api.CPUTime, at time.Time) {
	m.heard = true
	if progress < m.reported-setback {
		m.prior, m.restarted, m.reported = m.cost(), true, progress
		m.job.Earlier.Curve = nil
		m.marks = append(m.marks[:0], mark{progress, progress, cpu, at, 0})
		m.moved = cpu
	}
	if progress <= m.reported {
		return
	}
	before, lull := m.reported, cpu-m.moved
	m.reported, m.moved = progress, cpu
	if m.job.ReadsAhead {
		// That the program reads on shows only that it has dealt with what it
		// had read before.
		progress = before
	}
	m.add(mark{progress, m.job.Earlier.Curve.at(progress), cpu, at, lull})
}

func (m *costModel) add(next mark) {
	last := m.last()
	if next.progress <= last.progress {
		return
	}
	took, expected := max(0, next.cpu-last.cpu), m.cost()*api.CPUTime(next.done-last.done)
	if m.job.ReadsAhead && m.midRead(next, took < expected/2) {
		return
	}

	// Weighing by length makes the stride that of a typical moment, so that a
	// flurry of reports does not hide the silences between flurries.
	weight := min(1, (next.progress-last.progress)/min(strideMemory, next.progress))
	m.stride += (took - m.stride) * api.CPUTime(weight)
	m.step += (next.progress - last.progress - m.step) * weight
	if !last.at.IsZero() {
		m.gap += time.Duration(float64(next.at.Sub(last.at)-m.gap) * weight)
		// Upkeep has its own allowance, so an excess that it explains is no scatter.
		off := max(0, expected-took, took-expected-m.hollow(next.at, took))
		miss := min(1, float64(off)/max(float64(m.stride), 1e-3))
		m.scatter += (miss*miss - m.scatter) * weight
	}

	if n := len(m.marks); n > 2 && last.progress-m.marks[n-2].progress < markSpacing {
		m.marks = m.marks[:n-1]
	}
	m.marks = append(m.marks, next)
}

// midRead reports whether the program is still reading the block that it began
// at the last mark.
//
// The slower it runs, the more heartbeats catch it at that, and each seems to
// show the part before as done. They give themselves away by being cheap, or by
// coming close together after a lull. So would a cheaper phase, but that goes on
// past the block.
func (m *costModel) midRead(next mark, cheap bool) bool {
	last := m.last()
	flurry := last.lull > m.stride/2 && next.lull < last.lull/3
	return (cheap || flurry) && m.reported-last.progress < 1.5*m.step
}

// window returns the recent stretch of marks that the cost is measured over.
// It shrinks with the work that is left, so that it follows a change of phase
// fastest when there is least time to make up for one.
func (m *costModel) window() (done float64, cpu api.CPUTime) {
	const leastCPU = 0.5 // against the noise of sampling
	last := m.last()
	wanted := min(0.1, max(0.02, (1-last.done)/2))
	for i := len(m.marks) - 2; i >= 0; i-- {
		done, cpu = last.done-m.marks[i].done, last.cpu-m.marks[i].cpu
		if (done >= wanted || cpu >= m.prior/10) && cpu >= max(leastCPU, 2.5*m.stride) {
			break
		}
	}
	return done, cpu
}

func (m *costModel) cost() api.CPUTime {
	const priorWeight = 0.0005
	done, cpu := m.window()
	return (cpu + priorWeight*m.prior) / api.CPUTime(done+priorWeight)
}

// estimate is the CPU time that a job still needs.
type estimate struct {
	mean   api.CPUTime
	spread api.CPUTime // its standard deviation
	blind  api.CPUTime // the spread that will remain after the last report
	hollow api.CPUTime // how much of the CPU time counted as work may have been upkeep
	whole  api.CPUTime // the whole job at its recent pace; 0 if mean is only its declared work
}

func (e estimate) informed() bool { return e.whole > 0 }

func (m *costModel) estimate(now time.Time, used api.CPUTime) estimate {
	declared := estimate{mean: max(0, m.job.Work-used), spread: m.job.Work / 100}
	if len(m.marks) == 1 && !m.restarted {
		return declared
	}
	last, whole := m.last(), m.cost()
	ahead, since := whole*api.CPUTime(1-last.done), max(0, used-last.cpu)

	// Between reports, CPU time stands in for progress. That stops when a report
	// is overdue by both clocks: a stall is expected to last as long again.
	mean := ahead - since
	if m.reported < 1 && m.gap > 0 && since > 3*m.stride+0.1 && now.Sub(last.at) > 3*m.gap {
		mean = ahead + since
	}
	if mean <= 0 { // it should have ended, so its progress has no more to tell
		return declared
	}

	// Each stride to come errs by itself, and all share the error of the cost.
	_, measured := m.window()
	stride := max(m.stride, 1e-3)
	spread := func(cpu api.CPUTime) api.CPUTime {
		strides := float64(cpu / stride)
		return stride * api.CPUTime(math.Sqrt(max(m.scatter, 0.03*0.03)*(strides+strides*float64(cpu/max(measured, stride)))))
	}
	blind := spread(min(ahead, stride))
	return estimate{
		mean: mean, spread: max(blind, min(spread(ahead), mean/2)), blind: blind,
		hollow: m.hollow(now, since), whole: whole,
	}
}

// hollow bounds the part of the CPU time since the last mark that did no work.
// The cost includes the upkeep of the usual pace, so only the time lost against
// that pace counts. At a crawl it is all of the CPU time.
func (m *costModel) hollow(now time.Time, since api.CPUTime) api.CPUTime {
	usual := time.Duration(float64(m.gap) * min(1, float64(since/max(m.stride, 1e-3))))
	return min(since, upkeep.For(max(0, now.Sub(m.last().at)-usual)))
}

// progress is what to show people.
func (m *costModel) progress(used api.CPUTime) float64 {
	if m.heard || m.job.Work == 0 {
		return m.reported
	}
	return min(0.99, float64(used/m.job.Work))
}
