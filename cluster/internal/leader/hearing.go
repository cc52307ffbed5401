package leader

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/state"
	"github.com/pacer-vm/pacer/internal/agentapi"
)

// hearing is what this leader has heard from hosts. A new leader has heard nothing,
// and gives every host its full time again.
type hearing struct {
	hosts atomic.Int64 // how many are in service

	mu      sync.Mutex
	since   time.Time // it has been listening without a break
	watched time.Time // when it last looked for silent hosts
	settled bool      // it expects no more hosts to find it
	reports map[api.HostID]report
}

// report is an agent's latest heartbeat. It is never changed, only replaced.
type report struct {
	at        time.Time
	costs     api.Costs
	delivered api.Rate
	images    map[api.Digest]api.CPUTime
	fault     string
	attempts  map[agentapi.AttemptID]*agentapi.AttemptStatus
}

// of returns nil if the host has no guest for the job's attempt.
func (r report) of(job *state.Job) *agentapi.AttemptStatus { return r.attempts[attemptOf(job)] }

func (l *Leader) reportOf(host api.HostID) report {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.reports[host]
}

// interval is how often a host should report: twice a second, or as much less
// often as keeps the whole cluster to some 300 a second.
func (l *Leader) interval() time.Duration {
	return min(l.LostAfter/4, 14*time.Second, max(500*time.Millisecond, time.Duration(l.hosts.Load())*3*time.Millisecond))
}

// silence is how long an agent may go unheard before its host takes no new work.
func (l *Leader) silence() time.Duration {
	return min(l.LostAfter/2, max(10*time.Second, 3*l.interval()))
}

func (l *Leader) stateOf(host state.Host, r report) api.HostState {
	switch {
	case host.Removed:
		return api.HostRemoved
	case !host.LostAt.IsZero():
		return api.HostLost
	case time.Since(r.at) >= l.silence():
		return api.HostUnknown
	case r.fault != "":
		return api.HostFaulty
	case host.Draining:
		return api.HostDraining
	}
	return api.HostReady
}

// expecting reports whether this leader is so new that some host has not had time
// to find it. Until then a refusal might be wrong.
func (l *Leader) expecting() bool {
	const findTime = 4 * time.Second // for an agent to give up on a frozen server
	limit := min(l.silence(), findTime+l.interval())
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.settled = l.settled || time.Since(l.since) > limit; l.settled {
		return false
	}
	for host := range l.State.View().Hosts() {
		if _, heard := l.reports[host.ID]; !heard && inService(host) {
			return true
		}
	}
	l.settled = true
	return false
}

func (l *Leader) countHosts(view state.View) {
	var n int64
	var capacity api.Rate
	for host := range view.Hosts() {
		if inService(host) {
			n, capacity = n+1, capacity+host.Machine.Capacity
		}
	}
	l.hosts.Store(n)
	l.gate.mu.Lock()
	defer l.gate.mu.Unlock()
	l.gate.capacity = capacity
}

// inService reports whether a host has ever reported, and is not known to be gone.
func inService(host state.Host) bool {
	return host.Machine.CPUs > 0 && host.LostAt.IsZero() && !host.Removed
}

// watchHosts deals with what only the passing of time reveals.
func (l *Leader) watchHosts(ctx context.Context) error {
	l.mu.Lock()
	if !l.watched.IsZero() && time.Since(l.watched) > max(l.LostAfter/2, 3*time.Second) {
		l.since = time.Now() // it was this server that was away
	}
	l.watched = time.Now()
	listened := time.Since(l.since)
	l.mu.Unlock()

	var wanting []api.HostID
	view := l.State.View()
	l.countHosts(view)
	for host := range view.Hosts() {
		if s := l.stateOf(host, l.reportOf(host.ID)); s != api.HostReady && (inService(host) || hasJobs(view, host.ID)) {
			wanting = append(wanting, host.ID)
		}
	}
	if len(wanting) == 0 {
		return nil
	}
	lost := false
	defer func() {
		if lost {
			l.actuary.refitNow.Raise()
		}
	}()
	return l.decide(ctx, func(r *round) (err error) {
		for _, id := range wanting {
			r.refresh(id)
			switch host, _ := r.Host(id); {
			case inService(host) && min(listened, time.Since(l.reportOf(id).at)) > l.LostAfter:
				l.Logger.Warn("a host is lost", "host", id, "name", host.Machine.Name)
				err = errors.Join(err, r.lose(host))
				lost = true
				l.dispatchNow.Raise()
			case !host.LostAt.IsZero():
				err = errors.Join(err, r.giveUpOn(host))
			case host.Draining:
				err = errors.Join(err, r.recallFrom(id))
			}
		}
		return err
	})
}

func hasJobs(view state.View, id api.HostID) bool {
	for range view.JobsOn(id) {
		return true
	}
	return false
}

// giveUpOn ends the jobs on a lost host that may not be tried again, once they
// have had until their deadline and as long again as the host had. A task has until its
// job's, which would end with it; a second attempt is no more than a spare.
func (r *round) giveUpOn(host state.Host) (err error) {
	for job := range r.JobsOn(host.ID) {
		due := job.Spec.Deadline
		if job.Task != nil && !job.Task.Second {
			whole, _ := r.Job(job.Task.Job)
			due = whole.Spec.Deadline
		}
		if grace := r.leader.LostAfter; r.at.Sub(host.LostAt) > grace && r.at.Sub(due) > grace {
			stop := state.Stop{Job: job.ID, State: api.Lost, Reason: "its host was lost, and it may not be tried again"}
			err = errors.Join(err, r.propose(state.Command{Stop: &stop}))
		}
	}
	return err
}
