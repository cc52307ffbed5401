package streams

import (
	"slices"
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
	samples []Sample
	every   time.Duration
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
			if oldest := ts.jobs[ts.order[0]]; !urgent && s.At.Sub(oldest.samples[len(oldest.samples)-1].At) < 2*max(time.Minute, oldest.every) {
				ts.order = append(ts.order[1:], ts.order[0]) // it is still running
				return
			}
			delete(ts.jobs, ts.order[0])
			ts.order = ts.order[1:]
		}
		t = &trace{every: 400 * time.Millisecond}
		ts.jobs[id], ts.order = t, append(ts.order, id)
	}
	if n := len(t.samples); n > 0 && s.At.Sub(t.samples[n-1].At) < t.every {
		return
	}
	if len(t.samples) == 2*traceSamples {
		for i := range traceSamples {
			t.samples[i] = t.samples[2*i]
		}
		t.samples, t.every = t.samples[:traceSamples], s.At.Sub(t.samples[0].At)/traceSamples
	}
	t.samples = append(t.samples, s)
}

// Of returns what has been heard of a job over time.
func (ts *Traces) Of(id api.JobID) []Sample {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if t := ts.jobs[id]; t != nil {
		return slices.Clone(t.samples)
	}
	return nil
}
