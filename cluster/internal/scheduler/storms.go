package scheduler

import (
	"slices"
	"time"

	"github.com/pacer-vm/pacer/admission/broker"
	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/liveness"
	"github.com/pacer-vm/pacer/cluster/internal/state"
	"github.com/pacer-vm/pacer/internal/model"
)

// storms is the broker, and what it needs to know of the hosts.
type storms struct {
	broker   broker.Broker
	capacity api.Rate    // of the hosts in service
	boots    api.CPUTime // what one costs on each host that has been heard, added up
	heard    int
}

func (st *storms) hostChanged(before, after state.Host) {
	if before.InService() {
		st.capacity -= before.Machine.Capacity
	}
	if after.InService() {
		st.capacity += after.Machine.Capacity
	}
}

func (st *storms) heardFrom(before, after *liveness.Heartbeat) {
	if before == nil {
		st.heard++
	} else {
		st.boots -= before.Costs.Boot
	}
	st.boots += after.Costs.Boot
}

func (st *storms) arrive(at time.Time, tenant string, work api.CPUTime, d model.Demand, used api.Share) broker.Verdict {
	job := broker.Job{Tenant: tenant, Work: work, Boot: st.boots / api.CPUTime(max(1, st.heard)) * api.CPUTime(d.Size.CPU), Used: used}
	if !d.BestEffort() {
		job.Window = max(time.Second, d.Deadline.Sub(at))
	}
	return st.broker.Arrive(at, job, broker.Supply{CPU: st.capacity, Queue: api.MaxQueued})
}

// learnHabits shows the broker the jobs that earlier leaders accepted lately.
func (st *storms) learnHabits(now time.Time, view *state.View) {
	var latest []*model.Job
	for job := range view.NewestJobs() {
		if now.Sub(job.At) > 3*time.Hour {
			break
		}
		latest = append(latest, job)
	}
	for _, job := range slices.Backward(latest) {
		var work api.CPUTime
		for _, task := range job.Tasks {
			work += task.Work
		}
		st.arrive(job.At, job.Tenant, work, model.Demand{Deadline: job.Deadline}, api.Share{})
	}
}

// holdBack returns the refusal of a request that is part of a storm, and beyond its tenant's share.
func (s *step) holdBack(tenant string, work api.CPUTime, d model.Demand, seenBefore bool) (_ Verdict, excess bool) {
	if s.config.NoBroker || seenBefore {
		return Verdict{}, false
	}
	judged := s.storms.arrive(s.now, tenant, work, d, s.Used(tenant))
	if judged.Retry <= 0 {
		return Verdict{}, false
	}
	v := refusal(judged.Reason)
	v.RetryAt = new(s.now.Add(judged.Retry))
	return v, true
}
