package broker

import (
	"math/bits"
	"slices"
	"time"

	"github.com/pacer-vm/pacer/api"
)

// inFlightMemory is about how long a job that was let through counts, whether or not admission accepts it.
const inFlightMemory = 2 * time.Second

// ledger is the CPUs that a tenant's jobs hold.
//
// A leaky bucket would be simpler, but it takes work to be done in turn. Admission spreads
// each job over the time to its deadline, so a burst still holds all its CPUs when the
// bucket has drained and filled again.
type ledger struct {
	entries []entry // the first due first
	// inFlight is the rate of the latest jobs, which may still be on their way to admission.
	// Counting them twice also spreads out the burst that would be let through at each deadline.
	inFlight decayingSum
	at       time.Time
}

// entry is the jobs that are due at about one time.
type entry struct {
	due  time.Time
	work api.CPUTime
	rate api.Rate
}

func (l *ledger) advance(now time.Time) {
	if now.After(l.at) {
		l.inFlight.age(now.Sub(l.at), inFlightMemory)
		l.at = now
	}
	l.entries = slices.DeleteFunc(l.entries, func(e entry) bool { return !e.due.After(now) })
}

// add rounds a deadline by up to a 32nd of the time to it, so that any number of jobs
// make a few dozen entries for each doubling of that time.
func (l *ledger) add(job Job) {
	resolution := time.Duration(1) << bits.Len64(uint64(job.Window/64))
	due, rate := l.at.Add(job.Window).Truncate(resolution), job.cost().Over(job.Window)
	i, found := slices.BinarySearchFunc(l.entries, due, func(e entry, t time.Time) int { return e.due.Compare(t) })
	if !found {
		l.entries = slices.Insert(l.entries, i, entry{due: due})
	}
	l.entries[i].work += job.Work
	l.entries[i].rate += rate
	l.inFlight += decayingSum(rate)
}

// wait returns how long it is until the tenant holds no more than share, or 0 if it does not now.
// Some jobs have been refused or have ended early, so no more work counts than is booked.
// The ledger does not know which jobs those are, and assumes the ones that are due last.
func (l *ledger) wait(share api.Rate, booked api.CPUTime) time.Duration {
	var unbooked api.CPUTime
	for _, e := range l.entries {
		unbooked += e.work
	}
	unbooked -= booked
	var held api.Rate
	for _, e := range slices.Backward(l.entries) {
		if unbooked < e.work {
			held += e.rate * api.Rate(1-max(0, unbooked)/e.work)
		}
		unbooked -= e.work
		if held > share {
			return max(time.Second, e.due.Sub(l.at))
		}
	}
	if held+api.Rate(l.inFlight) > share {
		return inFlightMemory
	}
	return 0
}
