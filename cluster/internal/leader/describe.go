package leader

import (
	"slices"
	"time"

	"github.com/pacer-vm/pacer/admission"
	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/state"
)

// This file turns records into what admission works on.

func reservationOf(job *state.Job) api.Reservation {
	if job.Reservation == nil {
		return api.Reservation{}
	}
	return *job.Reservation
}

func requestOf(job *state.Job) admission.Request {
	r := admission.NewRequest(job.ID, job.Spec, job.Root)
	if r.Work, r.LastTry = job.Need, !job.MayRetry(); job.Prediction != nil {
		r.Typical = job.Prediction.Typical
	}
	if job.Task != nil {
		r.NotBefore, r.Staged = job.NotBefore, job.Staged
	}
	if job.Lease != nil {
		return r.Leased(job.Lease.Start, job.Lease.Rate)
	}
	return r
}

func promiseOf(job *state.Job, r report) admission.Promise {
	p := admission.Promise{Request: requestOf(job), Reservation: reservationOf(job)}
	if status := r.of(job); status != nil {
		p.Used = status.GuestCPU
	}
	return p
}

// describe returns a host as admission sees it.
func (l *Leader) describe(at time.Time, view state.View, host state.Host, r report) admission.Host {
	h := admission.Host{
		ID: host.ID, CPUs: host.Machine.CPUs, Memory: host.Machine.Memory, Costs: r.costs,
		Capacity: admission.ForSale(host.Machine.Capacity, r.delivered),
		Networks: host.Machine.Networks, ImageCache: host.Machine.ImageCache, Images: r.images, Reliability: l.actuary.of(host.ID),
	}
	jobs := slices.Collect(view.JobsOn(host.ID))
	h.Promises = make([]admission.Promise, 0, len(jobs))
	for _, job := range jobs {
		h.Add(at, promiseOf(job, r))
	}
	return h
}
