package predict

import (
	"hash/crc32"
	"math"
	"time"
)

// recent is how many of a tenant's latest runs describe it.
const recent = 150

const featureCount = 60

// The indexes of four features.
const request, tenantMost, likeUnfinished, nearSeconds = 0, 10, 34, 58

// features describe a job when it is submitted. One that has no value is -1.
type features [featureCount]float32

// pastRun is a run that has ended.
type pastRun struct {
	Job
	ended          time.Time
	actual, logged float64
}

// alike reports whether two jobs of a tenant look like runs of the same thing.
func (j *Job) alike(o *Job) bool {
	return j.CPUs == o.CPUs && j.Request == o.Request && j.Kind == o.Kind
}

// summary is what some runs have taken, latest first.
type summary struct {
	n                            int
	last                         [3]float64
	near, far, logged, loggedFar average
	brief                        average // the share that ended at once, as by a mistake
	least, most                  float64
	ended, submitted             time.Time // of the latest
}

// average weighs each value less than the one before.
type average struct{ sum, weight, next float64 }

func (a *average) add(value, fade float64) {
	if a.weight == 0 {
		a.next = 1
	}
	a.sum, a.weight, a.next = a.sum+a.next*value, a.weight+a.next, a.next*fade
}

func (a average) value() float64 {
	if a.weight == 0 {
		return -1
	}
	return a.sum / a.weight
}

func newSummary() summary { return summary{last: [3]float64{-1, -1, -1}, least: -1, most: -1} }

func (s *summary) add(p *pastRun) {
	const window = 16
	if s.n == 0 {
		s.least, s.ended, s.submitted = p.actual, p.ended, p.At
	}
	if s.n < len(s.last) {
		s.last[s.n] = p.actual
	}
	if s.n < window {
		s.least, s.most = min(s.least, p.actual), max(s.most, p.actual)
		s.near.add(p.actual, 0.6)
		s.logged.add(p.logged, 0.7)
	}
	s.far.add(p.actual, 0.95)
	s.loggedFar.add(p.logged, 0.95)
	s.brief.add(max(0, min(1, 2-p.actual/60)), 0.8)
	s.n++
}

// neighbors sums all of a tenant's runs, each weighted by its similarity to the job and by
// how recent it is. It gives a value even when no run is exactly alike.
type neighbors struct {
	weight          float64
	logged, squares float64
	seconds         float64 // scaled to the job's request
	spent           float64 // the runs that used their whole request
}

func (k *neighbors) add(j *Job, p *pastRun, age int, l *limit) {
	similarity := func(a, b float64) float64 {
		if a == b {
			return 1
		}
		return 0.3 * min(a, b) / max(a, b)
	}
	weight := similarity(j.Request, p.Request) * similarity(float64(j.CPUs), float64(p.CPUs))
	if j.Kind != p.Kind {
		weight *= 0.1
	}
	weight *= weight / (float64(2+age) * math.Sqrt(1+math.Abs(float64(j.At.Unix()-p.At.Unix()))/3600))
	k.weight, k.logged, k.squares = k.weight+weight, k.logged+weight*p.logged, k.squares+weight*p.logged*p.logged
	if p.Request == 0 || j.Request == 0 {
		k.seconds += weight * p.actual
		return
	}
	k.seconds += weight * j.Request * l.used(p)
	k.spent += weight * float64(boolToInt(p.actual > 0.95*p.Request))
}

func (k *neighbors) mean(sum float64) float64 {
	if k.weight == 0 {
		return -1
	}
	return sum / k.weight
}

// unfinishedSummary describes some unfinished jobs. One that has run for long shows that
// similar jobs are long, well before any of them has ended.
type unfinishedSummary struct {
	n, running     int
	longest, total float64
	submitted      time.Time // the latest
}

func (u *unfinishedSummary) add(now time.Time, o *Unfinished) {
	u.n++
	if o.At.After(u.submitted) {
		u.submitted = o.At
	}
	if !o.Started.IsZero() && !o.Started.After(now) {
		ran := now.Sub(o.Started).Seconds()
		u.running, u.longest, u.total = u.running+1, max(u.longest, ran), u.total+ran
	}
}

