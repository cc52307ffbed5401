package controller

import (
	"time"

	"github.com/pacer-vm/pacer/api"
)

// patience is how long a job must look at risk, or safe again, before that is
// announced. Each change is a write to the Raft log.
const patience = 1500 * time.Millisecond

func (b *bid) forecast(now time.Time, capacity api.Rate, all []bid) Forecast {
	f := Forecast{
		Rate: b.plant.rate, Progress: b.cost.progress(b.Used()), Silent: !b.cost.heard, AtRisk: b.setting.AtRisk,
		Span: b.Inherited.Span.Duration() + b.plant.program.span(b.plant.vCPUs), BootWait: b.plant.bootWait(),
		Owed: max(0, b.account.owed-b.Reservation.After(now)), Overrun: b.overrun(),
	}
	endangered := b.endangered(now, capacity, all)
	if endangered == f.AtRisk || b.doubt.IsZero() {
		b.doubt = now
	} else if now.Sub(b.doubt) >= patience {
		f.AtRisk, b.doubt = endangered, now
	}

	switch {
	case b.stalled(now):
	case b.want.pace > 0 && !f.AtRisk:
		f.ExpectedFinish = b.Deadline.Add(-b.margin())
	case b.Phase == Running && b.left.mean > 0 && f.Rate > leastQuota:
		f.ExpectedFinish = now.Add(b.left.mean.At(f.Rate) + b.waitToCome())
		if !b.bestEffort() && !f.AtRisk && f.ExpectedFinish.After(b.Deadline) {
			f.ExpectedFinish = b.Deadline // its turn is still to come
		}
	}
	return f
}

// overrun is the CPU time that b seems to need beyond what is reserved, as far as it may borrow that.
func (b *bid) overrun() api.CPUTime {
	const unknown = 0.25 // of its work, for a job that has passed that and does not say how far it has come
	left := b.left.mean
	if !b.left.informed() && b.pastWork() {
		left = unknown * b.Work
	}
	if b.bestEffort() || b.Phase != Running || !b.left.informed() && !b.pastWork() {
		return 0
	}
	return max(0, min(left, b.BorrowLimit-b.Used())-b.unused())
}

// stalled reports whether b is asleep with no word of its progress, and has slept for longer than was foreseen
// by as much as it has left. A wait of unknown length is expected to last as long again.
func (b *bid) stalled(now time.Time) bool {
	const asleep api.Rate = 0.25
	return b.Phase == Running && !b.bestEffort() && !b.left.informed() && b.plant.usable() < asleep && b.plant.idle()-b.Wait > b.Deadline.Sub(now)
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
		return b.pastWork() || b.stalled(now)
	case b.left.mean-b.left.spread <= min(b.right, b.plant.usable().For(left)):
		return false
	}
	within := capacity.For(left)
	for i := range all {
		if other := &all[i]; other != b && other.promised(now) {
			within -= max(0, other.likely()-other.Reservation.After(b.Deadline))
		}
	}
	return b.left.mean-b.left.spread > min(within, b.plant.usable().For(left))
}
