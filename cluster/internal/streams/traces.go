package streams

import (
	"sync"
	"time"

	"github.com/pacer-vm/pacer/api"
)

// A trace has up to twice this many samples, however long its job, and so many jobs have one.
const traceSamples, maxTraces = 60, 10_000

// Sample is how a job was doing at one time.
type Sample struct {
	At time.Time
	api.Usage
}

type trace struct {
	began   time.Time
	samples []packedSample
	every   time.Duration
}

// packedSample is a quarter of the size of a Sample, and exact enough to plot.
type packedSample struct{ seconds, cpuTime, progress float32 }

func (t *trace) sample(i int) Sample {
	s := t.samples[i]
	at := t.began.Add(time.Duration(float64(s.seconds) * float64(time.Second)))
	return Sample{at, api.Usage{CPUTime: api.CPUTime(s.cpuTime), Progress: float64(s.progress)}}
}

// sinceLast returns the time from t's last sample until now.
func (t *trace) sinceLast(now time.Time) time.Duration {
	return now.Sub(t.sample(len(t.samples) - 1).At)
}

// Traces are for plots. They are lost with the leader, as the heartbeats that they come from are.
type Traces struct {
	mu    sync.Mutex
	jobs  map[api.JobID]*trace
	order []api.JobID // oldest first
}

// NewTraces returns an empty set.
func NewTraces() *Traces { return &Traces{jobs: map[api.JobID]*trace{}} }

// Add keeps a sample if one is due. Past the limit only an urgent job gets a trace, in place of the oldest.
func (ts *Traces) Add(id api.JobID, s Sample, urgent bool) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t := ts.jobs[id]
	if t == nil {
		if len(ts.order) == maxTraces {
			if oldest := ts.jobs[ts.order[0]]; !urgent && oldest.sinceLast(s.At) < 2*max(time.Minute, oldest.every) {
				ts.order = append(ts.order[1:], ts.order[0]) // it is still running
				return
			}
			delete(ts.jobs, ts.order[0])
			ts.order = ts.order[1:]
		}
		t = &trace{began: s.At, every: 400 * time.Millisecond}
		ts.jobs[id], ts.order = t, append(ts.order, id)
	}
	if len(t.samples) > 0 && t.sinceLast(s.At) < t.every {
		return
	}
	if len(t.samples) == 2*traceSamples {
		for i := range traceSamples {
			t.samples[i] = t.samples[2*i]
		}
		t.samples, t.every = t.samples[:traceSamples], s.At.Sub(t.began)/traceSamples
	}
	t.samples = append(t.samples, packedSample{float32(s.At.Sub(t.began).Seconds()), float32(s.CPUTime), float32(s.Progress)})
}

// Of returns what has been heard of a job over time.
func (ts *Traces) Of(id api.JobID) (samples []Sample) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if t := ts.jobs[id]; t != nil {
		for i := range t.samples {
			samples = append(samples, t.sample(i))
		}
	}
	return samples
}
