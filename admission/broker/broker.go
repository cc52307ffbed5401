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
	Window time.Duration // until its deadline; 0 for best-effort
	Queued int           // of its tenant's jobs
}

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
	return max(lately.Seconds(), -habit.Seconds()*math.Expm1(-float64(now.Sub(b.began))/float64(habit)))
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
	since := max(0, now.Sub(s.at))
	s.advance(now)
	b.all.advance(now)

	own, weight := s.measure(b.seconds(now)), 1.0
	// A cluster's first seconds are no habit yet, whatever comes in them.
	if s.recent >= stormJobs && own.Now > stormFactor*s.measure(max(b.seconds(now), stormEnds.Seconds())).Usual {
		if !now.Before(s.stormUntil) {
			b.surveyed = time.Time{}
		}
		s.stormUntil, weight = now.Add(stormEnds), min(1, 2*max(own.Usual, 1/lately.Seconds())/own.Now)
	}
	s.add(job, weight)
	b.all.add(job, weight)
	b.survey(now)

	// It has what the calm tenants leave, and in any case what it usually has, up to an equal part.
	equal := supply.CPU / api.Rate(len(b.tenants))
	share := max((supply.CPU-b.kept)/api.Rate(max(1, b.storming)), min(own.Load, equal), equal/10)
	s.debt = max(0, s.debt-share.For(since))
	verdict := b.judge(s, job, share, supply.Queue/len(b.tenants))
	if !now.Before(s.stormUntil) || len(b.tenants) == 1 || supply.CPU == 0 {
		verdict = Verdict{}
	}
	if verdict.Retry == 0 && job.Window > 0 {
		// In calm a tenant may well run past its share. That is not held against it for long.
		s.debt = min(s.debt+job.Work, max(s.debt, share.For(job.Window)+job.Work))
	}
	if verdict.Retry > 0 {
		verdict.Reason = fmt.Sprintf("tenant %s is submitting %.3g jobs a second, against its usual %.2g, and %s", job.Tenant, own.Now, own.Usual, verdict.Reason)
	}
	return verdict
}

// judge lets a job through if the work that its tenant has been let through with, done at
// the tenant's share, leaves time before this job's deadline.
func (b *Broker) judge(s *stream, job Job, share api.Rate, places int) Verdict {
	switch ahead := s.debt.At(share); {
	case job.Window == 0 && job.Queued >= places:
		return Verdict{fmt.Sprintf("has its share of the queue, which is %d jobs", places), stormEnds}
	case job.Window > 0 && ahead > job.Window/2:
		return Verdict{fmt.Sprintf("has booked its share of %s for the next %s", share, api.FormatDuration(ahead)), max(time.Second, ahead-job.Window/2)}
	}
	return Verdict{}
}

// survey works out what the calm tenants are likely to need, once a second.
func (b *Broker) survey(now time.Time) {
	if now.Sub(b.surveyed) < bin {
		return
	}
	var load api.Rate
	var variance float64
	b.surveyed, b.storming = now, 0
	for name, s := range b.tenants {
		calm := *s // a copy, since a stream's debt is paid off from its last arrival
		switch calm.advance(now); {
		case now.Before(s.stormUntil):
			b.storming++
		case calm.usual < dormant:
			delete(b.tenants, name)
		default:
			a := calm.measure(b.seconds(now))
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
