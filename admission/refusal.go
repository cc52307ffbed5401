package admission

import (
	"fmt"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/model"
)

// shortageHosts is how many hosts are planned in full to say what the best one lacks.
const shortageHosts = 8

// acceptance is the reason that is given for accepting a request.
func acceptance(now time.Time, r *Request, reservation *model.Reservation) string {
	switch {
	case r.Deadline.IsZero():
		return "a best-effort job runs on what is left"
	case r.leased():
		return fmt.Sprintf("%s and %s are free for the whole %s", r.Lease.Rate, amounts(r.Size), api.FormatDuration(r.term(now).length()))
	}
	reason := fmt.Sprintf("%s of work fits in the %s before the deadline", r.Work, api.FormatDuration(r.Deadline.Sub(now)))
	if reservation.Start.After(now) {
		reason += ", starting in " + api.FormatDuration(reservation.Start.Sub(now))
	}
	return reason
}

// refuse returns the reason and the counter-offer for a job that fits no host.
func (s *search) refuse() Plan {
	var refusal Decision
	if err := CheckDeadline(s.now, s.Deadline); err != nil {
		refusal.Reason = err.Error()
	} else {
		refusal.Reason = s.shortage()
	}
	refusal.EarliestDeadline = s.bestOffer(0, func(m *member, within span) (time.Time, bool) {
		return m.current(s.now).earliestDeadline(s.now, s.promise(m), within)
	})
	return Plan{Decision: refusal}
}

// shortage says what even the best host lacks.
func (s *search) shortage() string {
	now, left := s.now, s.Deadline.Sub(s.now)
	work := s.Work
	if s.extended != nil {
		work = min(work, s.extended.left(now))
	}
	what := fmt.Sprintf("%s of work cannot finish in %s", work, api.FormatDuration(left))

	fastest := s.quickest(func(m *member) time.Duration { return s.workOn(m).At(s.topSpeed()) + s.Wait + FinishTime })
	switch {
	case fastest > left && s.Wait > work.At(s.Size.CPU)/10:
		return fmt.Sprintf("%s; it also waits for %s, so on an idle host it takes %s, start-up included", what, api.FormatDuration(s.Wait), api.FormatDuration(fastest))
	case fastest > left && s.Size.VCPUs() == 1:
		return fmt.Sprintf("%s; on one vCPU it takes %s, start-up included", what, api.FormatDuration(fastest))
	case fastest > left:
		return fmt.Sprintf("%s; on %d vCPUs it takes %s, start-up included", what, s.Size.VCPUs(), api.FormatDuration(fastest))
	}

	best := shortlist{size: shortageHosts}
	for m := range s.hosts {
		if !m.full(now) {
			best.add(m, s.shortfall(m, best.cutoff()))
		}
	}
	if len(best.entries) == 0 {
		return fmt.Sprintf("every host has its limit of %d reservations", MaxGuests)
	}
	var free api.CPUTime
	booked := ""
	for _, e := range best.entries {
		_, short := e.current(now).replan(now, new(s.promise(e.member)), span{now, s.Deadline})
		if short <= negligible && e.timeline(span{now, s.Deadline}).hasThroughout(span{now, s.Deadline}, s.footprint()) && len(e.overruns) > 0 {
			return what + "; the room is needed by accepted jobs that have passed their work"
		}
		if short <= negligible { // it has the CPU, so the footprint is what is missing
			return fmt.Sprintf("%s; no host has %s free for long enough before then", what, namedAmounts(s.Size))
		}
		free = max(free, work-short)
		if e.standingWork(span{now, s.Deadline}) > 0 {
			booked = ", beside what is booked for schedules"
		}
	}
	return fmt.Sprintf("%s; the best host has %s free before then%s", what, free, booked)
}
