package controller

import (
	"time"

	"github.com/pacer-vm/pacer/api"
)

const (
	// lead is how much faster than needed a paced job runs. It is more than the
	// quota's deadband, so whatever quota a dead agent leaves is enough.
	lead = 1.1
	// shortestHorizon caps the loop's gain as the time left goes to zero.
	shortestHorizon = 2 * Tick
	// lastSecond lies between the end of a job's reserved CPU and its deadline.
	// A paced job runs on through it, and any other should be done by then.
	lastSecond = time.Second
	// storeTime is kept for a result to travel from the guest into the log. That
	// takes about 20 ms, and much longer while other processes contest the CPU.
	storeTime, contestedStoreTime = 100 * time.Millisecond, 300 * time.Millisecond
	// holdBack is the least CPU time that a paced job is left with when its
	// quota lifts, and exitCost what its guest needs to report the end.
	holdBack, exitCost api.CPUTime = 0.03, 0.02
	// slowPhase is how many times dearer the rest of a paced job may turn out,
	// on a first run and with an earlier run's curve, and still fit in its
	// reservation.
	slowPhase, slowPhaseOnRepeat = 3, 1.5
)

// want is the law's answer for one job.
type want struct {
	need    api.Rate  // the least steady rate that ends it on time
	ceiling api.Rate  // the most that it should have
	pace    api.Rate  // the rate to hold it to; 0 if it is not held back
	lift    time.Time // when to stop holding it back
}

// pace is the control law: the rate that spends what is left just as the time
// runs out. Its gain, Tick over the time left, needs no tuning. The error of the
// model scales that gain, and the loop is stable while the two together stay
// below 1 (below 2 if a setting takes effect within its own tick).
func pace(left api.CPUTime, until time.Duration) api.Rate {
	return left.Over(max(until, shortestHorizon))
}

// law decides what a job wants. free is the host's CPU that no other job has
// a claim to.
func law(now time.Time, b *bid, free api.Rate) want {
	vCPUs := api.Rate(b.CPUs)
	if b.bestEffort() {
		return want{ceiling: vCPUs}
	}
	end := b.Deadline.Add(-b.margin() - b.waitToCome())
	flatOut := want{need: vCPUs, ceiling: vCPUs}
	if b.Phase != Running || b.left.mean == 0 {
		return flatOut
	}
	if b.Finish != api.FinishAt {
		if until := end.Sub(now) - lastSecond; until > 0 {
			flatOut.need = min(vCPUs, lead*pace(b.left.mean+b.left.spread, until))
		}
		return flatOut
	}

	// At a slow pace, a small error in CPU time is a large one in time. So the
	// job is paced to have a little left, and does that at full speed. The
	// sprint starts early enough for an error of two deviations, and to do again
	// what a crawl since the last report may only have seemed to do.
	held := holdBack + b.left.blind
	sprint := max(0.7*min(1, b.plant.topSpeed(), max(free, b.Reservation.RateAt(end))), min(b.plant.rate, b.plant.topSpeed()))
	lift := end.Add(-(held + 2*b.left.blind + b.left.hollow + exitCost).At(sprint))
	if !lift.After(now) {
		return flatOut
	}
	paced := max(b.left.mean-held+(b.left.spread-b.left.blind), b.left.mean/4)
	rate := min(vCPUs, max(lead*pace(paced, lift.Sub(now)), b.precaution(now, paced, lift)))
	if lift.Sub(now) < Tick { // its shares must be ready for the sprint
		return want{need: vCPUs, ceiling: vCPUs, pace: rate, lift: lift}
	}
	return want{need: rate, ceiling: rate, pace: rate, lift: lift}
}

// room is the CPU that b can count on for a sprint, when the host's jobs have
// reserved this much now. The sprint comes as b's own reservation passes to
// others, and jobs that end together share what is over.
func (b *bid) room(capacity, reserved api.Rate, all []bid) api.Rate {
	free := capacity - (reserved - b.reserved)
	if b.Finish != api.FinishAt {
		return free
	}
	var sprinters api.Rate
	for i := range all {
		other := &all[i]
		if other.Finish == api.FinishAt && other.Deadline.Sub(b.Deadline).Abs() < lastSecond {
			sprinters++
		} else {
			capacity -= other.Reservation.RateAt(b.Deadline.Add(-storeTime))
		}
	}
	return min(free, capacity/sprinters)
}

// waitToCome is how long b is yet to wait, beyond what it would at its rate so far. The plant has that rate
// already. The rest may all come after its work, as when a program ends by uploading its result.
func (b *bid) waitToCome() time.Duration {
	const noise, margin = 0.2, 0.02 // of the whole wait
	whole, idle := b.Earlier.Wait.Duration(), b.plant.idle()
	used := max(b.Used()-b.Inherited.CPUTime, 1e-3)
	toCome := float64(whole) - float64(idle)*float64((used+b.left.mean)/used)
	if toCome < noise*float64(whole) {
		return 0
	}
	return time.Duration(toCome + margin*float64(whole))
}

// margin is how long before its deadline a job's program should end.
func (b *bid) margin() time.Duration {
	const longRun = 1000 // a long job can spare a thousandth, and meets more hiccups
	margin := storeTime
	if b.contested {
		margin = contestedStoreTime
	}
	if !b.Reservation.Start.IsZero() {
		margin = max(margin, b.Deadline.Sub(b.Reservation.Start)/longRun)
	}
	return margin + time.Duration(float64(b.Storing)/max(0.5, b.cost.progress(b.Used())))
}

// precaution is the rate that keeps a paced job safe from a slow last phase.
//
// CPU that it does not want is not kept for it. So the job must spend it fast enough that what
// remains of it covers either all its unused work, or its estimate slowPhase
// times over.
func (b *bid) precaution(now time.Time, paced api.CPUTime, lift time.Time) api.Rate {
	steps := b.Reservation.Steps
	if len(steps) == 0 {
		return 0
	}
	horizon := max(lift.Sub(now)/5, shortestHorizon)
	shift := min(lastSecond, max(0, lift.Sub(steps[len(steps)-1].Until)))
	remains := b.Reservation.After(now.Add(horizon - shift))

	excess := paced - remains/slowPhaseOnRepeat
	if b.left.informed() {
		// A start that is cheap beside the declared work, or beside an earlier run, is no evidence. So the
		// rest is taken to cost as much as that, as far as that leaves the loop stable.
		slower, markup := api.CPUTime(slowPhase), max(1, b.Work/b.left.whole)
		if b.Earlier.Curve != nil {
			slower, markup = slowPhaseOnRepeat, max(1, b.Earlier.Work/b.left.whole)
		}
		excess = (paced - remains/(slower*markup)) * min(markup, api.CPUTime(horizon.Seconds()/shortestHorizon.Seconds()))
	}
	return min(excess, b.unused()-remains).Over(horizon)
}
