package admission

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/model"
	"github.com/pacer-vm/pacer/internal/times"
)

// feasible is the slow oracle for CPU, and shares nothing with schedule. By
// max-flow min-cut, claims can be met unless some group of them needs more than
// it could get with the host to itself. It tries every group.
func feasible(capacity api.Rate, claims []claim, slack api.CPUTime) bool {
	var edges []time.Time
	for _, c := range claims {
		edges = append(edges, c.from, c.until)
	}
	slices.SortFunc(edges, time.Time.Compare)
	for group := 1; group < 1<<len(claims); group++ {
		var need, supply api.CPUTime
		speed := make([]api.Rate, len(edges)-1)
		for j, c := range claims {
			if group&(1<<j) == 0 {
				continue
			}
			need += c.work
			for i := range speed {
				if !edges[i].Before(c.from) && !edges[i+1].After(c.until) {
					speed[i] += c.limit
				}
			}
		}
		for i, s := range speed {
			supply += min(s, capacity).For(edges[i+1].Sub(edges[i]))
		}
		if need > supply+slack {
			return false
		}
	}
	return true
}

func TestScheduleAgreesWithTheOracle(t *testing.T) {
	rng, outcomes := rand.New(rand.NewPCG(1, 1)), map[bool]int{}
	for range 3000 {
		capacity := api.Rate(1 + 3*rng.Float64())
		claims := make([]claim, 1+rng.IntN(7))
		for i := range claims {
			from, length, limit := float64(rng.IntN(40)), float64(1+rng.IntN(60)), api.Rate(1+rng.IntN(2))
			claims[i] = claim{span{at(from), at(from + length)}, api.CPUTime(rng.Float64() * length * float64(limit)), limit}
		}
		_, short := (&Host{Capacity: model.Resources{CPU: capacity}}).schedule(epoch, claims)
		want := feasible(capacity, claims, negligible)
		if (short <= negligible) != want {
			t.Fatalf("short by %v, but the oracle says feasible is %v for %v on %v", float64(short), want, claims, capacity)
		}
		outcomes[want]++
	}
	if outcomes[true] < 500 || outcomes[false] < 500 {
		t.Errorf("the cases are one-sided: %v", outcomes)
	}
}

// arrivals offers a host more random jobs than it can take, as time passes and
// jobs run ahead or end. It calls check with each decision before committing it.
func arrivals(seed uint64, guests int, check func(now time.Time, h Host, r Request, plan Plan)) {
	rng := rand.New(rand.NewPCG(seed, 2))
	h, now := newHost(api.Rate(1+2*rng.Float64()), guests), epoch
	for i := range 40 {
		now = now.Add(time.Duration(rng.ExpFloat64() * float64(10*time.Second)))
		h.Promises = slices.DeleteFunc(h.Promises, func(p Promise) bool { return !p.Reservation.End.After(now) || rng.IntN(20) == 0 })
		if len(h.Promises) > 7 { // the oracle is exponential
			continue
		}
		for j, p := range h.Promises {
			if p.started(now) {
				h.Promises[j].Used += api.CPUTime(4 * rng.Float64())
			}
		}
		r := request(fmt.Sprint(i), api.CPUTime(1+60*rng.Float64()), 0)
		r.Size = guest(1+rng.IntN(2), api.DefaultMemory*api.Bytes(1+rng.IntN(2)))
		r.Deadline = now.Add(r.Work.At(r.Size.CPU * api.Rate(0.15+0.85*rng.Float64())))
		if rng.IntN(4) == 0 {
			r.Finish = api.FinishAt
		}
		plan := Admit(now, []Host{h}, r)
		check(now, h, r, plan)
		if plan.Accepted {
			h.commit(r, plan)
		}
	}
}

// owed works out from first principles what each job, r last, must be given.
func owed(now time.Time, h Host, r Request) []claim {
	var claims []claim
	for _, p := range h.Promises {
		work := max(0, min(p.Reservation.Total-p.Used, p.Reservation.After(now)))
		ready := times.Later(now, p.Reservation.Start.Add(launchTime))
		claims = append(claims, claim{span{ready, p.Deadline.Add(-FinishTime)}, work, p.topSpeed()})
	}
	work := r.Work + h.Costs.Boot*api.CPUTime(r.Size.CPU)
	return append(claims, claim{span{now.Add(launchTime), r.Deadline.Add(-FinishTime)}, work, api.VCPUYield * r.Size.CPU})
}

