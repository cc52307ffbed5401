package scheduler

import (
	"cmp"
	"reflect"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/liveness"
	"github.com/pacer-vm/pacer/cluster/internal/reject"
	"github.com/pacer-vm/pacer/cluster/internal/state"
	"github.com/pacer-vm/pacer/internal/times"
)

// JoinHost adds a host, which is yet to say what it offers.
type JoinHost struct{ ID api.HostID }

func (e JoinHost) decide(s *step) (None, error) {
	s.putHost(state.Host{ID: e.ID, JoinedAt: s.now})
	audit(s, "host.join", e.ID)
	return None{}, nil
}

// Report is a host's heartbeat. The answer is the platform for its next guests.
type Report struct {
	Host      api.HostID
	Machine   api.Machine
	Heartbeat *liveness.Heartbeat
	// Withdrawn has, by series, each request to give up an attempt that the host has agreed to.
	Withdrawn map[api.JobID]uint64
	Arrivals  map[api.JobID]Arrival
}

func (e Report) decide(s *step) (api.Platform, error) {
	host, found := s.Hosts.Find(e.Host)
	if !found || host.Removed {
		return api.Platform{}, nil
	}
	s.setContact(e.Host, liveness.Contact{Heartbeat: e.Heartbeat})
	if host.Lost() {
		s.endOutage(host)
	}
	if host.Lost() || !reflect.DeepEqual(host.Machine, e.Machine) {
		host.Machine, host.LostAt = e.Machine, time.Time{}
		if host.Reference == 0 && e.Machine.Benchmark > 0 {
			host.Reference = cmp.Or(s.referenceBenchmark(), e.Machine.Benchmark)
		}
		s.putHost(host)
	}
	for _, placed := range s.On(e.Host).Attempts {
		a := s.Attempt(placed.ID) // an earlier move may have changed its reservation
		if guest := e.Heartbeat.Guest(a.ID); guest.Milestones.Launched && !a.Held {
			guest.Milestones.Borrowed = borrowed(a, host.Work(guest.Usage.CPUTime))
			s.mark(a, guest.Milestones)
			s.limitBorrowing(s.Attempt(a.ID))
		} else if a.Withdrawal != 0 && !a.Launched && e.Withdrawn[a.ID.Series] == a.Withdrawal {
			s.moveWithdrawn(a)
		}
	}
	if host.Draining || !host.Maintenance.IsZero() {
		s.withdrawFrom(host)
	}
	s.followMoves(e)
	s.freed = append(s.freed, e.Host)
	if len(s.queue.promised) > 0 { // a guest that is ahead of its reservation leaves room for one
		s.queue.retryAll(s.now, &s.timers)
	}
	return s.platforms.shared(e.Machine.Platforms), nil
}

// referenceBenchmark is 0 until some host has had one.
func (s *step) referenceBenchmark() float64 {
	for host := range s.Hosts.All() {
		if host.Reference > 0 {
			return host.Reference
		}
	}
	return 0
}

func (s *step) setContact(id api.HostID, contact liveness.Contact) {
	before := s.stateOf(id)
	s.storms.heardFrom(s.contacts[id].Heartbeat, contact.Heartbeat)
	s.contacts[id] = contact
	s.touch(id)
	if s.stateOf(id) != before {
		s.hostChanged(id)
	}
}

func (s *step) putHost(host state.Host) {
	s.storms.hostChanged(s.Hosts.Get(host.ID), host)
	s.platforms.hostChanged(s.Hosts.Get(host.ID), host)
	s.apply(host)
	s.touch(host.ID)
	s.watchHost(s.now, host)
	s.hostChanged(host.ID)
}

// hostChanged has the queue, and the schedules and the jobs of several tasks on a host, looked at again.
func (s *step) hostChanged(id api.HostID) {
	s.callOffMovesAt(id)
	s.reviewSchedulesAt(id)
	s.queue.retryAll(s.now, &s.timers)
	for _, a := range s.On(id).Attempts {
		s.attemptChanged(s.now, a.Attempt)
	}
}

// Silences is what a leader has found by not hearing from hosts.
type Silences liveness.Findings

