// Package checkpoint says how often a guest is checkpointed, and what to reserve for that.
//
// Lengths are in span: the time that a program would have run on an idle host. So a job that is
// paced over a day is checkpointed by what it stands to lose, and not by the clock.
//
// It is pure, so an agent and the simulator decide alike.
package checkpoint

import (
	"math"
	"time"

	"github.com/pacer-vm/pacer/api"
)

const (
	// autoShare is the most of a job that its checkpoints may cost, unless it has asked for an interval.
	autoShare = 0.01
	// usualHazard stands in while a fleet has no known failure: one in three months.
	usualHazard = 1.0 / 90
	// urgency is how many times more often a guest is checkpointed, at most, if it cannot afford to do work again.
	urgency = 4
	// recovery is what a failure takes besides that work: to notice it, and to restore the guest.
	recovery = 3 * time.Minute
	// Never is the interval of a guest that is not to be checkpointed.
	Never = time.Duration(math.MaxInt64)
	// Unlimited is the allowance of a guest that has no reservation to keep within.
	Unlimited = api.CPUTime(math.MaxFloat32)
)

// Guess is the CPU time that a checkpoint of so much memory and written disk takes, until one has been measured.
func Guess(size api.Bytes) api.CPUTime {
	const fixed, perSecond = 1, 100 * api.MiB
	return fixed + api.CPUTime(size)/api.CPUTime(perSecond)
}

// Allowance is the CPU time to reserve for all the checkpoints of a job. It is 0 if there is to be none.
func Allowance(setting api.Checkpointing, work api.CPUTime, span time.Duration, size api.Bytes) api.CPUTime {
	switch each, share := Guess(size), autoShare*max(work, api.Rate(1).For(span)); {
	case setting > 0:
		return each * api.CPUTime(span/time.Duration(setting))
	case setting == api.CheckpointAuto && share >= 2*each:
		return share
	}
	return 0
}

// Guest is what the interval follows from.
type Guest struct {
	Setting api.Checkpointing
	Hazard  float64     // its host's failures a day; 0 if none is known
	Cost    api.CPUTime // of a checkpoint
	Rate    api.Rate    // the CPU time in each second of its span

	Left time.Duration // of its span; Never if there is no telling
	// Slack is by how much it could be put back and still be on time. That is Never for a
	// best-effort job, and 0 for a lease, whose tenant's work nobody can do again.
	Slack time.Duration
	// Allowance is what is left of that.
	Allowance api.CPUTime
}

// Interval is how long g should run from one checkpoint to the next.
func (g Guest) Interval() time.Duration {
	if g.Setting == api.CheckpointOff || g.Allowance < g.Cost {
		return Never
	}
	affordable := time.Duration(0)
	if g.Left != Never {
		affordable = time.Duration(float64(g.Left) * float64(g.Cost/(g.Allowance+g.Cost)))
	}
	if g.Setting > 0 {
		return max(time.Duration(g.Setting), affordable)
	}
	cost := g.Cost.At(max(1, g.Rate))
	interval := max(g.cheapest(cost), affordable, time.Duration(float64(cost)/autoShare))
	if g.Left < interval/2 { // a failure in so short a time is too unlikely to pay for one
		return Never
	}
	return interval
}

// cheapest starts from Young's interval, at which checkpoints cost as much as the work that failures lose. It
// shortens that to fit in the slack, so that no failure makes the job late.
func (g Guest) cheapest(cost time.Duration) time.Duration {
	const day, longest = 24 * time.Hour, 30 * 24 * time.Hour
	hazard := g.Hazard
	if hazard <= 0 {
		hazard = usualHazard
	}
	young := time.Duration(min(float64(longest), math.Sqrt(2*float64(cost)*float64(day)/hazard)))
	if g.Slack < 0 { // it is late whatever happens
		return young
	}
	return min(young, max(young/urgency, (g.Slack-recovery)/2))
}
