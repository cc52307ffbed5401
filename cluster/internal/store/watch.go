package store

import (
	"cmp"
	"context"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/state"
	"github.com/pacer-vm/pacer/internal/model"
)

// Topic is something whose changes can be waited for.
type Topic struct {
	Job    api.JobID  // how far a job, a task or a lease has come
	Host   api.HostID // what a host should run
	Events bool
}

// Changed returns a channel that is closed when a topic may next have changed. It must be called before the view is read.
func (s *Store) Changed(topic Topic) <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.watchers[topic] == nil {
		s.watchers[topic] = make(chan struct{})
	}
	return s.watchers[topic]
}

// Await returns when ready accepts a view, or ctx has ended.
func (s *Store) Await(ctx context.Context, topic Topic, ready func(*state.View) bool) {
	for !ready(s.View()) && ctx.Err() == nil { // so that nothing is watched that will never change
		changed := s.Changed(topic)
		if ready(s.View()) {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

func (s *Store) notify(before *state.View, b Batch) {
	s.mu.Lock()
	defer s.mu.Unlock()
	wake := func(topic Topic) {
		if changed := s.watchers[topic]; changed != nil {
			close(changed)
			delete(s.watchers, topic)
		}
	}
	wakeHosts := func(id model.AttemptID) {
		for _, a := range []*model.Attempt{before.Attempt(id), b.Result.Attempt(id)} {
			if a != nil {
				wake(Topic{Host: a.Host})
			}
		}
	}
	wakeBooked := func(schedule string) {
		for _, sch := range []*state.Schedule{before.Schedules.Get(schedule), b.Result.Schedules.Get(schedule)} {
			for _, host := range cmp.Or(sch, &state.Schedule{}).Hosts() {
				wake(Topic{Host: host})
			}
		}
	}
	for _, op := range b.Ops {
		switch op := op.(type) {
		case *state.Schedule:
			wakeBooked(op.Key())
		case state.SetScheduleStatus:
			wakeBooked(op.Key)
		case state.SetStatus:
			wake(Topic{Job: op.Job})
		case state.PutLease:
			wake(Topic{Job: op.Lease.ID})
		case state.Forget:
			wake(Topic{Job: op.ID})
		case state.PutAttempt:
			wake(Topic{Job: op.Attempt.ID.Series})
			wakeHosts(op.Attempt.ID)
		case state.Reserve:
			wakeHosts(op.Attempt)
		case state.Delete:
			if op.Table == state.Attempts {
				wakeHosts(model.AttemptID{Series: api.JobID(op.Key), Number: 1})
			}
			if op.Table == state.Schedules {
				wakeBooked(op.Key)
			}
		case *state.Event:
			wake(Topic{Events: true})
		}
	}
}

// replace changes the whole state, and so every topic.
func (s *Store) replace(view *state.View) {
	s.view.Store(view)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, changed := range s.watchers {
		close(changed)
	}
	clear(s.watchers)
}
