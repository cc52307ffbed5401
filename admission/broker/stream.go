package broker

import (
	"math"
	"time"

	"github.com/pacer-vm/pacer/api"
)

const (
	lately = 5 * time.Second // the memory of what a stream is doing now
	habit  = time.Hour       // and of what it usually does
	bin    = time.Second     // arrivals are counted in these, to see how they bunch
)

// fading is a sum whose terms fade with their age.
type fading float64

func (f *fading) age(by, memory time.Duration) {
	*f *= fading(math.Exp(-float64(by) / float64(memory)))
}

// filled is the fading sum of one a second, after so long.
func filled(memory, after time.Duration) float64 {
	return -memory.Seconds() * math.Expm1(-float64(after)/float64(memory))
}

// stream is the arrivals of one tenant, or of all.
type stream struct {
	at     time.Time
	recent fading // arrivals, lately
	// These are of its habit. A storm counts in them for no more than twice the usual.
	usual, work, rates fading
	newest             fading // the part of usual that came lately

	binEnd        time.Time
	count, before float64 // in this bin, and in the last
	sum, squares  fading  // of the counts, by habit
	products      fading  // of each count with the one before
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
	s.recent.age(by, lately)
	s.newest.age(by, lately)
	for _, f := range []*fading{&s.usual, &s.work, &s.rates, &s.sum, &s.squares, &s.products} {
		f.age(by, habit)
	}
	if late := now.Sub(s.binEnd); late >= 0 {
		s.sum, s.squares, s.products = s.sum+fading(s.count), s.squares+fading(s.count*s.count), s.products+fading(s.count*s.before)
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
	s.usual += fading(weight)
	s.newest += fading(weight)
	if job.Window > 0 {
		s.work += fading(weight * float64(job.cost()))
		s.rates += fading(weight * float64(job.cost()) * float64(job.cost().Over(job.Window)))
	}
}

// Arrivals is what has been measured of a stream.
type Arrivals struct {
	Now, Usual float64  // jobs a second
	Load       api.Rate // the work that it usually asks for
	// Burstiness is the variance of its arrivals in a second over their mean: 1 if they
	// are independent. Correlation is of one second's with the next's.
	Burstiness, Correlation float64

	jobRate api.Rate // what the job of a usual CPU-second runs at
}

// measure takes how many seconds of habit there have been to fill.
func (s *stream) measure(seconds float64) Arrivals {
	a := Arrivals{Now: float64(s.recent) / lately.Seconds(), Usual: float64(s.usual) / seconds, Load: api.Rate(float64(s.work) / seconds), Burstiness: 1}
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
// it is the load times a job's rate. Bunching within a second multiplies that, and so does
// a bunch's going on into the next.
func (a Arrivals) variance() float64 {
	return float64(a.Load*a.jobRate) * max(1, a.Burstiness) * (1 + a.Correlation) / (1 - a.Correlation)
}
