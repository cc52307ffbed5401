package admission

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/model"
	"github.com/pacer-vm/pacer/internal/times"
)

// Fleet is a set of hosts, kept so that a decision need not try them all. The
// zero value is empty. It is not safe for concurrent use.
//
// No call may give a time before that of an earlier Set.
type Fleet struct {
	hostOrder HostOrder

	members map[api.HostID]*member
	order   []*member // by load
	ranking ranking
	focus   span // when the hosts' loads are measured, if that is not now
	joined  int  // how many hosts have ever been added
	scratch scratch
}

// HostOrder yields the numbers of so many hosts in the order that they are to be tried for a request.
type HostOrder func(hosts int) iter.Seq[int]

// NewFleet returns an empty fleet that tries its hosts in an order. With nil that is by reliability, and then by load.
func NewFleet(order HostOrder) Fleet { return Fleet{hostOrder: order} }

// member is a host and what was worked out about it when it was last set.
type member struct {
	summary
	Host
	rank
	load      api.Rate // what is reserved less its capacity, so negative while some is free
	joinOrder int      // breaks ties
}

// byLoad is the order in which equally reliable hosts are tried.
func byLoad(a, b *member) int {
	return cmp.Or(cmp.Compare(a.load, b.load), cmp.Compare(a.joinOrder, b.joinOrder))
}

// fleetOf returns a fleet for one decision. It cannot be changed.
func fleetOf(now time.Time, hosts ...Host) *Fleet {
	f := &Fleet{order: make([]*member, len(hosts))}
	for i, h := range hosts {
		f.order[i] = &member{joinOrder: i}
		f.order[i].set(now, h, &f.scratch)
		f.order[i].load = h.loadAt(now)
		f.ranking.addGuests(now, f.order[i])
		f.ranking.add(now, f.order[i])
	}
	slices.SortFunc(f.order, byLoad)
	return f
}

// Set adds h, or replaces the host with its ID. It keeps h's slices and map,
// which must not change until the host is set again or removed.
func (f *Fleet) Set(now time.Time, h Host) {
	m, known := f.members[h.ID]
	ranked := known && m.Reliability == h.Reliability
	if !known {
		if f.members == nil {
			f.members = map[api.HostID]*member{}
		}
		f.joined++
		m = &member{joinOrder: f.joined, load: api.Rate(math.Inf(1))}
		f.members[h.ID] = m
		f.order = append(f.order, m)
	} else if !ranked {
		f.ranking.remove(m)
	}
	m.set(now, h, &f.scratch)
	if !ranked {
		f.ranking.add(now, m)
	}
	f.update(now, m)
}

// AddSmall adds a promise to a host and leaves its summary as it is, which is far quicker than Set.
// A summary may overstate what a host can do, but then rules it out less often. So AddSmall does
// nothing, and reports false, once the summary would miss more than a little.
func (f *Fleet) AddSmall(now time.Time, host api.HostID, p Promise) bool {
	const little = 0.02 // of the host's CPU
	m, known := f.members[host]
	if !known || !p.Reservation.End.After(now) || !p.footprint().Within(m.uncontended) {
		return false
	}
	missed := m.missed + p.Reservation.Total.Over(p.held().length())
	if missed > little*m.Capacity.CPU {
		return false
	}
	m.missed = missed
	m.uncontended = m.uncontended.Sub(p.footprint())
	m.firstEnd = min(m.firstEnd, m.origin.to(p.Reservation.End))
	m.Promises = append(m.Promises, p)
	f.update(now, m)
	return true
}

// update moves a host to its place in the order after its guests have changed.
func (f *Fleet) update(now time.Time, m *member) {
	was, _ := slices.BinarySearchFunc(f.order, m, byLoad)
	f.measureLoad(now, m)
	f.reorder(was)
}

// measureLoad works out how busy a host is, now or during the focus.
func (f *Fleet) measureLoad(now time.Time, m *member) {
	f.ranking.removeGuests(m)
	if f.focus.length() == 0 {
		m.load = m.loadAt(now)
		f.ranking.addGuests(now, m)
		return
	}
	reserved := float64(m.standingWork(f.focus))
	from := instantOf(f.focus.from)
	length := from.to(f.focus.until)
	for i := range m.Promises {
		for _, s := range m.Promises[i].Reservation.Steps {
			reserved += float64(s.Rate) * positive(length-positive(length-from.to(s.Until))-positive(from.to(s.From)))
		}
	}
	m.load = api.Rate(reserved/length) - m.Capacity.CPU
	f.ranking.addGuests(times.Later(now, f.focus.from), m)
}

