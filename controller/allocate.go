package controller

import (
	"slices"
	"time"

	"github.com/pacer-vm/pacer/api"
)

// bid is a guest's case before the allocator, and its award.
type bid struct {
	Guest
	*loop
	left     estimate
	unused   api.CPUTime // of its reservation's total
	reserved api.Rate    // now
	// right is the CPU time that the host still owes. Progress can lower it, but
	// nothing that a guest says can raise it.
	right api.CPUTime
	want  want

	contested bool // other processes are taking the host's CPU
	abandoned bool // the host cannot keep every promise, and this one gives way
	granted   api.Rate
	weight    api.Rate // what it was granted, each part scaled by how firmly
}

// promised reports whether the host still owes b a result on time.
func (b *bid) promised(now time.Time) bool {
	return b.Reservation.Total > 0 && now.Before(b.Deadline) && !b.abandoned && b.withinWork()
}

func (b *bid) withinWork() bool { return !b.bestEffort() && (b.unused > 0 || b.Used() < b.Work) }

func (b *bid) pastWork() bool { return !b.bestEffort() && !b.withinWork() }

func (b *bid) bestEffort() bool { return b.Deadline.IsZero() }

// short reports whether b's progress shows that it may need more than it is owed.
func (b *bid) short() bool { return b.left.informed() && b.left.mean+b.left.spread > b.right }

// savable reports whether b's progress shows that it could still end on time.
func (b *bid) savable(now time.Time) bool {
	return b.left.informed() && b.left.mean < b.plant.usable().For(b.Deadline.Sub(now))
}

// How firmly each kind of grant is held. The kernel divides the CPU by weight,
// so a weak grant yields to a firm one at once, between ticks too, and whatever
// a guest leaves goes to the others with no write at all.
const (
	firm     = 1
	surplus  = 0.25
	leftover = 0.01
)

// allocate divides the host's capacity, round by round. Within a round the
// earliest deadline goes first.
func allocate(now time.Time, capacity api.Rate, bids []bid) {
	order := make([]*bid, len(bids))
	var reserved api.Rate
	for i := range bids {
		order[i] = &bids[i]
		reserved += bids[i].reserved
	}
	slices.SortStableFunc(order, func(a, b *bid) int { return a.Deadline.Compare(b.Deadline) })
	overloaded := triage(now, capacity, order) || reserved > capacity

	round := func(takesPart func(*bid) bool, firmness api.Rate, upTo func(*bid) api.Rate) {
		for _, b := range order {
			if takesPart(b) {
				more := max(0, min(capacity, min(upTo(b), b.want.ceiling)-b.granted))
				capacity -= more
				b.granted += more
				b.weight += more * firmness
			}
		}
	}
	promised := func(b *bid) bool { return b.promised(now) }
	steadily := func(b *bid, cpu api.CPUTime) api.Rate { return pace(cpu, b.Deadline.Sub(now)-lastSecond) }
	needed := func(b *bid) api.Rate { return b.want.need }
	usable := func(b *bid) api.Rate { return b.plant.usable() }

	// First reservations, then making up for any part of them that was missed.
	round(promised, firm, func(b *bid) api.Rate {
		if overloaded { // they no longer add up, so only what is needed of them counts
			return steadily(b, b.right)
		}
		return b.reserved
	})
	round(promised, firm, func(b *bid) api.Rate {
		missed := max(0, b.unused-b.Reservation.After(now))
		return min(needed(b), b.reserved+steadily(b, missed))
	})
	// Then slack, first where it saves a deadline: within a job's work, then past it.
	round(func(b *bid) bool { return promised(b) && b.short() }, firm, needed)
	round(func(b *bid) bool { return b.pastWork() && b.savable(now) }, firm, needed)
	// The rest only makes jobs early, in the same order. Best-effort guests get
	// theirs from the kernel, by being there.
	round(promised, firm, func(b *bid) api.Rate { return min(needed(b), steadily(b, b.unused)) })
	round((*bid).withinWork, surplus, usable)
	round((*bid).pastWork, leftover, usable)

	// A job that was granted nothing still comes before the ranks below it.
	for _, b := range order {
		if b.withinWork() {
			b.weight = max(b.weight, 2*leftover)
		} else if b.pastWork() {
			b.weight = max(b.weight, leftover/3)
		}
	}
}

// triage abandons as few promises as it can until the rest fit the capacity,
// and reports whether it abandoned any. It is Moore and Hodgson's rule: take the
// jobs by deadline and, when one does not fit, drop the largest so far.
func triage(now time.Time, capacity api.Rate, byDeadline []*bid) bool {
	debts := slices.DeleteFunc(slices.Clone(byDeadline), func(b *bid) bool { return !b.promised(now) })
	abandoned := false
	for i := 0; i < len(debts); i++ {
		// By this deadline, a job must have done all that its vCPUs cannot do later.
		due := debts[i].Deadline
		var total, most api.CPUTime
		var largest int
		for j, d := range debts {
			part := max(0, d.right-api.Rate(d.CPUs).For(max(0, d.Deadline.Sub(due))))
			total += part
			if part > most {
				most, largest = part, j
			}
		}
		if total > capacity.For(due.Sub(now)) {
			debts[largest].abandoned, abandoned = true, true
			debts = slices.Delete(debts, largest, largest+1)
			i = max(i-2, -1)
		}
	}
	return abandoned
}
