package scheduler

import (
	"slices"
	"sort"
	"time"

	"github.com/pacer-vm/pacer/admission"
	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/model"
)

// queue is the attempts that wait for a host.
type queue struct {
	waiters    map[api.JobID]*waiter // by series
	promised   []*waiter             // they have lost a guest; the smallest first, which saves the most
	bestEffort []*waiter             // by turn

	pass  *pass // nil unless one is under way
	again bool  // something has changed since that began
}

type waiter struct {
	admission.Waiter
	gone bool
}

// pass is one walk along the queue, which may take several steps. It offers reservations to the
// attempts that had a promise, and then what room is left to all.
type pass struct {
	reserving, filling []*waiter
	backfill           *admission.Backfill
}

func (q *queue) add(a *model.Attempt, turn admission.Waiter) {
	w := &waiter{Waiter: turn}
	if q.waiters == nil {
		q.waiters = map[api.JobID]*waiter{}
	}
	q.waiters[a.ID.Series] = w
	if a.BestEffort() {
		i := sort.Search(len(q.bestEffort), func(i int) bool { return q.bestEffort[i].Turn.After(w.Turn) })
		q.bestEffort = slices.Insert(q.bestEffort, i, w)
	} else {
		i := sort.Search(len(q.promised), func(i int) bool { return q.promised[i].Work > w.Work })
		q.promised = slices.Insert(q.promised, i, w)
	}
}

// remove leaves the waiter in its list, until the next pass begins.
func (q *queue) remove(series api.JobID) {
	if w := q.waiters[series]; w != nil {
		w.gone = true
		delete(q.waiters, series)
	}
}

// retryAll has every waiter offered a host again, because there may be room for one.
func (q *queue) retryAll(now time.Time, ts *timers) {
	if len(q.waiters) > 0 {
		q.again = true
		ts.hasten(Timer{Kind: Dispatch}, now)
	}
}

func (s *step) beginPass() *pass {
	q, gone := &s.queue, func(w *waiter) bool { return w.gone }
	q.promised, q.bestEffort, q.again = slices.DeleteFunc(q.promised, gone), slices.DeleteFunc(q.bestEffort, gone), false
	p := &pass{reserving: slices.Clone(q.promised), backfill: s.fleet.Backfill()}
	if s.allHeard { // or a host that is yet to be heard may have a reservation to give
		p.filling = slices.Clone(q.promised)
	}
	p.filling = append(p.filling, q.bestEffort...)
	return p
}

// dispatch takes a pass some way on, and leaves the rest for another step so that submissions get in between.
func (s *step) dispatch() {
	q := &s.queue
	if q.pass == nil {
		q.pass = s.beginPass()
	}
	p, searches := q.pass, 32
	for ; searches > 0 && len(p.reserving) > 0; p.reserving = p.reserving[1:] {
		if w := p.reserving[0]; !w.gone && !s.fallsBack(w) {
			searches--
			s.readmit(s.Latest(w.Job))
		}
	}
	for ; searches > 0 && len(p.filling) > 0; p.filling = p.filling[1:] {
		w := p.filling[0]
		if w.gone || s.fallsBack(w) || p.backfill.KnownNotToFit(s.now, &w.Request) || !s.mayRunUnreserved(s.Latest(w.Job)) {
			continue
		}
		searches--
		s.refresh()
		if host, room := p.backfill.Place(s.now, &w.Waiter); room {
			s.placeWaiter(s.Latest(w.Job), host, nil)
		}
	}
	if len(p.reserving)+len(p.filling) == 0 {
		q.pass = nil
	}
	if q.pass != nil || q.again {
		s.timers.set(Timer{Kind: Dispatch}, s.now)
	}
}

// fallsBack reports whether a waiter has just given up its checkpoint, and so has been queued anew.
func (s *step) fallsBack(w *waiter) bool {
	return w.Origin != admission.Origin{} && s.allHeard && s.giveUpUnfitCheckpoint(s.Latest(w.Job))
}

// readmit gives an attempt a new reservation, if one fits.
func (s *step) readmit(a *model.Attempt) {
	if plan, fits := s.refresh().Fits(s.now, requestOf(a)); fits {
		s.placeWaiter(a, plan.Host, plan.Reservations)
	}
}

func (s *step) placeWaiter(a *model.Attempt, host api.HostID, reservations map[api.JobID]model.Reservation) {
	s.ownerOf(a).progressed(s.place(*a, host, reservations))
}

// mayRunUnreserved is false for a lease, which is nothing without its rate, and for a
// best-effort task until its tenant's quota has room for it.
func (s *step) mayRunUnreserved(a *model.Attempt) bool {
	if a.BestEffort() {
		return a.Size.Memory <= s.quotaLeft(a.Tenant).Memory
	}
	return a.Rate == 0
}
