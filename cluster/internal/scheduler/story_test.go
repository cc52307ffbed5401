package scheduler

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/state"
	"github.com/pacer-vm/pacer/internal/model"
)

// story puts operations into words. It has a state of its own, as a follower does, so it
// tells only of what was in them.
type story struct {
	state *state.State
	clock time.Time // begins each line, unless it is zero
	text  strings.Builder

	lastMove model.Move
	runs     map[api.JobID]string // what it calls those of schedules
}

func (s *story) say(format string, args ...any) {
	if !s.clock.IsZero() {
		s.text.WriteString(clock(s.clock) + " ")
	}
	fmt.Fprintf(&s.text, format+"\n", args...)
}

func (s *story) take() string {
	defer s.text.Reset()
	text := s.text.String()
	for id, run := range s.runs {
		text = strings.ReplaceAll(text, string(id), run)
	}
	return text
}

func clock(t time.Time) string { return t.Round(time.Second).Format(time.TimeOnly) }

func name(id model.AttemptID) string { return fmt.Sprintf("%s#%d", id.Series, id.Number) }

func (s *story) verdict(v Verdict) {
	switch {
	case v.Accepted && v.ID == "":
		s.say("accepted: %s", v.Reason)
	case v.Accepted:
		s.say("accepted as %s", v.ID)
	case v.Provisional:
		s.say("refused for now: %s", v.Reason)
	case v.Reason != "":
		s.say("refused: %s", v.Reason)
	}
	if v.EarliestDeadline != nil {
		s.say("it could be done by %s", clock(*v.EarliestDeadline))
	}
}

func (s *story) tell(ops []state.Op) {
	for _, op := range ops {
		switch op := op.(type) {
		case state.PutAttempt:
			s.attempt(op.Attempt)
		case state.Reserve:
			s.reserve(s.state.Attempt(op.Attempt), op.Reservation)
		case state.SetStatus:
			s.status(s.state.Jobs.Get(op.Job), op.Status)
		case state.PutLease:
			s.lease(op.Lease)
		case *state.Checkpoint:
			s.checkpoint(op)
		case state.Host:
			s.host(op)
		case *state.Schedule:
			s.schedule(op.Key(), op.ScheduleStatus)
		case state.SetScheduleStatus:
			s.schedule(op.Key, op.ScheduleStatus)
		case state.ScheduledRun:
			if op.Job != "" && op.State == "" {
				s.runs[op.Job] = fmt.Sprintf("%s-%d", op.Schedule, len(s.runs)+1)
			}
		case *state.Event:
			s.say("event for %s: %s", cmp.Or(string(op.Job), op.Schedule), strings.TrimSuffix(string(op.Kind)+", "+op.Detail, ", "))
		}
		s.state.Apply(op)
	}
}

func (s *story) attempt(a *model.Attempt) {
	before := s.state.Attempt(a.ID)
	switch {
	case !a.Live():
		s.say("%s ends: %s", name(a.ID), a.End.Outcome)
	case a.Arriving:
		s.say("room for %s %s", a.Series(), whereabouts(a))
	case before == nil || before.Host != a.Host || before.Held != a.Held:
		s.say("%s %s%s", name(a.ID), whereabouts(a), origin(a))
	case a.Move.ID != 0 && before.Move.ID == 0:
		s.lastMove = a.Move
		s.say("%s begins to move to %s", name(a.ID), a.Move.To)
	case a.Move != before.Move:
		s.say("%s stays: %s", name(a.ID), cmp.Or(a.Move.Reason, "it need not move"))
	case a.Origin != before.Origin && a.Waiting():
		s.say("%s %s%s", name(a.ID), whereabouts(a), origin(a))
	case a.OverQuota && !before.OverQuota:
		s.say("%s may borrow no more", name(a.ID))
	case a.Withdrawal != 0 && before.Withdrawal == 0:
		s.say("%s is asked to give up %s", a.Host, name(a.ID))
	default:
		s.reserve(before, a.Reservation)
	}
}

func whereabouts(a *model.Attempt) string {
	switch {
	case a.Held && a.Host == "":
		return "waits for its inputs"
	case a.Held:
		return fmt.Sprintf("waits for its inputs, with room kept on %s", a.Host)
	case a.Host == "":
		return "waits for a host"
	case a.Reservation.IsZero():
		return fmt.Sprintf("goes to %s, with no reservation", a.Host)
	}
	return fmt.Sprintf("goes to %s, reserved %s", a.Host, span(a.Reservation))
}

func origin(a *model.Attempt) string {
	if a.Origin == nil {
		return ""
	}
	text := fmt.Sprintf(", with %s done on a %s CPU", a.Origin.Usage.CPUTime, a.Origin.Platform.CPUModel)
	if total := a.Reservation.Total; total > 0 && a.Rate == 0 {
		text += fmt.Sprintf(" and %s reserved", total)
	}
	return text
}

func (s *story) checkpoint(c *state.Checkpoint) {
	if c.Obsolete {
		s.say("checkpoint %d of %s is given up", c.Number, c.Series)
	} else {
		s.say("%s has checkpoint %d", c.Series, c.Number)
	}
}

func span(r model.Reservation) string { return "from " + clock(r.Start) + " to " + clock(r.End) }

// reserve says less of a job of several tasks, whose reservations move at every turn.
func (s *story) reserve(a *model.Attempt, r model.Reservation) {
	job := s.state.Jobs.Get(a.Owner)
	switch steered := job != nil && job.Steered(); {
	case !steered && span(r) != span(a.Reservation):
		s.say("%s is now reserved %s", name(a.ID), span(r))
	case a.Assigned() && r.Start.Before(a.Reservation.Start):
		s.say("%s may start at %s instead", name(a.ID), clock(r.Start))
	}
}

// status leaves a job's end to its event.
func (s *story) status(job *model.Job, status model.Status) {
	if status.State != job.State && !status.State.Final() {
		s.say("job %s is %s", job.ID, status.State)
	}
}

func (s *story) schedule(key string, status state.ScheduleStatus) {
	_, name, _ := strings.Cut(key, "\x00")
	switch before := cmp.Or(s.state.Schedules.Get(key), &state.Schedule{}); {
	case status.Paused && !before.Paused:
		s.say("%s is paused", name)
	case before.Share() != status.Share() || !slices.Equal(before.Hosts(), status.Hosts()):
		s.say("%s has room for %s on %s, next due at %s", name, status.Share().Work, status.Hosts(), clock(status.Next))
	}
}

func (s *story) lease(lease *model.Lease) {
	if before := s.state.Leases.Get(lease.ID); before != nil && before.State != lease.State {
		s.say("lease %s is %s", lease.ID, lease.State)
	}
}

func (s *story) host(host state.Host) {
	switch before := s.state.Hosts.Get(host.ID); {
	case host.Removed:
		s.say("%s is removed", host.ID)
	case host.Lost():
		s.say("%s is lost", host.ID)
	case host.Draining:
		s.say("%s is draining", host.ID)
	case host.InService() && !before.InService():
		s.say("%s is in service", host.ID)
	}
}

func (s *story) record(a *model.Attempt) {
	var used api.CPUTime
	if !a.Live() {
		used = a.End.Usage.CPUTime
	}
	s.say("%s on %s: %s, having used %s", name(a.ID), a.Host, a.State(), used)
}
