package reliability

import (
	"math"
	"time"
)

const (
	// An offender has failed at least offenderFailures times, at offenderRatio times the
	// other hosts' rate, with a p-value of at most significance.
	offenderFailures, offenderRatio, significance = 3, 3, 0.005
	// clearAfterDays is the days without a failure that clear it.
	clearAfterDays = 90
)

// periods are the days over which hosts are compared: a short one for bursts, and a long one for chronic faults.
var periods = [...]float64{30, 365}

// tallies is the failures, and the days up, in each of the periods.
type tallies [len(periods)]struct{ failures, days float64 }

func (t *tallies) add(s uptime) {
	for i, period := range periods {
		if s.to < -period {
			continue
		}
		t[i].days += s.to - max(s.from, -period)
		if s.failed {
			t[i].failures++
		}
	}
}

// tally also gives the days since the host's last repair.
func (r Record) tally(now time.Time) (t tallies, quiet float64) {
	for s := range r.uptimes(now) {
		t.add(s)
		quiet = -s.from
	}
	return t, quiet
}

// isOffender compares plain counts, and leaves the host out of the fleet's. The frailty will not
// do: in a small fleet the one bad host sets the rate that it would be measured against.
func (m Model) isOffender(now time.Time, r Record) bool {
	own, quiet := r.tally(now)
	if quiet > clearAfterDays {
		return false
	}
	share := own
	if !now.Equal(m.at) {
		share, _ = r.tally(m.at)
	}
	for i, all := range m.fleet {
		others := all.days - share[i].days
		if own[i].failures < offenderFailures || others <= 0 {
			continue
		}
		// Half a failure keeps a fleet with no failures from making any count look impossible.
		expected := (max(0, all.failures-share[i].failures) + 0.5) / others * own[i].days
		if own[i].failures >= offenderRatio*expected && poissonTail(own[i].failures, expected) <= significance {
			return true
		}
	}
	return false
}

// poissonTail is a close upper bound on the chance that a Poisson count reaches n, which is above its mean.
func poissonTail(n, mean float64) float64 {
	return math.Exp(n*math.Log(mean)-mean-logGamma(n+1)) / (1 - mean/(n+1))
}
