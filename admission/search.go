package admission

import (
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/model"
	"github.com/pacer-vm/pacer/internal/times"
)

// Once a host has been found that would start a job later, more are tried for an earlier start:
// first this many of any kind, then this many that have the job's footprint free now.
const extraHosts, extraVacantHosts = 2, 2

// search is the search of a fleet for one request.
type search struct {
	Request
	fleet    *Fleet
	now      time.Time
	extended *Promise // set if the request is for a promise to have another deadline
}

func (f *Fleet) search(now time.Time, r Request) *search {
	return &search{Request: r, fleet: f, now: now}
}

// eligible reports whether m could ever run the request.
func (s *search) eligible(m *member) bool {
	return s.extended != nil || m.ID != s.Avoid && m.canRun(&s.Request)
}

// hosts yields the eligible hosts, from the least busy to the most.
func (s *search) hosts(yield func(*member) bool) {
	for _, m := range s.fleet.order {
		if s.eligible(m) && !yield(m) {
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

// workOn is the CPU time that a job would need on m.
func (s *search) workOn(m *member) api.CPUTime {
	if s.extended != nil {
		return s.extended.left(s.now)
	}
	return m.total(&s.Request)
}

// accept takes the first host that can start the job now, or else the earliest
// start among a few that fit.
func (s *search) accept() (best Plan, ok bool) {
	if CheckDeadline(s.now, s.Deadline) != nil {
		return Plan{}, false
	}
	extra := 0 // the hosts tried since one fitted
	worthTrying := func(m *member) bool {
		return (!best.Accepted || s.mayStartSooner(m, best.Reservation.Start, extra)) && s.eligible(m) && s.mayFit(m)
	}
	for m := range s.fleet.candidates(s.now, &s.Request, worthTrying) {
		if best.Accepted {
			extra++
		}
		changes := m.current(s.now).fit(s.now, new(s.promise(m)))
		if own, fits := changes[s.Job]; fits && (!best.Accepted || own.Start.Before(best.Reservation.Start)) {
			best = Plan{Decision{Accepted: true, Host: m.ID, Reservation: &own}, changes}
		}
		// A FinishAt job starts late by choice, so a vacant host would not bring it forward.
		enough := extra == extraHosts+extraVacantHosts || extra == extraHosts && s.Finish == api.FinishAt
		if best.Accepted && (enough || !best.Reservation.Start.After(times.Later(s.now, s.NotBefore))) {
			break
		}
	}
	return best, best.Accepted
}

func (s *search) mayStartSooner(m *member, than time.Time, extra int) bool {
	if extra >= extraHosts {
		return s.footprint().Within(m.vacant)
	}
	return min(m.footprintWait(s.footprint(), s.now)) < instantOf(s.now).to(than)
}

// quickest returns the least, over all hosts, of the lead and the time that rest gives.
func (s *search) quickest(rest func(*member) time.Duration) time.Duration {
	quickest := api.MaxWork.At(0)
	for m := range s.hosts {
		fetch, setUp := m.leastLead(&s.Request)
		if rest := rest(m); fetch+setUp+rest < quickest {
			quickest = min(quickest, m.current(s.now).lead(s.now, new(s.promise(m)))+rest)
		}
	}
	return quickest
}
