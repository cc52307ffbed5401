package controller

import (
	"time"

	"github.com/pacer-vm/pacer/api"
)

// sustain is how long a shortage must last before admission hears of it.
const sustain = 15 * time.Second

// supply estimates the CPU that the host really has for its guests.
type supply struct {
	cpus     api.Rate
	capacity api.Rate

	at       time.Time
	idleTime api.CPUTime
	idle     api.Rate

	peaks   [2]api.Rate // the highest capacity in this period of sustain, and in the last
	peaksAt time.Time
}

func newSupply(cpus api.Rate) supply {
	return supply{cpus: cpus, capacity: cpus, idle: cpus, peaks: [2]api.Rate{cpus, cpus}}
}

// observe sets the capacity.
//
// What the guests use, plus what is idle, is certainly there. But a foreign
// process takes whatever the guests leave, so that sum alone would never let
// them ask for more. It is the limit only while promised guests go short;
// otherwise they can count on winning some of the rest.
func (s *supply) observe(now time.Time, idleTime api.CPUTime, bids []bid) {
	const winnable = 1.0 / 3
	elapsed := now.Sub(s.at)
	if !s.at.IsZero() && elapsed > 0 {
		smooth(&s.idle, (idleTime - s.idleTime).Over(elapsed), elapsed, plantMemory)
	}
	s.at, s.idleTime = now, idleTime

	certain := s.idle
	var got, wanted api.Rate
	for i := range bids {
		b := &bids[i]
		certain += b.plant.rate
		if !b.bestEffort() {
			got += b.plant.rate
			wanted += min(b.plant.demand, b.plant.ceiling(b.setting.Quota))
		}
	}
	s.capacity = min(s.cpus, certain)
	if got >= 0.85*wanted {
		s.capacity += (s.cpus - s.capacity) * winnable
	}

	if now.Sub(s.peaksAt) >= sustain {
		s.peaks, s.peaksAt = [2]api.Rate{0, s.peaks[0]}, now
	}
	s.peaks[0] = max(s.peaks[0], s.capacity)
}

// starved reports whether a quarter of the CPU or more is going to other processes.
func (s *supply) starved() bool { return s.capacity < 0.75*s.cpus }

// forSale is what admission counts on. It ignores a dip such as the start of several guests makes, unless that is deep.
func (s *supply) forSale() api.Rate {
	delivered := s.sustained()
	if s.starved() {
		delivered = s.capacity
	}
	return min(0.9*s.cpus, 0.95*delivered)
}

func (s *supply) sustained() api.Rate { return max(s.peaks[0], s.peaks[1]) }

// contested reports whether a tenth of the CPU or more is going to other processes.
func (s *supply) contested() bool { return s.capacity < 0.9*s.cpus }
