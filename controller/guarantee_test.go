package controller

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/model"
)

// owed is work that a host has promised by some time from now, at no more than a limit.
type owed struct {
	work  api.CPUTime
	left  time.Duration
	limit api.Rate
}

// feasible is the slow oracle. It tries every cut of the flow from jobs to seconds: no set of jobs
// may have more work than they could get together.
func feasible(capacity api.Rate, jobs []owed) bool {
	for set := 1; set < 1<<len(jobs); set++ {
		var work, room api.CPUTime
		for t, open := time.Duration(0), true; open; t += Tick {
			var rate api.Rate
			for i, j := range jobs {
				if set>>i&1 == 1 && t < j.left {
					rate += j.limit
				}
			}
			room += min(rate, capacity).For(Tick)
			open = rate > 0
		}
		for i, j := range jobs {
			work += j.work * api.CPUTime(set>>i&1)
		}
		if work > room+1e-6 {
			return false
		}
	}
	return true
}

func TestLendingLeavesEveryGuaranteeFeasibleAndWastesNothing(t *testing.T) {
	const cpus, forSale = 4, 3.6
	var lent int
	for seed := range uint64(400) {
		rng := rand.New(rand.NewPCG(seed, 0))
		var jobs []owed
		var guests []Guest
		for range 6 {
			vCPUs := 1 + rng.IntN(3)
			j := owed{left: time.Duration(1+rng.IntN(60)) * Tick, limit: api.VCPUYield * api.Rate(vCPUs)}
			j.work = j.limit.For(j.left) * api.CPUTime(rng.Float64())
			if !feasible(forSale, append(jobs, j)) {
				continue
			}
			due := epoch.Add(j.left + lastSecond)
			jobs = append(jobs, j)
			guests = append(guests, Guest{
				Job{Deadline: due, Finish: api.FinishBy, Work: j.work, CPUs: vCPUs, Reservation: model.Reservation{End: due, Total: j.work}},
				Reading{Phase: Running},
			})
		}
		// This one is late, and takes all that it is allowed.
		guests = append(guests, Guest{Job{Deadline: epoch.Add(-time.Second), Work: 1, BorrowLimit: 100, CPUs: cpus}, Reading{Phase: Running, CPU: 2}})

		rates := Settled(epoch, Tick, cpus, Sample{Guests: guests})
		var total api.Rate
		for i := range jobs {
			jobs[i].work, jobs[i].left = max(0, jobs[i].work-rates[i].For(Tick)), jobs[i].left-Tick
			total += rates[i]
		}
		borrowed := rates[len(jobs)]
		if !feasible(forSale, jobs) || total+borrowed > cpus+1e-9 || total+borrowed < cpus-1e-9 {
			t.Fatalf("seed %d: the rates %v leave %+v", seed, rates, jobs)
		}
		if borrowed > cpus/2 {
			lent++
		}
	}
	if lent < 40 {
		t.Errorf("only %d hosts lent most of their CPU", lent)
	}
}
