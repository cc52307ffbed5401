package agent

import (
	"time"

	"github.com/pacer-vm/pacer/controller"
	"github.com/pacer-vm/pacer/controller/agent/attempt"
)

// sampleTimeout is how long a tick waits for samples. A guest that has not
// been sampled by then is steered on its last reading.
const sampleTimeout = 50 * time.Millisecond

// steer is one turn of the loop: sample, decide, actuate.
func (a *agent) steer() {
	a.sampleAll()
	var steered []*attempt.Attempt
	now := time.Now()
	sample := controller.Sample{NextStart: a.env.Clock.ToLocal(a.nextHeld)}
	for _, t := range a.attempts {
		s := t.Snapshot()
		sample.NextStart = s.Upcoming(now, a.env.Clock).FirstUse(sample.NextStart)
		if s.Steerable() {
			steered = append(steered, t)
			sample.Guests = append(sample.Guests, s.Guest(a.env.Clock))
		}
	}
	var err error
	sample.Idle, err = a.env.Libvirtd.Idle()
	if err != nil {
		a.Log.Warn("reading the host's idle time", "error", err)
		return
	}
	for i, setting := range a.controller.Step(now, sample) {
		steered[i].Steer(setting)
	}
}

func (a *agent) sampleAll() {
	sampled := make(chan struct{}, len(a.attempts))
	asked := 0
	for _, t := range a.attempts {
		accepted := t.RequestSample(sampled)
		if accepted {
			asked++
		}
	}
	timeout := time.NewTimer(sampleTimeout)
	defer timeout.Stop()
	for range asked {
		select {
		case <-sampled:
		case <-timeout.C:
			return
		}
	}
}
