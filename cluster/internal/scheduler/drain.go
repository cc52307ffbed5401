package scheduler

import (
	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/model"
)

// An agent needs no leader to start a guest, so the scheduler cannot know that a queued attempt has
// not started. It asks the host to withdraw the attempt, and moves it only when the host has agreed.
// Those that have started are moved alive: see move.go.

// Drain starts or stops draining a host, and answers with its ID.
type Drain struct {
	Name   api.HostID
	Resume bool
}

func (e Drain) decide(s *step) (api.HostID, error) {
	host, err := FindHost(s.View, e.Name)
	if err != nil {
		return "", err
	}
	host.Draining = !e.Resume
	s.putHost(host)
	if host.Draining {
		s.withdrawFrom(host.ID)
		audit(s, "host.drain", host.ID)
		return host.ID, nil
	}
	for _, a := range s.On(host.ID).Attempts {
		s.callOffMove(a.Attempt, "")
		if staying := *s.Attempt(a.ID); staying.Withdrawal != 0 || staying.Move != (model.Move{}) {
			staying.Move = model.Move{}
			s.setWithdrawal(staying, 0)
		}
	}
	audit(s, "host.resume", host.ID)
	return host.ID, nil
}

// withdrawFrom asks a host for the attempts that have not started and could go elsewhere. Steering moves those that are held.
func (s *step) withdrawFrom(host api.HostID) {
	for _, a := range s.On(host).Attempts {
		if a.Withdrawal != 0 || a.Launched || a.Held {
			continue
		}
		if _, fits := s.refresh().Fits(s.now, requestOf(a.Attempt)); fits || a.Reservation.IsZero() {
			s.setWithdrawal(*a.Attempt, s.nextVersion())
		}
	}
}

func (s *step) setWithdrawal(a model.Attempt, request uint64) {
	a.Withdrawal = request
	s.put(&a)
}

// moveWithdrawn takes an attempt to another host in one step with its new reservation. If that room has gone meanwhile, it stays.
func (s *step) moveWithdrawn(a *model.Attempt) {
	if a.Reservation.IsZero() {
		queued := *a
		queued.MoveTo("")
		s.put(&queued)
	} else if plan, fits := s.refresh().Fits(s.now, requestOf(a)); fits {
		s.place(*a, plan.Host, plan.Reservations)
	} else {
		s.setWithdrawal(*a, 0)
	}
}
