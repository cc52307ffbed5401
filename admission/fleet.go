package admission

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/times"
)

// Fleet is a set of hosts, kept so that a decision need not try them all. The
// zero value is empty. It is not safe for concurrent use.
//
// No call may give a time before that of an earlier Set.
type Fleet struct {
	hostOrder HostOrder

	members map[api.HostID]*member
	order   []*member // by preference
	ranking ranking
	focus   span // when hosts are compared, if that is not now
	joined  int
	scratch scratch
}

// HostOrder yields the numbers of so many hosts in the order that they are to be tried for a request.
type HostOrder func(hosts int) iter.Seq[int]

// NewFleet returns an empty fleet that tries its hosts in an order. With nil that is by reliability, and then by load.
func NewFleet(order HostOrder) Fleet { return Fleet{hostOrder: order} }

// member is a host and what was worked out about it when it was last set.
type member struct {
	outlook
	tenancy
	Host
	load      api.Rate
	seniority int
}

// preference orders hosts that are equally reliable. It has no part in whether one does.
func preference(a, b *member) int {
	return cmp.Or(cmp.Compare(a.load, b.load), cmp.Compare(a.seniority, b.seniority))
}

// fleetOf returns a fleet for one decision. It cannot be changed.
func fleetOf(now time.Time, hosts ...Host) *Fleet {
	f := &Fleet{order: make([]*member, len(hosts))}
	for i, h := range hosts {
		f.order[i] = &member{seniority: i}
		f.order[i].set(now, h, &f.scratch)
		f.order[i].load = h.busy(now)
		f.ranking.count(now, f.order[i])
		f.ranking.add(now, f.order[i])
	}
	slices.SortFunc(f.order, preference)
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
		m = &member{seniority: f.joined, load: api.Rate(math.Inf(1))}
		f.members[h.ID], f.order = m, append(f.order, m)
	} else if !ranked {
		f.ranking.remove(m)
	}
	if m.set(now, h, &f.scratch); !ranked {
		f.ranking.add(now, m)
	}
	f.recount(now, m)
}

// recount puts a host in its place after its guests have changed.
func (f *Fleet) recount(now time.Time, m *member) {
	was, _ := slices.BinarySearchFunc(f.order, m, preference)
	f.weigh(now, m)
	f.reorder(was)
}

func (f *Fleet) weigh(now time.Time, m *member) {
	f.ranking.discount(m)
	if f.focus.length() == 0 {
		m.load = m.busy(now)
		f.ranking.count(now, m)
		return
	}
	var reserved float64
	from := instantOf(f.focus.from)
	length := from.to(f.focus.until)
	for i := range m.Promises {
		for _, s := range m.Promises[i].Reservation.Steps {
			reserved += float64(s.Rate) * positive(length-positive(length-from.to(s.Until))-positive(from.to(s.From)))
		}
	}
	m.load = api.Rate(reserved/length) - m.Capacity
	f.ranking.count(times.Later(now, f.focus.from), m)
}

// reorder moves the host at an index to its place, and only those between.
func (f *Fleet) reorder(was int) {
	m, at := f.order[was], was
	if was > 0 && preference(m, f.order[was-1]) < 0 {
		at, _ = slices.BinarySearchFunc(f.order[:was], m, preference)
		copy(f.order[at+1:], f.order[at:was])
	} else if was+1 < len(f.order) && preference(m, f.order[was+1]) > 0 {
		passed, _ := slices.BinarySearchFunc(f.order[was+1:], m, preference)
		at += copy(f.order[was:], f.order[was+1:was+1+passed])
	}
	f.order[at] = m
}

// Remove forgets a host, if it is there.
func (f *Fleet) Remove(id api.HostID) {
	if m, known := f.members[id]; known {
		i, _ := slices.BinarySearchFunc(f.order, m, preference)
		f.order = slices.Delete(f.order, i, i+1)
		f.ranking.discount(m)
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

// Usual returns the middle one, by how busy it is, of the hosts that could ever run r, and how many those are.
// With none it makes up one that is just large enough.
func (f *Fleet) Usual(r *Request) (*Host, int) {
	able := f.scratch.shuffled[:0]
	for _, m := range f.order {
		if m.lacks(r) == nothing && m.Capacity > 0 {
			able = append(able, m)
		}
	}
	if f.scratch.shuffled = able; len(able) == 0 {
		return &Host{CPUs: r.CPUs, Capacity: Sellable * api.Rate(r.CPUs)}, 1
	}
	return &able[len(able)/2].Host, len(able)
}

// Admit decides on a request. A best-effort request is accepted, with no
// reservation, if any host could ever run it.
func (f *Fleet) Admit(now time.Time, r Request) Plan {
	if plan, ok := f.Fits(now, r); ok {
		plan.Reason = acceptance(now, &r, plan.Reservation)
		return plan
	}
	if reason := f.Unable(&r); reason != "" {
		return Plan{Decision: Decision{Reason: reason}}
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
		return f.search(now, r).book()
	case !r.Deadline.IsZero():
		return f.search(now, r).accept()
	case f.Unable(&r) != "":
		return Plan{}, false
	}
	return Plan{Decision: Decision{Accepted: true}}, true
}

func (m *member) set(now time.Time, h Host, s *scratch) {
	if slices.ContainsFunc(h.Promises, func(p Promise) bool { return !p.Reservation.End.After(now) }) {
		h = h.At(now)
	}
	m.Host = h
	m.survey(now, &m.Host, s)
}

// busy counts a guest that is still starting at the rate it is about to have, or
// every job until the host's next heartbeat would go to the same host.
func (h *Host) busy(now time.Time) api.Rate {
	var total api.Rate
	for i := range h.Promises {
		if r := &h.Promises[i].Reservation; len(r.Steps) > 0 && !r.Start.After(now) {
			total += r.RateAt(times.Later(now, r.Steps[0].From))
		}
	}
	return total + api.Rate(len(h.Visitors))/MaxGuests - h.Capacity
}

// current is At, without the copy if no promise has ended.
func (m *member) current(now time.Time) Host {
	if m.intact(now) {
		return m.Host
	}
	return m.At(now)
}

func (m *member) full(now time.Time) bool {
	return len(m.Promises) >= MaxGuests && len(m.current(now).Promises) >= MaxGuests
}
