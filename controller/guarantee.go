package controller

import (
	"slices"
	"time"

	"github.com/pacer-vm/pacer/api"
)

// budget is the CPU that a host has for its jobs.
type budget struct {
	tick      time.Duration
	now       api.Rate
	forSale   api.Rate  // the part of that which admission counts on
	nextStart time.Time // see Sample
}

// debt is CPU time that must be given by a time, at no more than a limit.
type debt struct {
	*bid
	work api.CPUTime
	left time.Duration
}

// dueIn is the part of d that cannot be left until after some time from now.
func (d debt) dueIn(t time.Duration) api.CPUTime { return max(0, d.work-d.limit.For(max(0, d.left-t))) }

// debtsOf returns what is owed to the jobs. With a next start, that is whatever brings them back
// to their steps by then, since only the steps are known to leave room for it.
func debtsOf(now, nextStart time.Time, bids []*bid) (debts []debt) {
	for _, b := range bids {
		if !b.promised(now) {
			continue
		}
		d := debt{b, b.right, b.Reservation.End.Sub(now) - lastSecond}
		if until := max(Tick, nextStart.Sub(now)); !nextStart.IsZero() && until < d.left {
			d.work, d.left = b.right-b.Reservation.After(now.Add(until)), until
		}
		debts = append(debts, d)
	}
	return debts
}

// markUrgent finds the least that the jobs must be given in this tick, so that every debt can still be paid at some later rate.
//
// The debts are in order of deadline. Each can be paid from now on, and that rate is steady. So they can be if, and only if, all that is
// due by each deadline fits before it. CPU time that meets one such test counts in full for every later
// one. So it does not matter which job gets it, and it goes to the earliest deadline.
func markUrgent(host budget, later api.Rate, debts []debt) {
	tests := []time.Duration{host.tick}
	for _, d := range debts {
		tests = append(tests, max(host.tick, d.left))
	}
	slices.Sort(tests)
	free := host.now
	for _, d := range debts {
		free -= d.urgent
	}
	for _, t := range slices.Compact(tests) {
		excess := -later.For(t - host.tick)
		for _, d := range debts {
			excess += max(0, d.dueIn(t)-d.urgent.For(host.tick))
		}
		for _, d := range debts {
			most := min(d.limit, d.dueIn(t).Over(host.tick), max(d.reserved, d.want.ceiling))
			more := max(0, min(most-d.urgent, excess.Over(host.tick), free))
			d.urgent += more
			free -= more
			excess -= more.For(host.tick)
		}
	}
}

// triage does nothing unless the host has lost so much CPU that it cannot pay all that it owes. It then owes
// only what jobs are likely to need, and abandons as few promises as it can until the rest fit. That is Moore
// and Hodgson's rule: take the jobs by deadline and, when one does not fit, drop the largest so far.
func triage(now time.Time, capacity api.Rate, byDeadline []*bid) {
	if largestInOverload(now, capacity, byDeadline) == nil {
		return
	}
	for _, b := range byDeadline {
		b.right = b.likely()
	}
	for {
		largest := largestInOverload(now, capacity, byDeadline)
		if largest == nil {
			return
		}
		largest.abandoned = true
	}
}

// largestInOverload finds the first deadline by which more is due than fits, and returns the job with most of that.
func largestInOverload(now time.Time, capacity api.Rate, byDeadline []*bid) *bid {
	promised := slices.DeleteFunc(slices.Clone(byDeadline), func(b *bid) bool { return !b.promised(now) })
	for _, first := range promised {
		var total, most api.CPUTime
		var largest *bid
		for _, b := range promised {
			due := max(0, b.right-api.Rate(b.CPUs).For(max(0, b.Deadline.Sub(first.Deadline))))
			total += due
			if due > most {
				most, largest = due, b
			}
		}
		if total > capacity.For(first.Deadline.Sub(now)) {
			return largest
		}
	}
	return nil
}

// account is what a host owes a guest. It falls by what the guest uses, and by what that is offered and
// does not want. CPU that it wanted and did not get stays in it.
type account struct {
	owed             api.CPUTime
	offered, ceiling api.Rate // in the last tick
}

// newAccount has no record to go by, even if the guest has been running for an agent that has died. A job that
// is to end as soon as it can and never waits has wanted all its steps, and is owed whatever it has not had.
func newAccount(g Guest) account {
	if g.Finish == api.FinishAt || g.Wait > 0 {
		return account{}
	}
	return account{owed: g.Reservation.Total - g.CPU}
}

func (a *account) charge(from, to Reading) {
	elapsed, used := to.At.Sub(from.At), max(0, to.CPU-from.CPU)
	if elapsed > 0 {
		wanted := max(used, min(used+to.Waited-from.Waited, a.ceiling.For(elapsed)))
		a.owed -= used + max(0, a.offered.For(elapsed)-wanted)
	}
}

// note records a tick's award. A guest that has all it can use counts as having been offered its steps.
func (a *account) note(b *bid) {
	a.offered, a.ceiling = max(b.reserved, b.urgent), b.want.ceiling
	if b.granted < min(b.plant.usable(), b.want.ceiling)-leastQuota {
		a.offered = min(a.offered, b.granted)
	}
}