// reorder moves the host at an index to its place, shifting only the hosts that it passes.
func (f *Fleet) reorder(was int) {
	m, at := f.order[was], was
	if was > 0 && byLoad(m, f.order[was-1]) < 0 {
		at, _ = slices.BinarySearchFunc(f.order[:was], m, byLoad)
		copy(f.order[at+1:], f.order[at:was])
	} else if was+1 < len(f.order) && byLoad(m, f.order[was+1]) > 0 {
		passed, _ := slices.BinarySearchFunc(f.order[was+1:], m, byLoad)
		at += copy(f.order[was:], f.order[was+1:was+1+passed])
	}
	f.order[at] = m
}

// Remove forgets a host, if it is there.
func (f *Fleet) Remove(id api.HostID) {
	if m, known := f.members[id]; known {
		i, _ := slices.BinarySearchFunc(f.order, m, byLoad)
		f.order = slices.Delete(f.order, i, i+1)
		f.ranking.removeGuests(m)
		f.ranking.remove(m)
		delete(f.members, id)
	}
}

// Len returns the number of hosts.
func (f *Fleet) Len() int { return len(f.order) }

// Host returns a host, which must not be changed.
func (f *Fleet) Host(id api.HostID) (*Host, bool) {
	if m, known := f.members[id]; known {
		return &m.Host, true
	}
	return nil, false
}

// MedianHost returns the median, by load, of the hosts that could ever run r, and how many those are.
// If there are none it makes up one that is just large enough.
func (f *Fleet) MedianHost(r *Request) (*Host, int) {
	eligible := f.scratch.members[:0]
	for _, m := range f.order {
		if m.canRun(r) && m.Capacity.CPU > 0 {
			eligible = append(eligible, m)
		}
	}
	f.scratch.members = eligible
	if len(eligible) == 0 {
		return &Host{CPUs: r.Size.VCPUs(), Capacity: model.Resources{CPU: Sellable * r.Size.CPU}}, 1
	}
	return &eligible[len(eligible)/2].Host, len(eligible)
}

// Admit decides on a request. A best-effort request is accepted, with no
// reservation, if any host could ever run it.
func (f *Fleet) Admit(now time.Time, r Request) Plan {
	if plan, ok := f.Fits(now, r); ok {
		plan.Reason = acceptance(now, &r, plan.Reservation)
		return plan
	}
	if why := f.CheckRunnable(&r); why != nil {
		return Plan{Decision: *why}
	}
	if r.leased() {
		return f.search(now, r).refuseLease()
	}
	return f.search(now, r).refuse()
}

// Fits is Admit without the cost of a reason and a counter-offer.
func (f *Fleet) Fits(now time.Time, r Request) (Plan, bool) {
	switch {
	case r.leased():
		return f.search(now, r).acceptLease()
	case !r.Deadline.IsZero():
		return f.search(now, r).accept()
	case f.CheckRunnable(&r) != nil:
		return Plan{}, false
	}
	return Plan{Decision: Decision{Accepted: true}}, true
}

func (m *member) set(now time.Time, h Host, s *scratch) {
	m.Host = h
	m.Host = *m.at(now)
	m.rebuild(now, &m.Host, s)
}

// loadAt counts a guest that is still starting at the rate it is about to have, or
// every job until the host's next heartbeat would go to the same host.
func (h *Host) loadAt(now time.Time) api.Rate {
	var total api.Rate
	for i := range h.Promises {
		if r := &h.Promises[i].Reservation; len(r.Steps) > 0 && !r.Start.After(now) {
			total += r.RateAt(times.Later(now, r.Steps[0].From))
		}
	}
	return total + api.Rate(len(h.Unreserved))/MaxGuests - h.Capacity.CPU
}

// current is [Host.at], without reading the promises if none has ended.
func (m *member) current(now time.Time) *Host {
	if m.allLive(now) {
		return &m.Host
	}
	return m.at(now)
}

func (m *member) full(now time.Time) bool {
	return len(m.Promises) >= MaxGuests && len(m.current(now).Promises) >= MaxGuests
}
