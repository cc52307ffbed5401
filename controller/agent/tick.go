package agent

import (
	"time"

	"github.com/pacer-vm/pacer/controller"
)

// samplePatience is how long a tick waits for samples. A guest that has not
// been sampled by then is steered on its last reading.
const samplePatience = 50 * time.Millisecond

// steer is one turn of the loop: sample, decide, actuate.
func (a *agent) steer() {
	a.sampleAll()
	var steered []*attempt
	var guests []controller.Guest
	for _, t := range a.attempts {
		if s := t.snapshot(); s.steerable {
			steered, guests = append(steered, t), append(guests, controller.Guest{Job: s.job(a.clock), Reading: s.reading})
		}
	}
	idle, err := a.driver.Idle()
	if err != nil {
		a.Log.Warn("reading the host's idle time", "error", err)
		return
	}
	for i, setting := range a.controller.Step(time.Now(), idle, guests) {
		if steered[i].set(setting) {
			a.changed.Raise()
		}
	}
}

func (a *agent) sampleAll() {
	sampled, asked := make(chan struct{}, len(a.attempts)), 0
	for _, t := range a.attempts {
		if !t.snapshot().steerable {
			continue
		}
		select {
		case t.polls <- sampled:
			asked++
		default: // it is stuck, and has yet to take the last request
		}
	}
	timeout := time.NewTimer(samplePatience)
	defer timeout.Stop()
	for range asked {
		select {
		case <-sampled:
		case <-timeout.C:
			return
		}
	}
}
