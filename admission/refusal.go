package admission

import (
	"fmt"
	"slices"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/model"
)

// closest is how many hosts are planned in full to say what the best one lacks.
const closest = 8

// Untimely says why no job can have a deadline, or returns "" if one can.
func Untimely(now, deadline time.Time) string {
	switch left := deadline.Sub(now); {
	case left <= 0:
		return fmt.Sprintf("the deadline is in the past, by %s", api.FormatDuration(now.Sub(deadline)))
	case left > api.MaxHorizon:
		return fmt.Sprintf("the deadline is more than %.0f days away", api.MaxHorizon.Hours()/24)
	}
	return ""
}

func acceptance(now time.Time, p *Request, r *model.Reservation) string {
	switch {
	case p.Deadline.IsZero():
		return "a best-effort job runs on what is left"
	case p.leased():
		return fmt.Sprintf("%s and %s are free for the whole %s", p.Lease.Rate, p.Memory, api.FormatDuration(p.term(now).length()))
	}
	reason := fmt.Sprintf("%s of work fits in the %s before the deadline", p.Work, api.FormatDuration(p.Deadline.Sub(now)))
	if r.Start.After(now) {
		reason += ", starting in " + api.FormatDuration(r.Start.Sub(now))
	}
	return reason
}

func (s *search) refuse() Plan {
	reason := Untimely(s.now, s.Deadline)
	if reason == "" {
		reason = s.shortage()
	}
	offer := s.bestOffer(0, func(m *member, within span) (time.Time, bool) {
		return m.current(s.now).earliestDeadline(s.now, s.promise(m), within)
	})
	return Plan{Decision: Decision{Reason: reason, EarliestDeadline: offer}}
}

// roomiest returns the hosts, of those that are not full, that seem to have most CPU to spare.
func (s *search) roomiest() []*member {
	var hosts []*member
	var surpluses []float64
	for m := range s.hosts {
		i, surplus := len(hosts), s.surplus(m)
		for i > 0 && surpluses[i-1] < surplus {
			i--
		}
		if i < closest && !m.full(s.now) {
			n := min(len(hosts), closest-1)
			hosts, surpluses = slices.Insert(hosts[:n], i, m), slices.Insert(surpluses[:n], i, surplus)
		}
	}
	return hosts
}

// shortage says what even the best host lacks.
func (s *search) shortage() string {
	var (
		now        = s.now
		p          = s.promise(s.fleet.order[0])
		hosts      = s.roomiest()
		free       api.CPUTime
		onlyMemory bool
	)
	fastest := s.quickest(func(m *member) time.Duration { return s.promise(m).left(now).At(p.limit()) + FinishTime })
	for _, m := range hosts {
		p = s.promise(m)
		_, short := m.current(now).replan(now, p, span{now, p.Deadline})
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
	case len(hosts) == 0:
		return fmt.Sprintf("every host has its limit of %d reservations", MaxGuests)
	case onlyMemory:
		return fmt.Sprintf("%s; no host has %s of memory free for long enough before then", what, p.Memory)
	}
	return fmt.Sprintf("%s; the best host has %s free before then", what, free)
}