// featuresOf returns a job's features, given its tenant's runs in the order that they
// ended, and its unfinished jobs.
func featuresOf(j *Job, runs []pastRun, unfinished []Unfinished, l *limit) *features {
	all, alike, sameRequest, sameCPUs := newSummary(), newSummary(), newSummary(), newSummary()
	var used, usedLately average // shares of their requests
	var near neighbors
	newest, newestAlike := -1, -1
	for i := len(runs) - 1; i >= 0; i-- {
		p := &runs[i]
		near.add(j, p, len(runs)-1-i, l)
		all.add(p)
		if newest < 0 || p.At.After(runs[newest].At) {
			newest = i
		}
		if j.alike(&p.Job) {
			alike.add(p)
			if newestAlike < 0 || p.At.After(runs[newestAlike].At) {
				newestAlike = i
			}
		}
		if p.Request == j.Request && (p.Request > 0 || p.Kind == j.Kind) {
			sameRequest.add(p)
		}
		if p.CPUs == j.CPUs {
			sameCPUs.add(p)
		}
		if p.Request > 0 {
			used.add(l.used(p), 0.93)
			usedLately.add(l.used(p), 0.5)
		}
	}
	var open, openAlike unfinishedSummary
	for i := range unfinished {
		open.add(j.At, &unfinished[i])
		if j.alike(&unfinished[i].Job) {
			openAlike.add(j.At, &unfinished[i])
		}
	}

	since := func(t time.Time) float64 {
		if t.IsZero() {
			return -1
		}
		return j.At.Sub(t).Seconds()
	}
	took := func(i int) float64 {
		if i < 0 {
			return -1
		}
		return runs[i].actual
	}
	ofRequest := func(seconds float64) float64 {
		if j.Request == 0 || seconds < 0 {
			return seconds
		}
		return seconds / j.Request
	}
	var latest Job // to be submitted
	if newest >= 0 {
		latest = runs[newest].Job
	}
	if n := len(unfinished); n > 0 && unfinished[n-1].At.After(latest.At) {
		latest = unfinished[n-1].Job
	}
	var x features
	for i, value := range [featureCount]float64{
		j.Request, float64(j.CPUs), label(j.Queue), label(j.Tenant), float64(j.At.UTC().Hour()),
		all.last[0], all.last[1], all.near.value(), all.far.value(), all.logged.value(), all.most, took(newest),
		since(all.ended), since(all.submitted), used.value(), usedLately.value(),
		alike.last[0], alike.last[1], alike.near.value(), alike.far.value(), alike.logged.value(), alike.least, alike.most,
		took(newestAlike), since(alike.ended), float64(alike.n),
		ofRequest(alike.near.value()), ofRequest(alike.far.value()), ofRequest(alike.last[0]), ofRequest(sameRequest.near.value()), sameRequest.logged.value(),
		float64(open.n), open.longest, since(open.submitted),
		float64(openAlike.n), float64(openAlike.running), openAlike.longest, ofRequest(openAlike.longest), openAlike.total / float64(max(1, openAlike.running)), since(openAlike.submitted),
		alike.last[2], sameRequest.last[0], ofRequest(sameRequest.far.value()), ofRequest(alike.most), ofRequest(latest.Request), float64(j.CPUs) / float64(max(1, latest.CPUs)),
		all.loggedFar.value(), alike.loggedFar.value(), sameCPUs.loggedFar.value(), sameCPUs.near.value(), all.brief.value(), alike.brief.value(),
		since(alike.submitted), float64(j.At.UTC().Weekday()),
		near.weight, near.mean(near.logged), near.mean(near.squares) - near.mean(near.logged)*near.mean(near.logged), near.mean(near.spent),
		near.mean(near.seconds), ofRequest(near.mean(near.seconds)),
	} {
		x[i] = float32(value)
	}
	return &x
}

// label gives a name a number that a tree can split on.
func label(name string) float64 { return float64(crc32.ChecksumIEEE([]byte(name)) >> 8) }
