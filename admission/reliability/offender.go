package reliability

import (
	"math"
	"time"
)

const (
	// An offender has failed this many times, at this many times the other hosts' rate, and
	// luck would do that no more often than this.
	repeats, excess, luck = 3, 3, 0.005
	// pardon is the days without a failure that clear it.
	pardon = 90
)

// periods are the days over which hosts are compared: one to catch a burst, one a habit.
var periods = [...]float64{30, 365}

// tallies is the failures, and the days up, in each of the periods.
type tallies [len(periods)]struct{ failures, days float64 }

func (t *tallies) add(s spell) {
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
	for s := range r.spells(now) {
		t.add(s)
		quiet = -s.from
	}
	return t, quiet
}

// offends compares plain counts, and leaves the host out of the fleet's. The frailty will not
// do: in a small fleet the one bad host sets the rate that it would be measured against.
func (m Model) offends(now time.Time, r Record) bool {
	own, quiet := r.tally(now)
	if quiet > pardon {
		return false
	}
	share := own
	if !now.Equal(m.at) {
		share, _ = r.tally(m.at)
	}
	for i, all := range m.fleet {
		others := all.days - share[i].days
		if own[i].failures < repeats || others <= 0 {
			continue
		}
		// Half a failure keeps a spotless fleet from making any count look impossible.
		expected := (max(0, all.failures-share[i].failures) + 0.5) / others * own[i].days
		if own[i].failures >= excess*expected && tail(own[i].failures, expected) <= luck {
			return true
		}
	}
	return false
}

// tail is a close upper bound on the chance that a Poisson count reaches n, which is above its mean.
func tail(n, mean float64) float64 {
	return math.Exp(n*math.Log(mean)-mean-logGamma(n+1)) / (1 - mean/(n+1))
}
