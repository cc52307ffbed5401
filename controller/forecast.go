package controller

import (
	"time"

	"github.com/pacer-vm/pacer/api"
)

// patience is how long a job must look at risk, or safe again, before that is
// announced. Each change is a write to the Raft log.
const patience = 1500 * time.Millisecond

func (b *bid) forecast(now time.Time, capacity api.Rate, all []bid) Forecast {
	f := Forecast{Rate: b.plant.rate, Progress: b.cost.progress(b.Used()), AtRisk: b.setting.AtRisk}
	endangered := b.endangered(now, capacity, all)
	if endangered == f.AtRisk || b.doubt.IsZero() {
		b.doubt = now
	} else if now.Sub(b.doubt) >= patience {
		f.AtRisk, b.doubt = endangered, now
	}

	switch {
	case b.want.pace > 0 && !f.AtRisk:
		f.ExpectedFinish = b.Deadline.Add(-b.margin())
	case b.Phase == Running && b.left.mean > 0 && f.Rate > leastQuota:
		f.ExpectedFinish = now.Add(b.left.mean.At(f.Rate))
		if !b.bestEffort() && !f.AtRisk && f.ExpectedFinish.After(b.Deadline) {
			f.ExpectedFinish = b.Deadline // its turn is still to come
		}
	}
	return f
}

// endangered reports whether b needs more CPU than it can get by its deadline.
func (b *bid) endangered(now time.Time, capacity api.Rate, all []bid) bool {
	left := b.Deadline.Sub(now)
	switch {
	case b.bestEffort():
		return false
	case b.abandoned || left < 0:
		return true
	case b.Phase == Finishing:
		return b.setting.AtRisk
	case !b.left.informed():
		return b.pastWork()
	case b.left.mean-b.left.spread <= min(b.right, b.plant.usable().For(left)):
		return false
	}
	within := capacity.For(left)
	for i := range all {
		if other := &all[i]; other != b && other.promised(now) {
			within -= max(0, other.right-other.Reservation.After(b.Deadline))
		}
	}
	return b.left.mean-b.left.spread > min(within, b.plant.usable().For(left))
}
