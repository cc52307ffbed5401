// Package broker keeps one tenant's storm of submissions from taking the future capacity,
// and the queue, that the others are about to need.
//
// It is pure: arrivals and the time go in, and verdicts come out.
package broker

import (
	"fmt"
	"math"
	"time"

	"github.com/pacer-vm/pacer/api"
)

const (
	// A tenant storms when it has lately sent this many jobs, at this many times its usual
	// rate. The storm is over when that has not been so for a while.
	stormJobs, stormFactor, stormEnds = 20, 4, 30 * time.Second
	// deviations is how far above their usual load the calm tenants are allowed for.
	deviations = 3
	// dormant is the habit, in jobs, below which a tenant is forgotten: three hours after one job.
	dormant = 0.05
)

// Job is what the broker needs to know of a submission.
type Job struct {
	Tenant string
	Work   api.CPUTime
	Boot   api.CPUTime   // what it costs besides
	Window time.Duration // until its deadline; 0 for best-effort
	Used   api.Share     // by its tenant's unfinished jobs
}

func (j Job) cost() api.CPUTime { return j.Work + j.Boot }

// Supply is what there is to share.
type Supply struct {
	CPU   api.Rate
	Queue int
}

// Verdict turns a job away. The zero value lets it through to admission.
type Verdict struct {
	Reason string
	Retry  time.Duration
}

// Broker is not safe for concurrent use. The zero value has seen nothing.
type Broker struct {
	began   time.Time
	all     stream
	tenants map[string]*stream

	surveyed time.Time
	kept     api.Rate // for the calm tenants
	storming int
}

// seconds is how much of a habit's memory there has been time to fill.
func (b *Broker) seconds(now time.Time) float64 {
	return max(lately.Seconds(), filled(habit, now.Sub(b.began)))
}

// usual is the rate that a stream is held against. It leaves out the latest arrivals: while
// the habit is short, a storm would raise it nearly as fast as it raises its own rate.
func (b *Broker) usual(now time.Time, s *stream) float64 {
	age := now.Sub(b.began)
	before := float64(s.usual-s.newest) / max(bin.Seconds(), filled(habit, age)-filled(lately, age))
	// A cluster's first seconds are no habit yet, whatever comes in them.
	return min(before, float64(s.usual)/max(b.seconds(now), stormEnds.Seconds()))
}

// Arrive measures a submission, and says whether it is excess.
func (b *Broker) Arrive(now time.Time, job Job, supply Supply) Verdict {
	if b.tenants == nil {
		b.began, b.tenants = now, map[string]*stream{}
	}
	s := b.tenants[job.Tenant]
	if s == nil {
		s = &stream{}
		b.tenants[job.Tenant] = s
	}
	s.advance(now)
	s.held.advance(now)
	b.all.advance(now)

	own, weight := s.measure(b.seconds(now)), 1.0
	usual := b.usual(now, s)
	if s.recent >= stormJobs && own.Now > stormFactor*usual {
		if !now.Before(s.stormUntil) {
			b.surveyed = time.Time{}
		}
		s.stormUntil, weight = now.Add(stormEnds), min(1, max(0, 2*max(usual, 1/lately.Seconds())*bin.Seconds()-s.count))
	}
	s.add(job, weight)
	b.all.add(job, weight)
	if since := now.Sub(b.surveyed); since >= time.Hour || since >= bin && now.Before(s.stormUntil) {
		b.survey(now)
	}

	var verdict Verdict
	if now.Before(s.stormUntil) && len(b.tenants) > 1 && supply.CPU > 0 {
		// It has what the calm tenants leave, and in any case what it usually has, up to an equal part.
		equal := supply.CPU / api.Rate(len(b.tenants))
		share := max((supply.CPU-b.kept)/api.Rate(max(1, b.storming)), min(own.Load, equal), equal/10)
		verdict = judge(&s.held, job, share, supply.Queue/len(b.tenants))
	}
	if verdict.Retry == 0 && job.Window > 0 {
		s.held.add(job)
	}
	if verdict.Retry > 0 {
		verdict.Reason = fmt.Sprintf("tenant %s is submitting %.3g jobs a second, against its usual %.2g, and %s", job.Tenant, own.Now, usual, verdict.Reason)
	}
	return verdict
}

// Forget drops what is known of a tenant.
func (b *Broker) Forget(tenant string) { delete(b.tenants, tenant) }

// judge lets a job through if its tenant holds no more than its share of the CPUs or, for
// a best-effort job, of the queue.
func judge(held *ledger, job Job, share api.Rate, places int) Verdict {
	if job.Window == 0 {
		if job.Used.Queued >= places {
			return Verdict{fmt.Sprintf("has its share of the queue, which is %d jobs", places), stormEnds}
		}
	} else if wait := held.wait(share, job.Used.Work); wait > 0 {
		return Verdict{fmt.Sprintf("has booked its share, which is %s", share), wait}
	}
	return Verdict{}
}

// survey works out what the calm tenants are likely to need, and forgets the dormant ones.
func (b *Broker) survey(now time.Time) {
	var load api.Rate
	var variance float64
	b.surveyed, b.storming = now, 0
	for name, s := range b.tenants {
		s.advance(now)
		switch {
		case now.Before(s.stormUntil):
			b.storming++
		case s.usual < dormant:
			delete(b.tenants, name)
		default:
			a := s.measure(b.seconds(now))
			load, variance = load+a.Load, variance+a.variance()
		}
	}
	// Tenants that burst together make the whole burstier than its parts.
	whole := b.all.measure(b.seconds(now))
	if whole.Load > 0 {
		variance = max(variance, whole.variance()*float64(min(1, load/whole.Load)))
	}
	b.kept = load + api.Rate(deviations*math.Sqrt(variance))
}
