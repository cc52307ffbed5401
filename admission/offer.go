package admission

import (
	"container/heap"
	"math"
	"slices"
	"sort"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/times"
)

// Grace is how long a counter-offer holds on an unchanged cluster: enough for
// a person to read it and submit again.
const Grace = 30 * time.Second

// bestOffer returns the earliest whole second that any host offers, or nil. No
// host's offer comes more than early before its bound on the deadline. The offer
// function need look only within the span that it is given, both ends included.
//
// Hosts are taken by rising bound, so the search ends at the first whose bound
// cannot beat the best offer. A bound is made close only when it comes to the front.
func (s *search) bestOffer(early time.Duration, offer func(*member, span) (time.Time, bool)) *time.Time {
	then := s.now.Add(Grace)
	base := then.Truncate(time.Second)
	shift := (then.Sub(base) - early).Seconds() - rounding
	second := func(bound float64) time.Duration {
		return time.Duration(math.Ceil(min(bound+shift, 2*api.MaxHorizon.Seconds()))) * time.Second
	}

	queue := make(prospects, 0, s.fleet.Len())
	for m := range s.hosts {
		if !m.full(s.now) {
			queue = append(queue, prospect{member: m, bound: second(s.roughBound(m, then))})
		}
	}
	heap.Init(&queue)

	var best *time.Time
	for limit := s.now.Add(api.MaxHorizon); len(queue) > 0 && !base.Add(queue[0].bound).After(limit); {
		next := &queue[0]
		if !next.close {
			next.bound, next.close = max(next.bound, second(s.closeBound(next.member, then))), true
			heap.Fix(&queue, 0)
			continue
		}
		if t, ok := offer(next.member, span{base.Add(next.bound), limit}); ok {
			best, limit = &t, t.Add(-time.Second)
		}
		heap.Pop(&queue)
	}
	return best
}

type prospect struct {
	member *member
	bound  time.Duration
	close  bool
}

// prospects is a heap. Close bounds win ties, since one offer may end the search.
type prospects []prospect

func (p prospects) Len() int      { return len(p) }
func (p prospects) Swap(i, j int) { p[i], p[j] = p[j], p[i] }
func (p *prospects) Push(x any)   { *p = append(*p, x.(prospect)) }

func (p prospects) Less(i, j int) bool {
	return p[i].bound < p[j].bound || p[i].bound == p[j].bound && p[i].close && !p[j].close
}

func (p *prospects) Pop() any {
	last := (*p)[len(*p)-1]
	*p = (*p)[:len(*p)-1]
	return last
}

// earliestDeadline returns the first whole second, up to within's end, that h
// would accept as p's deadline from now until Grace has passed. The caller knows
// that there is none before within.
func (h Host) earliestDeadline(now time.Time, p Promise, within span) (time.Time, bool) {
	// Waiting only uses up CPU, so the last moment is the hardest for that. For
	// memory it is just after another guest starts and can no longer be put off.
	then := now.Add(Grace)
	moments := []time.Time{then, now}
	for _, q := range h.Promises {
		if !q.started(now) && q.started(then) {
			moments = append(moments, q.Reservation.Start)
		}
	}
	fits := func(deadline time.Time) bool {
		p.Deadline = deadline
		return !deadline.Before(within.from) &&
			!slices.ContainsFunc(moments, func(t time.Time) bool { return h.At(t).fit(t, p) == nil })
	}

	// The answer is no later than running alone once everyone else has gone.
	empty := then
	for _, q := range h.Promises {
		empty = times.Later(empty, q.Reservation.End)
	}
	alone := h.lead(now, p) + h.Costs.StagingTime(Footprint(p.Memory)) + p.left(now).At(min(p.limit(), h.Capacity)) + FinishTime
	first, last := then.Truncate(time.Second), times.Earlier(within.until, empty.Add(alone+time.Second)).Truncate(time.Second)
	if !last.After(first) || !fits(last) {
		return time.Time{}, false
	}
	nth := func(n int) time.Time { return first.Add(time.Duration(n) * time.Second) }
	return nth(sort.Search(int(last.Sub(first)/time.Second), func(n int) bool { return fits(nth(n)) })), true
}
