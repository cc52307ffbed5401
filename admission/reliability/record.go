package reliability

import (
	"iter"
	"time"
)

const day = 24 * time.Hour

// Memory is how far back the model looks. An outage that ended longer ago has no effect.
// It is long because most hosts fail about once a year, and a few failures say little.
const Memory = 3 * 365 * day

// Outage is a time that a host was down.
type Outage struct {
	Down, Up time.Time // Up is zero while it lasts
}

// Record is one host's history. Outages that overlap or touch are one failure. Whatever
// it says of the time after now is ignored.
type Record struct {
	Since   time.Time // when watching began, unless an outage shows that it was earlier
	Outages []Outage  // in order of Down
}

// uptime is a time that a host was up, in days from now, so never above 0.
type uptime struct {
	from, to float64
	repaired bool // it began with a repair, and not with the record or the memory
	failed   bool // it ended in a failure; if not, it is censored
}

// uptimes yields those within Memory, in order. There is always a last one, which is
// censored at now. For a host that is down, that is an empty one that follows a repair.
func (r Record) uptimes(now time.Time) iter.Seq[uptime] {
	return func(yield func(uptime) bool) {
		horizon := -days(Memory)
		s := uptime{from: min(0, max(horizon, days(r.Since.Sub(now))))}
		for _, o := range r.Outages {
			down, up := days(o.Down.Sub(now)), 0.0
			if down > 0 {
				break
			}
			if !o.Up.IsZero() {
				up = min(0, max(down, days(o.Up.Sub(now))))
			}
			if up < horizon {
				continue
			}
			if s.repaired && down <= s.from {
				s.from = max(s.from, up)
				continue
			}
			if down >= horizon && !yield(uptime{min(s.from, down), down, s.repaired, true}) {
				return
			}
			s = uptime{from: up, repaired: true}
		}
		yield(s)
	}
}

func days(d time.Duration) float64 { return float64(d) / float64(day) }