func (e Silences) decide(s *step) (None, error) {
	for _, id := range e.Silent {
		if heard := s.contacts[id].Heartbeat; heard != nil {
			s.setContact(id, liveness.Contact{Heartbeat: heard, Silent: true})
		}
	}
	for _, id := range e.Lost {
		s.loseHost(s.Hosts.Get(id))
	}
	if e.AllHeard {
		s.allHeard = true
		s.queue.retryAll(s.now, &s.timers)
	}
	return None{}, nil
}

// loseHost gives up on a silent host. That is a failure, unless the operator had emptied it or booked that time.
func (s *step) loseHost(host state.Host) {
	if !host.InService() {
		return
	}
	if planned := host.UntilMaintained || host.Draining && len(s.On(host.ID).Attempts) == 0; !planned {
		s.apply(state.Outage{Host: string(host.ID), Down: s.now})
	}
	host.LostAt = s.now
	s.putHost(host)
	s.evacuate(host)
}

func (s *step) endOutage(host state.Host) {
	if outage := (state.Outage{Host: string(host.ID), Down: host.LostAt, Up: s.now}); s.Outages.Has(outage.Key()) {
		s.apply(outage)
	}
}

// evacuate takes what it may from a host that is lost or removed. Even an attempt that is still
// queued may have started, since its host needs no leader for that.
func (s *step) evacuate(host state.Host) {
	for _, placed := range s.On(host.ID).Attempts {
		switch a := *s.Attempt(placed.ID); {
		case !a.Live(): // a sibling's end has stopped it
		case a.Held:
			a.MoveTo("")
			s.put(&a)
		case a.Retries > 0:
			s.lose(&a, "its host was lost")
		case host.Removed:
			s.lose(&a, "its host was removed")
		default: // the host may yet come back with its result
			milestones := a.Milestones
			milestones.AtRisk = !a.BestEffort()
			s.mark(&a, milestones)
		}
	}
}

func (s *Scheduler) watchHost(now time.Time, host state.Host) {
	if t := (Timer{LostHost, string(host.ID)}); host.Lost() {
		s.timers.set(t, times.Later(now, host.LostAt.Add(s.config.LostAfter)))
	} else {
		s.timers.cancel(t)
	}
	s.watchMaintenance(now, host)
}

// giveUpOn ends the attempts that are left on a lost host, once they are overdue by as long as the host had.
func (s *step) giveUpOn(host state.Host) {
	for _, placed := range s.On(host.ID).Attempts {
		a := s.Attempt(placed.ID)
		if !a.Live() {
			continue
		}
		if limit := s.ownerOf(a).due(a).Add(s.config.LostAfter); s.now.Before(limit) {
			s.timers.hasten(Timer{LostHost, string(host.ID)}, limit)
		} else {
			s.lose(a, "its host was lost, and it may not be tried again")
		}
	}
}

// FindHost takes an ID or a name.
func FindHost(view *state.View, name api.HostID) (state.Host, error) {
	found, ok := view.Hosts.Find(name)
	if ok && !found.Removed {
		return found, nil
	}
	var named []string
	for host := range view.Hosts.All() {
		if strings.EqualFold(host.Machine.Name, string(name)) && !host.Removed {
			found, named = host, append(named, string(host.ID))
		}
	}
	switch len(named) {
	case 0:
		return found, reject.NotFound("host", name)
	case 1:
		return found, nil
	}
	return found, reject.Invalid("%d hosts are named %q; give one of the IDs %.200s", len(named), name, strings.Join(named, ", "))
}

// RemoveHost takes a host out of the cluster for good, and answers with its ID.
type RemoveHost struct {
	Name  api.HostID
	Force bool // even if it has attempts, which are then lost
}

func (e RemoveHost) decide(s *step) (api.HostID, error) {
	host, err := FindHost(s.View, e.Name)
	if err != nil {
		return "", err
	}
	if n := len(s.On(host.ID).Attempts); n > 0 && !e.Force {
		return "", reject.Invalid("host %s has %s: drain it first, or lose its work with --force", host.ID, english.Plural(n, "unfinished job", ""))
	}
	host.Removed = true
	s.putHost(host)
	s.evacuate(host)
	audit(s, "host.remove", host.ID)
	return host.ID, nil
}
