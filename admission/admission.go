// Package admission decides whether a promise can be kept, and where.
//
// It is pure: hosts and the time go in, a plan comes out. It does no I/O and reads
// no clock, so the server and the simulator run the very same decisions.
package admission

import (
	"slices"
	"time"

	"github.com/pacer-vm/pacer/admission/reliability"
	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/model"
)

// MaxGuests is the most reservations, and the most guests, on one host.
const MaxGuests = 256

// Sellable is the part of its CPU, and of its memory, that a host offers. The
// rest is for its own daemons, and for catching up.
const Sellable = 0.9

// ForSale returns how much of its capacity a host may promise while other
// processes leave its guests only delivered.
func ForSale(capacity, delivered api.Rate) api.Rate { return min(capacity, 0.95*delivered) }

// Request is what a job needs of a host.
type Request struct {
	Job       api.JobID
	NotBefore time.Time // the earliest that its guest may start
	Avoid     api.HostID
	Deadline  time.Time // zero for best-effort
	Finish    api.Finish
	Work      api.CPUTime
	Typical   api.CPUTime // what it will probably take; 0 for Work
	LastTry   bool        // it may not be run again
	Siblings  int         // the other tasks of its job
	CPUs      int
	Memory    api.Bytes
	Staged    api.Bytes // its inputs, which the host must fetch before the guest can boot
	Image     Image     // zero for none
	Network   string
	Lease     Lease // zero for a job
}

// NewRequest returns the needs of a spec whose defaults are set. Its root may be nil.
func NewRequest(id api.JobID, s api.JobSpec, root *api.Root) Request {
	r := Request{
		Job: id, Deadline: s.Deadline, Finish: s.Finish, Work: s.Work, CPUs: s.CPUs, Memory: s.Memory,
		Staged: s.InputSize(), Network: s.Network,
	}
	if root != nil {
		r.Image = Image{root.Blob, root.Format}
	}
	return r
}

// Promise is an accepted request.
type Promise struct {
	Request
	Reservation model.Reservation
	Used        api.CPUTime // by its guest so far, boot included; too little is safe
}

// Host is a host's resources and what is already promised of them.
type Host struct {
	ID       api.HostID
	CPUs     int
	Capacity api.Rate
	Memory   api.Bytes
	Costs    api.Costs
	Networks []string
	// Images are those in its cache, each with what a boot from it last cost, or 0.
	Images     map[api.Digest]api.CPUTime
	ImageCache api.Bytes

	Reliability reliability.Estimate

	Promises []Promise // whose reservations have not ended
	Visitors []Visitor
}

// Decision is admission's answer. A refusal is an answer, not an error.
type Decision struct {
	Accepted bool
	Reason   string
	// EarliestDeadline is a refusal's counter-offer, or nil if no deadline would help. A
	// lease would have to start at EarliestStart.
	EarliestDeadline, EarliestStart *time.Time

	Host        api.HostID
	Reservation *model.Reservation
}

// Plan is a decision and the reservations that carry it out: the request's
// own, and any others on the same host that moved to make room.
type Plan struct {
	Decision
	Reservations map[api.JobID]model.Reservation
}

// Admit is [Fleet.Admit] for a caller that keeps no fleet.
func Admit(now time.Time, hosts []Host, r Request) Plan { return fleetOf(now, hosts...).Admit(now, r) }

// total is the CPU time to reserve for r. A guest boots on one vCPU. Charging
// for all of them keeps the time that takes in the plan, with no second kind of
// work to schedule.
func (h *Host) total(r *Request) api.CPUTime {
	return r.Work + h.boot(r)*api.CPUTime(r.CPUs)
}

func (h *Host) boot(r *Request) api.CPUTime {
	return BootCost(h.Costs.Boot, r.Image.Format, h.Images[r.Image.Digest])
}

// Extend decides whether p, which is or was promised on h, can have another
// deadline. It asks for all the work that p has not used.
func Extend(now time.Time, h Host, p Promise, deadline time.Time) Plan {
	p.Deadline = deadline
	p = h.unplanned(now, p)
	s := fleetOf(now, h.without(p.Job)).search(now, p.Request)
	s.extended = &p
	if plan, ok := s.accept(); ok {
		plan.Reason = acceptance(now, &p.Request, plan.Reservation)
		return plan
	}
	return s.refuse()
}

func (h Host) without(job api.JobID) Host {
	h.Promises = slices.DeleteFunc(slices.Clone(h.Promises), func(p Promise) bool { return p.Job == job })
	return h
}

// unplanned returns p as it must be to be fitted again.
func (h *Host) unplanned(now time.Time, p Promise) Promise {
	p.Reservation.Steps = nil
	switch {
	case p.Reservation.Total == 0: // it is running without a reservation
		p.Reservation = model.Reservation{Start: now, Total: h.total(&p.Request)}
	case !p.started(now):
		p.Reservation.Start = time.Time{}
	}
	return p
}

// StartCost returns what r's guest takes before its program runs, if h has no others: the CPU
// time of its boot, and the time before that.
func (h *Host) StartCost(r *Request) (boot api.CPUTime, lead time.Duration) {
	fetch, setUp := h.leastLead(r)
	return h.boot(r), fetch + setUp
}

// Place is [Backfill.Place] for a caller that keeps no fleet and no queue.
func Place(now time.Time, hosts []Host, r Request) (api.HostID, bool) {
	return fleetOf(now, hosts...).Backfill().Place(now, &Waiter{Request: r})
}

// Advance starts now every waiting FinishBy job whose memory has come free, so
// that no CPU idles while one could use it. It returns what it changed.
func Advance(now time.Time, h Host) map[api.JobID]model.Reservation {
	h.Promises = slices.Clone(h.Promises)
	slices.SortStableFunc(h.Promises, byDeadline)
	changes := map[api.JobID]model.Reservation{}
	for i, p := range h.Promises {
		if p.Finish != api.FinishBy || p.started(now) || p.NotBefore.After(now) {
			continue
		}
		if whole := (span{now, p.Reservation.Start}); slices.ContainsFunc(h.gaps(whole, p.Memory), whole.equal) {
			h.Promises[i].Reservation.Start = now
			changes[p.Job] = h.Promises[i].Reservation
		}
	}
	return changes
}

// Add counts a job that is assigned to h: as a promise while its reservation
// lasts, and otherwise as a visitor.
func (h *Host) Add(now time.Time, p Promise) {
	if p.Reservation.End.After(now) {
		h.Promises = append(h.Promises, p)
	} else {
		h.Visitors = append(h.Visitors, p.visitor(now))
	}
}

// At returns h without the promises that have ended by t.
func (h Host) At(t time.Time) Host {
	h.Promises = slices.DeleteFunc(slices.Clone(h.Promises), func(p Promise) bool { return !p.Reservation.End.After(t) })
	return h
}

// Reserved returns the rate that is promised at t.
func (h Host) Reserved(t time.Time) api.Rate {
	var total api.Rate
	for _, p := range h.Promises {
		total += p.Reservation.RateAt(t)
	}
	return total
}

func byDeadline(a, b Promise) int { return a.Deadline.Compare(b.Deadline) }
