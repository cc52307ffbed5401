package broker

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/admission"
	"github.com/pacer-vm/pacer/api"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// play has five tenants fill 70% of four hosts for twenty minutes. For the second ten, the
// first submits at factor times its usual rate. It returns the share of the others' jobs that
// were accepted then, and how many of the first's were, and were turned away.
func play(t *testing.T, b *Broker, factor float64) (others float64, accepted, turnedAway int) {
	const storm, each = 10 * time.Minute, 0.1 // jobs a second
	hosts := make([]admission.Host, 4)
	for i := range hosts {
		hosts[i] = admission.Host{ID: api.HostID(fmt.Sprint(i)), CPUs: 8, Capacity: 7.2, Memory: api.TiB}
	}
	rng, asked := rand.New(rand.NewPCG(1, 1)), 0.0
	for n, at := 0, time.Duration(0); at < 2*storm; n++ {
		first := each
		if at > storm {
			first *= factor
		}
		at += time.Duration(rng.ExpFloat64() / (first + 4*each) * float64(time.Second))
		job, now := Job{Tenant: "first", Work: api.CPUTime(20 + 40*rng.Float64()), Window: 100 * time.Second}, epoch.Add(at)
		if rng.Float64()*(first+4*each) > first {
			job.Tenant = fmt.Sprint(rng.IntN(4))
		}
		if b != nil {
			if v := b.Arrive(now, job, Supply{CPU: 4 * 7.2, Queue: 100}); v.Retry > 0 {
				if turnedAway++; job.Tenant != "first" || v.Retry > job.Window {
					t.Fatalf("%s is told %+v", job.Tenant, v)
				}
				continue
			}
		}
		ok := admit(now, hosts, admission.Request{Job: api.JobID(fmt.Sprint(n)), Deadline: now.Add(job.Window), Finish: api.FinishBy, Work: job.Work, CPUs: 1})
		switch {
		case at <= storm:
		case job.Tenant != "first":
			if asked++; ok {
				others++
			}
		case ok:
			accepted++
		}
	}
	return others / asked, accepted, turnedAway
}

func admit(now time.Time, hosts []admission.Host, r admission.Request) bool {
	var fleet admission.Fleet
	for i := range hosts {
		hosts[i] = hosts[i].At(now)
		fleet.Set(now, hosts[i])
	}
	plan, ok := fleet.Fits(now, r)
	for i := range hosts {
		if h := &hosts[i]; h.ID == plan.Host {
			h.Promises = append(h.Promises, admission.Promise{Request: r})
			for j, p := range h.Promises {
				if changed, moved := plan.Reservations[p.Job]; moved {
					h.Promises[j].Reservation = changed
				}
			}
		}
	}
	return ok
}

func TestAStormLeavesTheOthersTheirAcceptanceAndCalmRefusesNothing(t *testing.T) {
	calm, usually, turnedAway := play(t, &Broker{}, 1)
	if turnedAway > 0 {
		t.Errorf("in calm it turned %d away", turnedAway)
	}
	with, accepted, _ := play(t, &Broker{}, 100)
	without, _, _ := play(t, nil, 100)
	t.Logf("the others have %.3f in calm, %.3f in a storm, and %.3f with no broker; the first has %d, and usually %d", calm, with, without, accepted, usually)
	if with < 0.95*calm || without > 0.5*calm || accepted < usually {
		t.Fail()
	}
}

func TestATenantThatIsAloneIsNeverTurnedAwayAndOneThatIsNotSharesTheQueue(t *testing.T) {
	var b Broker
	supply, now := Supply{CPU: 1, Queue: 100}, epoch.Add(24*time.Hour)
	b.Arrive(epoch, Job{Tenant: "long gone"}, supply)
	for queued := range 1000 {
		if v := b.Arrive(now, Job{Tenant: "ann", Queued: queued}, supply); v.Retry > 0 {
			t.Fatalf("%+v", v)
		}
	}
	b.Arrive(now, Job{Tenant: "bob"}, supply)
	if below, at := b.Arrive(now, Job{Tenant: "ann", Queued: 49}, supply), b.Arrive(now, Job{Tenant: "ann", Queued: 50}, supply); below.Retry > 0 || at.Retry == 0 {
		t.Errorf("%+v, and then %+v", below, at)
	}
}

func TestBunchedArrivalsMeasureAsBurstyAndCorrelated(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	var steady, bunched stream
	for at := time.Duration(0); at < 5*habit; at += time.Duration(rng.ExpFloat64() / 4 * float64(time.Second)) {
		steady.advance(epoch.Add(at))
		steady.add(Job{}, 1)
		if bunched.advance(epoch.Add(at)); at%time.Minute < 6*time.Second {
			bunched.add(Job{}, 1)
		}
	}
	s, b := steady.measure(habit.Seconds()), bunched.measure(habit.Seconds())
	if math.Abs(s.Usual-4) > 0.2 || math.Abs(s.Burstiness-1) > 0.2 || s.Correlation > 0.15 || b.Burstiness < 4 || b.Correlation < 0.5 {
		t.Errorf("steady is %+v, and bunched %+v", s, b)
	}
}
