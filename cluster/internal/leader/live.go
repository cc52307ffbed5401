package leader

import (
	"sync"
	"time"

	"github.com/pacer-vm/pacer/admission/reliability"
	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/liveness"
	"github.com/pacer-vm/pacer/cluster/internal/scheduler"
	"github.com/pacer-vm/pacer/cluster/internal/state"
)

// live is what a leader knows and does not store. It is written in rounds, and read by any request.
type live struct {
	mu          sync.Mutex
	detector    *liveness.Detector
	reliability scheduler.Reliability
	forecasts   map[api.JobID]*api.Forecast
}

func newLive(lostAfter time.Duration) live {
	return live{detector: liveness.NewDetector(time.Now(), lostAfter), forecasts: map[api.JobID]*api.Forecast{}}
}

func (v *live) Contact(host api.HostID) liveness.Contact {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.detector.Contact(host)
}

func (v *live) Reliability(host api.HostID) reliability.Estimate {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.reliability.Of(host)
}

func (v *live) Forecast(job api.JobID) *api.Forecast {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.forecasts[job]
}

func (v *live) setForecast(job api.JobID, forecast *api.Forecast) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if forecast == nil {
		delete(v.forecasts, job)
	} else {
		v.forecasts[job] = forecast
	}
}

// hear takes a heartbeat, and returns when the next is due and whether it is the host's first.
func (v *live) hear(host api.HostID, h *liveness.Heartbeat) (next time.Duration, first bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	first = v.detector.Contact(host).Heartbeat == nil
	v.detector.Hear(host, h)
	return v.detector.Interval(), first
}

func (v *live) check(view *state.View) liveness.Findings {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.detector.Check(time.Now(), view)
}
