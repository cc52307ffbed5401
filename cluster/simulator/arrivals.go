package simulator

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pacer-vm/pacer/api"
)

// Limits of a replay.
const (
	MaxHosts = 100_000
	MaxCPUs  = 100_000 // of one host, which may stand for a whole pool
	MaxJobs  = 50_000_000
	MaxLoad  = 100
	MaxSlack = 1000
	maxSpan  = 100 * 365 * 24 * time.Hour
)

// never is later than anything that happens.
var never = time.Date(9000, 1, 1, 0, 0, 0, 0, time.UTC)

// Check says what is wrong with the settings, without looking at the logs.
func (s *Replay) Check() error {
	switch {
	case s.Hosts < 1 || s.Hosts > MaxHosts:
		return fmt.Errorf("there are %d hosts; there must be from 1 to %d", s.Hosts, MaxHosts)
	case s.CPUs < 1 || s.CPUs > MaxCPUs:
		return fmt.Errorf("a host has %d CPUs; it must have from 1 to %d", s.CPUs, MaxCPUs)
	case !(s.Load >= 0 && s.Load <= MaxLoad):
		return fmt.Errorf("the load is %g; it is a share of the CPUs such as 0.6, and at most %d", s.Load, MaxLoad)
	case s.Slack != 0 && !(s.Slack >= 1 && s.Slack <= MaxSlack):
		return fmt.Errorf("the slack is %g; it is how many times its request a job is given, from 1 to %d", s.Slack, MaxSlack)
	}
	return nil
}

// arrivals are the log's, drawn together or apart to give the load, and repeated or cut
// to fill the span.
type arrivals struct {
	log         []api.Run
	from, until time.Time
	stretch     float64
	lap         float64 // seconds from one start of the log to the next, before the stretch
	taken       int
}

func newArrivals(s *Replay) (*arrivals, error) {
	if len(s.Log) == 0 {
		return nil, errors.New("there are no jobs")
	}
	if widest := slices.MaxFunc(s.Log, func(a, b api.Run) int { return a.CPUs - b.CPUs }); widest.CPUs > MaxHosts*s.CPUs {
		return nil, fmt.Errorf("job %.40q has %d CPUs, which would be more than %d tasks", widest.ID, widest.CPUs, MaxHosts)
	}
	first, n := s.Log[0].SubmittedAt, float64(len(s.Log))
	a := &arrivals{log: s.Log, from: first.UTC(), stretch: 1, lap: max(1, s.Log[len(s.Log)-1].SubmittedAt.Sub(first).Seconds()) * (n + 1) / n}
	if s.Load > 0 {
		var work float64
		for _, run := range s.Log {
			work += run.Wall * float64(run.CPUs)
		}
		a.stretch = work / (s.Load * float64(s.Hosts*s.CPUs)) / a.lap
	}
	span := a.lap * a.stretch
	if len(s.Outages) > 0 {
		began, ended := spanOf(s.Outages)
		a.from, span = began.Add(ended.Sub(began)/4).UTC(), 0.75*ended.Sub(began).Seconds()
	}
	switch jobs := n * span / (a.lap * a.stretch); {
	case span == 0:
		return nil, errors.New("the outages all begin at one time, which leaves none to replay jobs in")
	case span > maxSpan.Seconds():
		return nil, errors.New("the replay would span more than a century; raise the load, or cut the logs")
	case jobs > MaxJobs:
		return nil, fmt.Errorf("filling that span at that load takes %.0f jobs; the limit is %d", jobs, MaxJobs)
	}
	a.until = a.from.Add(time.Duration(span * float64(time.Second)))
	return a, nil
}

func spanOf(outages []api.Outage) (first, last time.Time) {
	byDown := func(a, b api.Outage) int { return a.Down.Compare(b.Down) }
	return slices.MinFunc(outages, byDown).Down, slices.MaxFunc(outages, byDown).Down
}

// next returns when the next job arrives.
func (a *arrivals) next() time.Time {
	laps, row := a.taken/len(a.log), a.taken%len(a.log)
	seconds := a.stretch * (float64(laps)*a.lap + a.log[row].SubmittedAt.Sub(a.log[0].SubmittedAt).Seconds())
	if seconds > a.until.Sub(a.from).Seconds()-1e-6 {
		return never
	}
	return a.from.Add(time.Duration(seconds * float64(time.Second)))
}

// take returns its row of the log.
func (a *arrivals) take() int {
	a.taken++
	return (a.taken - 1) % len(a.log)
}
