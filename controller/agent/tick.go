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
	var guests []controller.Guest
	for _, t := range a.attempts {
		if s := t.Snapshot(); s.Steerable() {
			steered = append(steered, t)
			guests = append(guests, s.Guest(a.env.Clock))
		}
	}
	idle, err := a.env.Libvirtd.Idle()
	if err != nil {
		a.Log.Warn("reading the host's idle time", "error", err)
		return
	}
	for i, setting := range a.controller.Step(time.Now(), idle, guests) {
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