func TestEveryAcceptedPlanKeepsEveryPromise(t *testing.T) {
	deferred := 0
	for seed := range uint64(300) {
		arrivals(seed, 2+int(seed%8), func(now time.Time, h Host, r Request, plan Plan) {
			if !plan.Accepted {
				return
			}
			if plan.Reservation.Start.After(now) {
				deferred++
			}
			before, rights := h.Promises, owed(now, h, r)
			h.commit(r, plan)
			for i, p := range h.Promises {
				if fault := brokenPromise(now, h, p, rights[i].work); fault != "" {
					t.Fatalf("seed %d, after admitting %s: job %s %s: %+v", seed, r.Job, p.Job, fault, p)
				}
				if i < len(before) && before[i].started(now) && !p.Reservation.Start.Equal(before[i].Reservation.Start) {
					t.Fatalf("seed %d: the start of running job %s moved", seed, p.Job)
				}
			}
		})
	}
	if deferred < 100 {
		t.Errorf("only %d starts were deferred, so memory was hardly tested", deferred)
	}
}

func brokenPromise(now time.Time, h Host, p Promise, right api.CPUTime) string {
	r := p.Reservation
	switch {
	case r.After(now) < right-2*negligible:
		return "lost CPU"
	case r.After(now) > r.Total+negligible:
		return "has more than its work"
	case r.End.After(p.Deadline):
		return "ends late"
	case h.Reserved(times.Later(now, r.Start)).Memory > h.Capacity.Memory:
		return "starts with memory oversold"
	}
	for _, s := range r.Steps {
		switch {
		case s.Rate > p.topSpeed()+1e-9:
			return "runs faster than its vCPUs"
		case s.From.Before(r.Start.Add(launchTime)) || s.Until.After(r.End.Add(-FinishTime)):
			return "runs without its memory"
		case s.Until.After(now) && h.Reserved(times.Later(now, s.From)).CPU > h.Capacity.CPU+1e-9:
			return "runs with CPU oversold"
		}
	}
	return ""
}

func TestAdmitAcceptsWhatTheOracleWouldAndNothingElse(t *testing.T) {
	var possible, accepted, impossible int
	for seed := range uint64(150) {
		arrivals(seed, 100, func(now time.Time, h Host, r Request, plan Plan) {
			switch {
			case feasible(h.Capacity.CPU, owed(now, h, r), 2*negligible):
				possible++
				if plan.Accepted {
					accepted++
				}
			case plan.Accepted:
				t.Fatalf("seed %d: accepted %s, which the oracle refuses", seed, r.Job)
			default:
				impossible++
			}
		})
	}
	t.Logf("accepted %d of the %d that the oracle would; it refused %d", accepted, possible, impossible)
	if accepted < possible*95/100 || impossible < 500 {
		t.Error("want at least 95%, from cases on both sides")
	}
}

func TestACounterOfferHoldsAndIsTheEarliest(t *testing.T) {
	offers := 0
	for seed := range uint64(100) {
		guests := []int{2, 4, 100}[seed%3]
		arrivals(seed, guests, func(now time.Time, h Host, r Request, plan Plan) {
			if plan.Accepted {
				return
			}
			offers++
			accepts := func(wait time.Duration, deadline time.Time) bool {
				then, r := now.Add(wait), r
				r.Deadline = deadline
				return Admit(then, []Host{*h.at(then)}, r).Accepted
			}
			offer := *plan.EarliestDeadline
			if !accepts(0, offer) || !accepts(100*time.Millisecond, offer) || !accepts(OfferLifetime, offer) {
				t.Fatalf("seed %d: the offer to %s is refused", seed, r.Job)
			}
			if guests < 100 {
				return // packing memory is a heuristic, which promises no more
			}
			if !accepts(OfferLifetime/3, offer) {
				t.Fatalf("seed %d: the offer to %s lapses before its grace ends", seed, r.Job)
			}
			if sooner := offer.Add(-time.Second); accepts(OfferLifetime, sooner) {
				t.Fatalf("seed %d: %s could have been offered a second less", seed, r.Job)
			}
		})
	}
	if offers < 500 {
		t.Errorf("only %d offers were tested", offers)
	}
}
