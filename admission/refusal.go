package admission

import (
	"fmt"
	"slices"
	"sort"
	"time"

	"github.com/pacer-vm/pacer/api"
)

// Grace is how long a counter-offer holds on an unchanged cluster: enough for
// a person to read it and submit again.
const Grace = 30 * time.Second

// ableHosts returns the hosts that could ever run r, or why there are none.
func ableHosts(hosts []Host, r Request) ([]Host, string) {
	if len(hosts) == 0 {
		return nil, "no host is ready"
	}
	var cpus int
	var memory, cache api.Bytes
	var rate api.Rate
	// Each test sees only the hosts that passed those before it.
	tests := []func(Host) bool{
		func(h Host) bool { return r.Network == "" || slices.Contains(h.Networks, r.Network) },
		func(h Host) bool { cpus = max(cpus, h.CPUs); return h.CPUs >= r.CPUs },
		func(h Host) bool { rate = max(rate, h.Capacity); return h.Capacity >= r.Lease.Rate },
		func(h Host) bool { memory = max(memory, h.Memory-Footprint(0)); return h.Memory >= Footprint(r.Memory) },
		func(h Host) bool { cache = max(cache, h.ImageCache); return h.ImageCache >= r.Image.Size },
	}
	furthest := 0
	able := slices.DeleteFunc(slices.Clone(hosts), func(h Host) bool {
		failed := slices.IndexFunc(tests, func(passes func(Host) bool) bool { return !passes(h) })
		furthest = max(furthest, failed)
		return failed >= 0
	})
	if len(able) > 0 {
		return able, ""
	}
	return nil, []string{
		fmt.Sprintf("no host allows the network %q; pacer host list shows those that are allowed", r.Network),
		fmt.Sprintf("no host can give a guest %d vCPUs; the most is %d", r.CPUs, cpus),
		fmt.Sprintf("no host has %s for sale; the most is %s", r.Lease.Rate, rate),
		fmt.Sprintf("no host can give a guest %s of memory; the most is %s", r.Memory, memory),
		fmt.Sprintf("no host has room for an image of %s; the largest cache is %s", r.Image.Size, cache),
	}[furthest]
}

func untimely(now, deadline time.Time) string {
	switch left := deadline.Sub(now); {
	case left <= 0:
		return fmt.Sprintf("the deadline is in the past, by %s", api.FormatDuration(now.Sub(deadline)))
	case left > api.MaxHorizon:
		return fmt.Sprintf("the deadline is more than %.0f days away", api.MaxHorizon.Hours()/24)
	}
	return ""
}

func acceptance(now time.Time, p Promise, r api.Reservation) string {
	reason := fmt.Sprintf("%s of work fits in the %s before the deadline", p.Work, api.FormatDuration(p.Deadline.Sub(now)))
	if r.Start.After(now) {
		reason += ", starting in " + api.FormatDuration(r.Start.Sub(now))
	}
	return reason
}

// shortage says what even the best host lacks.
func shortage(now time.Time, hosts []Host, on func(Host) Promise) string {
	var (
		p          Promise
		fastest    = api.MaxWork.At(0)
		free       api.CPUTime
		onlyMemory bool
		full       = true
	)
	for _, h := range hosts {
		p = on(h)
		fastest = min(fastest, h.lead(now, p)+p.left(now).At(p.limit())+finishTime)
		if len(h.Promises) >= MaxGuests {
			continue
		}
		full = false
		_, short := h.replan(now, p, span{now, p.Deadline})
		onlyMemory = onlyMemory || short <= negligible
		free = max(free, min(p.Work, p.left(now))-short)
	}

	left := p.Deadline.Sub(now)
	what := fmt.Sprintf("%s of work cannot finish in %s", min(p.Work, p.left(now)), api.FormatDuration(left))
	switch {
	case fastest > left && p.CPUs == 1:
		return fmt.Sprintf("%s; on one vCPU it takes %s, start-up included", what, api.FormatDuration(fastest))
	case fastest > left:
		return fmt.Sprintf("%s; on %d vCPUs it takes %s, start-up included", what, p.CPUs, api.FormatDuration(fastest))
	case full:
		return fmt.Sprintf("every host has its limit of %d reservations", MaxGuests)
	case onlyMemory:
		return fmt.Sprintf("%s; no host has %s of memory free for long enough before then", what, p.Memory)
	}
	return fmt.Sprintf("%s; the best host has %s free before then", what, free)
}

func refuse(now time.Time, hosts []Host, on func(Host) Promise, reason string) Plan {
	plan := Plan{Decision: api.Decision{Reason: reason}}
	limit := now.Add(api.MaxHorizon)
	for _, h := range hosts {
		if offer, ok := h.earliestDeadline(now, on(h), limit); ok {
			plan.EarliestDeadline, limit = &offer, offer.Add(-time.Second)
		}
	}
	return plan
}

// earliestDeadline returns the first whole second, no later than limit, that h
// would accept as p's deadline from now until Grace has passed.
func (h Host) earliestDeadline(now time.Time, p Promise, limit time.Time) (time.Time, bool) {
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
		return !slices.ContainsFunc(moments, func(t time.Time) bool { return h.At(t).fit(t, p) == nil })
	}

	// The answer is no later than running alone once everyone else has gone.
	empty := then
	for _, q := range h.Promises {
		empty = later(empty, q.Reservation.End)
	}
	alone := h.lead(now, p) + h.Costs.StagingTime(Footprint(p.Memory)) + p.left(now).At(min(p.limit(), h.Capacity)) + finishTime
	first, last := then.Truncate(time.Second), earlier(limit, empty.Add(alone+time.Second)).Truncate(time.Second)
	if !last.After(first) || !fits(last) {
		return time.Time{}, false
	}
	nth := func(n int) time.Time { return first.Add(time.Duration(n) * time.Second) }
	return nth(sort.Search(int(last.Sub(first)/time.Second), func(n int) bool { return fits(nth(n)) })), true
}
