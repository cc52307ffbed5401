package broker

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/admission"
	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/model"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// site is five tenants who together ask for 70% of some hosts, boots included.
type site struct {
	hosts, cpus  int
	each         float64 // jobs a second
	work, boot   api.CPUTime
	window, calm time.Duration
}

// play runs a site calmly, and then for as long again with the first tenant at factor times
// its usual rate. It returns the share of the others' jobs that were accepted then, and how
// many of the first's were, and were turned away.
func (s site) play(t *testing.T, b *Broker, factor float64) (others float64, accepted, turnedAway int) {
	hosts, capacity := make([]admission.Host, s.hosts), 0.9*api.Rate(s.cpus)
	for i := range hosts {
		hosts[i] = admission.Host{ID: api.HostID(fmt.Sprint(i)), CPUs: s.cpus, Capacity: model.Resources{CPU: capacity, Memory: api.TiB}, Costs: api.Costs{Boot: s.boot}}
	}
	rng, asked := rand.New(rand.NewPCG(1, 1)), 0.0
	var booked []admission.Request // by the first
	for n, at := 0, time.Duration(0); at < 2*s.calm; n++ {
		first := s.each
		if at > s.calm {
			first *= factor
		}
		at += time.Duration(rng.ExpFloat64() / (first + 4*s.each) * float64(time.Second))
		job, now := Job{Tenant: "first", Work: s.work * api.CPUTime(0.5+rng.Float64()), Boot: s.boot, Window: s.window}, epoch.Add(at)
		booked = slices.DeleteFunc(booked, func(r admission.Request) bool { return r.Deadline.Before(now) })
		if rng.Float64()*(first+4*s.each) > first {
			job.Tenant = fmt.Sprint(rng.IntN(4))
		} else {
			for _, r := range booked {
				job.Used.Work += r.Work
			}
		}
		if b != nil {
			if v := b.Arrive(now, job, Supply{CPU: capacity * api.Rate(s.hosts), Queue: 100}); v.Retry > 0 {
				turnedAway++
				if job.Tenant != "first" || v.Retry > job.Window {
					t.Fatalf("%s is told %+v", job.Tenant, v)
				}
				continue
			}
		}
		r := admission.Request{Job: api.JobID(fmt.Sprint(n)), Deadline: now.Add(job.Window), Finish: api.FinishBy, Work: job.Work, Size: model.Resources{CPU: 1}}
		ok := admit(now, hosts, r)
		if ok && job.Tenant == "first" {
			booked = append(booked, r)
		}
		switch {
		case at <= s.calm:
		case job.Tenant != "first":
			asked++
			if ok {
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
		hosts[i].Promises = slices.DeleteFunc(hosts[i].Promises, func(p admission.Promise) bool { return !p.Reservation.End.After(now) })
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

var loose = site{hosts: 4, cpus: 8, each: 0.1, work: 40, window: 100 * time.Second, calm: 10 * time.Minute}

func TestAStormLeavesTheOthersTheirAcceptanceAndCalmRefusesNothing(t *testing.T) {
	// These jobs cannot be slowed to make room, and the storm's first burst is much of it.
	tight := site{hosts: 14, cpus: 16, each: 4, work: 6, boot: 1, window: 14 * time.Second, calm: 30 * time.Second}
	for name, s := range map[string]site{"loose": loose, "tight": tight} {
		t.Run(name, func(t *testing.T) {
			calm, usually, turnedAway := s.play(t, &Broker{}, 1)
			if turnedAway > 0 {
				t.Errorf("in calm it turned %d away", turnedAway)
			}
			with, accepted, _ := s.play(t, &Broker{}, 100)
			t.Logf("the others have %.3f in calm and %.3f in a storm; the first has %d, and usually %d", calm, with, accepted, usually)
			if with < 0.99*calm || accepted < usually {
				t.Fail()
			}
		})
	}
}

func TestWithNoBrokerAStormTakesMostOfTheCluster(t *testing.T) {
	if others, _, _ := loose.play(t, nil, 100); others > 0.5 {
		t.Errorf("the others have %.3f", others)
	}
}

func TestALedgerCountsOnlyWhatIsBookedAndStaysSmall(t *testing.T) {
	var l ledger
	l.advance(epoch)
	l.add(Job{Work: 1e6, Window: 1e6 * time.Second})
	for range 10 {
		l.add(Job{Work: 100, Window: 100 * time.Second})
	}
	if l.wait(10, 0) == 0 {
		t.Error("jobs on their way to admission hold nothing")
	}
	l.advance(epoch.Add(20 * time.Second))
	for _, c := range []struct {
		when   string
		share  api.Rate
		booked api.CPUTime
		wait   time.Duration
	}{
		{"all are booked", 10.5, 1e6 + 1000, 80 * time.Second},
		{"all are booked, within the share", 11.5, 1e6 + 1000, 0},
		{"a lease is booked too", 11.5, 1e9, 0},
		{"the long one was refused", 9.5, 1000, 80 * time.Second},
		{"half of the rest have ended", 5.5, 500, 0},
	} {
		if got := l.wait(c.share, c.booked); got > c.wait || got < c.wait*9/10 {
			t.Errorf("when %s the wait is %v, not %v", c.when, got, c.wait)
		}
	}
	for i := range 100_000 {
		l.add(Job{Work: 1, Window: time.Duration(1+i) * time.Second})
	}
	if len(l.entries) > 1000 {
		t.Errorf("it has %d entries", len(l.entries))
	}
}

func TestATenantThatIsAloneIsNeverTurnedAwayAndOneThatIsNotSharesTheQueue(t *testing.T) {
	var b Broker
	supply, now := Supply{CPU: 1, Queue: 100}, epoch.Add(24*time.Hour)
	b.Arrive(epoch, Job{Tenant: "long gone"}, supply)
	for queued := range 1000 {
		if v := b.Arrive(now, Job{Tenant: "ann", Used: api.Share{Queued: queued}}, supply); v.Retry > 0 {
			t.Fatalf("%+v", v)
		}
	}
	b.Arrive(now, Job{Tenant: "bob"}, supply)
	with := func(queued int) Verdict {
		return b.Arrive(now, Job{Tenant: "ann", Used: api.Share{Queued: queued}}, supply)
	}
	if below, at := with(49), with(50); below.Retry > 0 || at.Retry == 0 {
		t.Errorf("%+v, and then %+v", below, at)
	}
}

func TestBunchedArrivalsMeasureAsBurstyAndCorrelated(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	var steady, bunched stream
	for at := time.Duration(0); at < 5*usualMemory; at += time.Duration(rng.ExpFloat64() / 4 * float64(time.Second)) {
		steady.advance(epoch.Add(at))
		steady.add(Job{}, 1)
		bunched.advance(epoch.Add(at))
		if at%time.Minute < 6*time.Second {
			bunched.add(Job{}, 1)
		}
	}
	s, b := steady.measure(usualMemory.Seconds()), bunched.measure(usualMemory.Seconds())
	if math.Abs(s.Usual-4) > 0.2 || math.Abs(s.Burstiness-1) > 0.2 || s.Correlation > 0.15 || b.Burstiness < 4 || b.Correlation < 0.5 {
		t.Errorf("steady is %+v, and bunched %+v", s, b)
	}
}
