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
	// A tenant is in a storm when it has recently sent stormJobs jobs, at stormFactor times
	// its usual rate. The storm ends when that has not been so for stormCooldown.
	stormJobs, stormFactor, stormCooldown = 20, 4, 30 * time.Second
	// deviations is how many standard deviations above their usual load are kept for the calm tenants.
	deviations = 3
	// dormant is the decayed count of jobs below which a tenant is forgotten: three hours after one job.
	dormant = 0.05
)

// Job is what the broker needs to know of a submission.
type Job struct {
	Tenant string
	Work   api.CPUTime
	Boot   api.CPUTime   // the CPU time to start its guest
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

	headroomAt time.Time
	headroom   api.Rate // for the calm tenants
	storming   int
}

// seconds is the time observed so far, decayed as the long-term sums are. Dividing one by it gives a rate.
func (b *Broker) seconds(now time.Time) float64 {
	return max(recentMemory.Seconds(), decayedSeconds(usualMemory, now.Sub(b.began)))
}

// usual is the baseline that a stream's recent rate is compared with. It leaves out the latest
// arrivals: with little history, a storm would raise the baseline nearly as fast as the rate.
func (b *Broker) usual(now time.Time, s *stream) float64 {
	age := now.Sub(b.began)
	before := float64(s.usual-s.newest) / max(bin.Seconds(), decayedSeconds(usualMemory, age)-decayedSeconds(recentMemory, age))
	// A burst in a cluster's first seconds must not become the baseline.
	return min(before, float64(s.usual)/max(b.seconds(now), stormCooldown.Seconds()))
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
			b.headroomAt = time.Time{}
		}
		s.stormUntil, weight = now.Add(stormCooldown), min(1, max(0, 2*max(usual, 1/recentMemory.Seconds())*bin.Seconds()-s.count))
	}
	s.add(job, weight)
	b.all.add(job, weight)
	if since := now.Sub(b.headroomAt); since >= time.Hour || since >= bin && now.Before(s.stormUntil) {
		b.updateHeadroom(now)
	}

	var verdict Verdict
	if now.Before(s.stormUntil) && len(b.tenants) > 1 && supply.CPU > 0 {
		// Its share is what the calm tenants leave, and at least its usual load, up to an equal part.
		equal := supply.CPU / api.Rate(len(b.tenants))
		share := max((supply.CPU-b.headroom)/api.Rate(max(1, b.storming)), min(own.Load, equal), equal/10)
		verdict = checkShare(&s.held, job, share, supply.Queue/len(b.tenants))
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

// checkShare lets a job through if its tenant holds no more than its share of the CPUs or, for
// a best-effort job, of the queue.
func checkShare(held *ledger, job Job, share api.Rate, queueShare int) Verdict {
	if job.Window == 0 {
		if job.Used.Queued >= queueShare {
			return Verdict{fmt.Sprintf("has its share of the queue, which is %d jobs", queueShare), stormCooldown}
		}
	} else if wait := held.wait(share, job.Used.Work); wait > 0 {
		return Verdict{fmt.Sprintf("has booked its share, which is %s", share), wait}
	}
	return Verdict{}
}

// updateHeadroom works out what the calm tenants are likely to need, and forgets the dormant ones.
func (b *Broker) updateHeadroom(now time.Time) {
	var load api.Rate
	var variance float64
	b.headroomAt, b.storming = now, 0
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
	b.headroom = load + api.Rate(deviations*math.Sqrt(variance))
}
