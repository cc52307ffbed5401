package controller

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/model"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// settles runs the law at its shortest horizon, where its gain is highest, on a
// plant that does mismatch times what the model says, delay ticks late. The
// error may change sign here, which a real job's remaining work cannot.
func settles(mismatch float64, delay int) bool {
	left, rates := api.CPUTime(1), make([]api.Rate, delay)
	var worst float64
	for tick := range 5000 {
		rates = append(rates, pace(left, 0))
		left -= api.CPUTime(mismatch) * rates[tick].For(Tick)
		if tick > 4900 {
			worst = max(worst, math.Abs(float64(left)))
		}
	}
	return worst < 1e-3
}

func TestTheStabilityRange(t *testing.T) {
	for delay, limit := range []float64{4, 2} {
		for mismatch := 0.05; mismatch < limit*0.98; mismatch += 0.05 {
			if !settles(mismatch, delay) {
				t.Errorf("unstable at %.2f with a delay of %d", mismatch, delay)
			}
		}
		if settles(limit*1.02, delay) {
			t.Errorf("the limit with a delay of %d is not %v", delay, limit)
		}
	}
}

func TestAWrongModelChangesThePathAndNotTheEnd(t *testing.T) {
	for _, mismatch := range []float64{0.5, 1, 1.5, 2} {
		left := api.CPUTime(1)
		for until := time.Minute; until > time.Second; until -= Tick {
			left -= api.CPUTime(mismatch) * pace(left, until).For(Tick)
		}
		if want := math.Pow(1.0/60, mismatch); math.Abs(float64(left)/want-1) > 0.25 {
			t.Errorf("at %v, %.5f is left with a second to go; want about %.5f", mismatch, float64(left), want)
		}
	}
}

func TestTheGainIsIdentifiedAndDoesNotWindUp(t *testing.T) {
	g := Guest{Job{CPUs: 1, Finish: api.FinishAt}, Reading{At: epoch, Phase: Running}}
	p := newPlant(g)
	run := func(rate api.Rate) {
		for range 60 {
			g.At, g.CPU = g.At.Add(Tick), g.CPU+rate.For(Tick)
			p.observe(g, 0.8)
		}
	}
	run(0.4)
	if math.Abs(p.gain()-0.5) > 0.02 {
		t.Errorf("0.4 of a quota of 0.8 gave a gain of %v", p.gain())
	}
	p.saturated = true
	run(0.05)
	if math.Abs(p.gain()-0.5) > 0.02 {
		t.Errorf("a starved guest's gain wound up to %v", p.gain())
	}
}

func TestTheCostModelIsBoundedAndKeepsTheCurve(t *testing.T) {
	m := newCostModel(Job{Work: 100})
	const reports = 100_000
	for i := 1; i <= reports; i++ {
		progress := float64(i) / reports
		m.observe(progress, api.CPUTime(10*progress+20*max(0, progress-0.5)), epoch.Add(time.Duration(i)*time.Second))
	}
	if len(m.marks) > 600 || math.Abs(float64(m.cost())-30) > 2 {
		t.Errorf("%d marks, and a cost of %v", len(m.marks), m.cost())
	}
	curve := m.curve(25) // a tail of 5s follows 100%
	if !curve.Valid() || math.Abs(curve.at(0.5)-0.2) > 0.01 || math.Abs(curve.at(1)-0.8) > 0.01 {
		t.Errorf("%v", curve)
	}
}

func TestResidents(t *testing.T) {
	reserved := func(from, until time.Duration) Occupant {
		return Occupant{Job: Job{Deadline: epoch.Add(until), Reservation: model.Reservation{Start: epoch.Add(from), End: epoch.Add(until)}}}
	}
	in := func(o Occupant) Occupant {
		o.Resident = true
		return o
	}
	bestEffort, late, s := Occupant{}, reserved(-time.Hour, -time.Second), time.Second
	for name, c := range map[string]struct {
		occupants []Occupant
		want      []bool
	}{
		"best-effort yields before a late job":           {[]Occupant{in(bestEffort), in(late), reserved(0, 60*s)}, []bool{false, true, true}},
		"a late job yields too":                          {[]Occupant{in(late), reserved(0, 60*s), reserved(0, 60*s)}, []bool{false, true, true}},
		"room is made just before a start":               {[]Occupant{in(bestEffort), in(bestEffort), reserved(3*s, 60*s)}, []bool{true, false, false}},
		"but not long before":                            {[]Occupant{in(bestEffort), in(bestEffort), reserved(20*s, 60*s)}, []bool{true, true, false}},
		"nobody comes in only to leave":                  {[]Occupant{in(bestEffort), bestEffort, reserved(20*s, 60*s)}, []bool{true, false, false}},
		"reservations in turn count once":                {[]Occupant{in(bestEffort), in(reserved(0, 2*s)), reserved(2*s, 60*s)}, []bool{true, true, false}},
		"one unreserved guest does not push out another": {[]Occupant{late, in(bestEffort), in(bestEffort)}, []bool{false, true, true}},
	} {
		for i := range c.occupants {
			c.occupants[i].Footprint = api.GiB
		}
		if got := Residents(epoch, 2*api.GiB, c.occupants); !slices.Equal(got, c.want) {
			t.Errorf("%s: %v", name, got)
		}
	}
}

func TestALeaseOutweighsEveryJobAndIsHeldToItsRate(t *testing.T) {
	running := Reading{At: epoch, Phase: Running}
	job := Job{ID: "job", Deadline: epoch.Add(time.Minute), Finish: api.FinishBy, Work: 50, CPUs: 2, Reservation: model.Reservation{
		End: epoch.Add(time.Minute), Total: 50, Steps: []api.Step{{From: epoch, Until: epoch.Add(time.Minute), Rate: 1}},
	}}
	settings := NewHost(2).Step(epoch, Sample{Guests: []Guest{{Job{ID: "lease", CPUs: 1, Lease: 0.6}, running}, {job, running}}})
	if lease, other := settings[0], settings[1]; lease.Quota < 0.6 || lease.Quota > 0.62 || lease.Shares < 10*other.Shares || lease.AtRisk {
		t.Errorf("the lease has %+v, and the job %+v", lease, other)
	}
}
