package scheduler

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/pacer-vm/pacer/admission"
	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/state"
	"github.com/pacer-vm/pacer/internal/model"
)

// A move has two phases, so that a guest never runs twice. First room is reserved on the next host, and the
// two agents copy the guest while it runs. That ends with both copies paused. Then one entry of the log says
// which goes on: it either gives the guest to the next host, or calls the move off. Each agent waits for that.

const (
	// lookForMovesEvery spaces the searches for room, which a host's every report would otherwise start.
	lookForMovesEvery = 2 * time.Second
	// The wait after a failed move doubles from the first to the longest.
	firstMoveBackoff, longestMoveBackoff = 5 * time.Second, 10 * time.Minute
)

// Arrival is a host's word that it has a whole copy of a guest, and that the other is paused.
type Arrival struct {
	Move     uint64
	Usage    api.Usage // on the host that it is leaving
	PausedAt time.Time
}

// followMoves deals with what a report says of the guests that are coming to its host, or going from it.
func (s *step) followMoves(e Report) {
	sending := false
	for _, placed := range s.On(e.Host).Attempts {
		switch a := placed.Attempt; {
		case a.Arriving && e.Arrivals[a.Series()].Move == a.Origin.Move:
			s.completeMove(s.Latest(a.Series()), e.Arrivals[a.Series()])
		case a.Move.ID != 0:
			sending = true
			s.watchMove(s.Attempt(a.ID))
		}
	}
	if !sending {
		s.beginNextMove(s.Hosts.Get(e.Host))
	}
}

// watchMove calls off one that has failed, or is taking far too long.
func (s *step) watchMove(a *model.Attempt) {
	const patience, slowest = 10 * time.Minute, 2 * api.MiB // a second
	arrival := s.Latest(model.ArrivalID(a.ID.Series))
	limit := patience + api.Costs{Staging: slowest}.StagingTime(arrival.Origin.Size+a.Image.Size)
	switch departure := s.guest(a).Departure; {
	case departure.Move == a.Move.ID && departure.Fault != "":
		s.callOffMove(a, departure.Fault)
	case s.now.Sub(a.Move.At) > limit:
		s.callOffMove(a, "it had not arrived after "+api.FormatDuration(limit))
	}
}

// beginNextMove sends away one guest that should leave a host, the one that is due first. One
// at a time has the network to itself, and so the shortest pause.
func (s *step) beginNextMove(host state.Host) {
	var leaving []*model.Attempt
	for _, a := range s.On(host.ID).Attempts {
		if a.Launched && (s.mustLeave(host, a.Attempt) || a.AtRisk) {
			leaving = append(leaving, a.Attempt)
		}
	}
	if len(leaving) == 0 || !s.allHeard || s.now.Before(s.nextMoveLook[host.ID]) {
		return
	}
	if !host.Draining && !s.isStarved(host.ID) {
		leaving = slices.DeleteFunc(leaving, func(a *model.Attempt) bool { return !s.mustLeave(host, a) })
	}
	if len(leaving) == 0 {
		return
	}
	never := s.now.Add(2 * api.MaxHorizon)
	slices.SortStableFunc(leaving, func(a, b *model.Attempt) int { return cmp.Or(a.Deadline, never).Compare(cmp.Or(b.Deadline, never)) })
	for _, a := range leaving {
		if s.now.Before(nextTry(a.Move)) {
			continue
		}
		obstacle := s.beginMove(a, host.Draining)
		if obstacle == "" {
			return
		}
		if s.mustLeave(host, a) && obstacle != a.Move.Reason {
			staying := *a
			staying.Move.Reason = obstacle
			s.put(&staying)
		}
	}
	s.nextMoveLook[host.ID] = s.now.Add(lookForMovesEvery)
}

// isStarved reports whether other processes leave a host less CPU than it has promised.
func (s *step) isStarved(id api.HostID) bool {
	h := s.describe(id)
	return h.Reserved(s.now).CPU > h.Capacity.CPU
}

func nextTry(m model.Move) time.Time {
	if m.Failures == 0 {
		return time.Time{}
	}
	return m.At.Add(min(longestMoveBackoff, firstMoveBackoff<<min(m.Failures-1, 10)))
}

