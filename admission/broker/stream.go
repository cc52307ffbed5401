package broker

import (
	"math"
	"time"

	"github.com/pacer-vm/pacer/api"
)

const (
	recentMemory = 5 * time.Second // the time constant of a stream's current rate
	usualMemory  = time.Hour       // and of its usual rate
	bin          = time.Second     // arrivals are counted in these, to see how they bunch
)

// decayingSum is a sum whose terms decay exponentially with their age.
type decayingSum float64

func (f *decayingSum) age(by, memory time.Duration) {
	*f *= decayingSum(math.Exp(-float64(by) / float64(memory)))
}

// decayedSeconds is the value of a decayingSum that has gained 1 a second for the given time.
func decayedSeconds(memory, after time.Duration) float64 {
	return -memory.Seconds() * math.Expm1(-float64(after)/float64(memory))
}

// stream is the arrivals of one tenant, or of all.
type stream struct {
	at     time.Time
	recent decayingSum // arrivals, over recentMemory
	// These are over usualMemory. A storm adds to them at no more than twice the usual rate.
	usual, work, rates decayingSum
	newest             decayingSum // the part of usual that came within recentMemory

	binEnd        time.Time
	count, before float64     // in this bin, and in the last
	sum, squares  decayingSum // of the counts, over usualMemory
	products      decayingSum // of each count with the one before
	held          ledger
	stormUntil    time.Time
}

func (s *stream) advance(now time.Time) {
	if s.at.IsZero() {
		s.at, s.binEnd = now, now.Add(bin)
	}
	by := now.Sub(s.at)
	if by <= 0 {
		return
	}
	s.at = now
	s.recent.age(by, recentMemory)
	s.newest.age(by, recentMemory)
	for _, f := range []*decayingSum{&s.usual, &s.work, &s.rates, &s.sum, &s.squares, &s.products} {
		f.age(by, usualMemory)
	}
	if late := now.Sub(s.binEnd); late >= 0 {
		s.sum, s.squares, s.products = s.sum+decayingSum(s.count), s.squares+decayingSum(s.count*s.count), s.products+decayingSum(s.count*s.before)
		s.before, s.count = s.count, 0
		if late >= bin { // there were empty bins between
			s.before = 0
		}
		s.binEnd = s.binEnd.Add(late.Truncate(bin) + bin)
	}
}

func (s *stream) add(job Job, weight float64) {
	s.recent++
	s.count += weight
	s.usual += decayingSum(weight)
	s.newest += decayingSum(weight)
	if job.Window > 0 {
		s.work += decayingSum(weight * float64(job.cost()))
		s.rates += decayingSum(weight * float64(job.cost()) * float64(job.cost().Over(job.Window)))
	}
}

// arrivals is what has been measured of a stream.
type arrivals struct {
	Now, Usual float64  // jobs a second
	Load       api.Rate // the work that it usually asks for
	// Burstiness is the variance of its arrivals in a second over their mean: 1 if they
	// are independent. Correlation is of one second's with the next's.
	Burstiness, Correlation float64

	jobRate api.Rate // the mean of its jobs' rates, weighted by their work
}

// measure returns the stream's statistics. seconds is the time observed, from Broker.seconds.
func (s *stream) measure(seconds float64) arrivals {
	a := arrivals{Now: float64(s.recent) / recentMemory.Seconds(), Usual: float64(s.usual) / seconds, Load: api.Rate(float64(s.work) / seconds), Burstiness: 1}
	if s.work > 0 {
		a.jobRate = api.Rate(s.rates / s.work)
	}
	mean := float64(s.sum) / seconds
	if variance := float64(s.squares)/seconds - mean*mean; variance > 0 {
		a.Burstiness, a.Correlation = variance/mean, min(0.9, max(0, (float64(s.products)/seconds-mean*mean)/variance))
	}
	return a
}

// variance is that of the CPUs that a stream has in use at once. For independent arrivals
// it is the load times a job's rate. Burstiness within a second multiplies that, and so does
// correlation between one second and the next.
func (a arrivals) variance() float64 {
	return float64(a.Load*a.jobRate) * max(1, a.Burstiness) * (1 + a.Correlation) / (1 - a.Correlation)
}
