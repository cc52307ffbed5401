package admission

import (
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/model"
	"github.com/pacer-vm/pacer/internal/times"
)

// Once a host has been found that would start a job later, this many more are
// tried for an earlier start: first any, then only those with the memory free.
const secondLooks, lastLooks = 2, 2

// search is one request's way through a fleet.
type search struct {
	Request
	fleet    *Fleet
	now      time.Time
	extended *Promise // set if the request is for a promise to have another deadline
}

func (f *Fleet) search(now time.Time, r Request) *search {
	return &search{Request: r, fleet: f, now: now}
}

// open reports whether m could ever run the request.
func (s *search) open(m *member) bool {
	return s.extended != nil || m.ID != s.Avoid && m.lacks(&s.Request) == nothing
}

// hosts yields the hosts that are open to the request, by preference.
func (s *search) hosts(yield func(*member) bool) {
	for _, m := range s.fleet.order {
		if s.open(m) && !yield(m) {
			return
		}
	}
}

// promise returns what the request would be on m, before it is planned.
func (s *search) promise(m *member) Promise {
	switch {
	case s.extended != nil:
		return *s.extended
	case s.leased():
		return s.during(s.term(s.now))
	}
	return Promise{Request: s.Request, Reservation: model.Reservation{Total: m.total(&s.Request)}}
}

// accept takes the first host that can start the job now, or else the earliest
// start among a few that fit.
func (s *search) accept() (best Plan, ok bool) {
	if Untimely(s.now, s.Deadline) != "" {
		return Plan{}, false
	}
	looks := 0
	for m := range s.fleet.candidates(s.now, &s.Request, func(m *member) bool {
		return (!best.Accepted || s.mayStartSooner(m, best.Reservation.Start, looks)) && s.open(m) && s.mayFit(m)
	}) {
		if best.Accepted {
			looks++
		}
		p := s.promise(m)
		changes := m.current(s.now).fit(s.now, p)
		if own, fits := changes[p.Job]; fits && (!best.Accepted || own.Start.Before(best.Reservation.Start)) {
			best = Plan{Decision{Accepted: true, Host: m.ID, Reservation: &own}, changes}
		}
		// A FinishAt job starts late by choice, so free memory would not bring it forward.
		enough := looks == secondLooks+lastLooks || looks == secondLooks && s.Finish == api.FinishAt
		if best.Accepted && (enough || !best.Reservation.Start.After(times.Later(s.now, s.NotBefore))) {
			break
		}
	}
	return best, best.Accepted
}

func (s *search) mayStartSooner(m *member, than time.Time, looks int) bool {
	if looks >= secondLooks {
		return m.vacant >= Footprint(s.Memory)
	}
	return min(m.memoryWait(Footprint(s.Memory), s.now)) < instantOf(s.now).to(than)
}

// quickest returns the least, over all hosts, of the lead and the time that rest gives.
func (s *search) quickest(rest func(*member) time.Duration) time.Duration {
	quickest := api.MaxWork.At(0)
	for m := range s.hosts {
		fetch, setUp := m.leastLead(&s.Request)
		if rest := rest(m); fetch+setUp+rest < quickest {
			quickest = min(quickest, m.current(s.now).lead(s.now, s.promise(m))+rest)
		}
	}
	return quickest
}