// beginMove reserves room for a's guest elsewhere, or says what is in the way. One that has a promise goes
// only where that is kept. One that has none goes wherever there is memory, if its host must be emptied.
func (s *step) beginMove(a *model.Attempt, draining bool) (obstacle string) {
	guest := s.guest(a)
	switch {
	case a.Suspended:
		return "it is suspended, and can move once it has its memory back"
	case guest.Milestones.StartedAt.IsZero():
		return "its guest is not running yet"
	case guest.Platform == api.Platform{}:
		return "its guest was started by an older version of Pacer, which did not record its hardware"
	}
	arrival := model.Attempt{
		ID: model.AttemptID{Series: model.ArrivalID(a.ID.Series), Number: 1}, Tenant: a.Tenant, Owner: a.Owner, Task: a.Task, Backup: a.Backup,
		Demand: a.Demand, Arriving: true,
		Origin: &model.Origin{
			Move: s.nextVersion(), Platform: guest.Platform, Size: a.Size.Memory + a.Staged + guest.Usage.PeakDisk, Usage: s.inWork(a, guest.Usage),
		},
	}
	r, fleet := requestOf(&arrival), s.refresh()
	r.Avoid = a.Host
	if fleet.Len() == 0 {
		return "no other host is ready"
	} else if why := fleet.CheckRunnable(&r); why != nil {
		return why.Reason
	}
	plan, fits := fleet.Fits(s.now, r)
	switch {
	case fits && !a.BestEffort() && !plan.Reservation.Start.After(s.now):
	case !draining || a.Reservation.End.After(s.now):
		return "no other host can keep its promise"
	default:
		host, room := fleet.Backfill().Place(s.now, &admission.Waiter{Request: r})
		if !room {
			return "no other host has its memory free"
		}
		plan = admission.Plan{Decision: admission.Decision{Host: host}}
	}
	s.place(arrival, plan.Host, plan.Reservations)
	moving := *a
	moving.Move = model.Move{ID: arrival.Origin.Move, To: plan.Host, At: s.now, Failures: a.Move.Failures}
	s.put(&moving)
	return ""
}

// completeMove ends an attempt, and has the next one carry on its guest in the room that was held for that.
func (s *step) completeMove(a *model.Attempt, arrived Arrival) {
	arrival, reason := s.Latest(model.ArrivalID(a.ID.Series)), "its host was short of CPU"
	if s.mustLeave(s.Hosts.Get(a.Host), a) {
		reason = "its host was drained"
	}
	next := s.close(*a, model.End{Outcome: model.Moved, Reason: reason, Usage: arrived.Usage}).Next()
	next.Origin = new(*arrival.Origin)
	next.Origin.Usage, next.Origin.Pause = s.inWork(a, arrived.Usage), max(0, s.now.Sub(arrived.PausedAt))
	next.Milestones = model.Milestones{Launched: true, StartedAt: s.now, Borrowed: a.Borrowed}
	next.OverQuota = a.OverQuota
	owner := s.ownerOf(a)
	owner.progressed(s.place(*next, arrival.Host, admission.Reservations{next.ID.Series: arrival.Reservation}))
	owner.announceOf(a, api.EventMoved, fmt.Sprintf("from host %s to %s, since %s", a.Host, arrival.Host, reason))
}

// callOffMove leaves a guest where it is, if it is moving. A fault is held against the next try.
func (s *step) callOffMove(a *model.Attempt, fault string) {
	if a.Move.ID == 0 {
		return
	}
	s.dropArrival(a)
	staying := *a
	staying.Move = model.Move{}
	if fault != "" {
		staying.Move = model.Move{At: s.now, Failures: a.Move.Failures + 1, Reason: fmt.Sprintf("its move to host %s failed: %s", a.Move.To, fault)}
	}
	s.put(&staying)
}

func (s *step) dropArrival(a *model.Attempt) {
	s.apply(state.Delete{Table: state.Attempts, Key: string(model.ArrivalID(a.ID.Series))})
	s.vacate(a.Move.To)
}

// callOffMovesAt calls off those that a host's new state spoils.
func (s *step) callOffMovesAt(id api.HostID) {
	for _, placed := range s.On(id).Attempts {
		switch a, now := placed.Attempt, s.stateOf(id); {
		case a.Arriving && now != api.HostReady:
			s.callOffMove(s.Latest(a.Series()), fmt.Sprint("that host is ", now))
		case now == api.HostLost || now == api.HostRemoved:
			s.callOffMove(s.Attempt(a.ID), fmt.Sprint("its own host is ", now))
		}
	}
}
