package controller

import (
	"time"

	"github.com/pacer-vm/pacer/api"
)

// Settled returns the rates that Step's allocator grants once its estimators have found the truth,
// to guests that use all their vCPUs and report steady progress. It remembers nothing, so a
// simulation of years need call it only when something changes, and after a tick of its own choosing.
func Settled(now time.Time, tick time.Duration, cpus int, sample Sample) []api.Rate {
	guests := sample.Guests
	bids, loops := make([]bid, len(guests)), make([]loop, len(guests))
	var reserved api.Rate
	for i, g := range guests {
		left := estimate{mean: max(0, g.Work-g.Used())}
		if g.Progress > 0 {
			left.whole = g.Used() / api.CPUTime(g.Progress)
			left.mean = left.whole - g.Used()
		}
		loops[i] = loop{plant: newPlant(g), account: newAccount(g)}
		bids[i] = newBid(now, g, &loops[i], left)
		reserved += bids[i].reserved
	}
	for i := range bids {
		bids[i].want = law(now, &bids[i], bids[i].room(api.Rate(cpus), reserved, bids))
	}
	budget := budgetOf(sample, new(newSupply(api.Rate(cpus))))
	budget.tick = tick
	allocate(now, budget, bids)
	rates := make([]api.Rate, len(bids))
	free, bestEffort := api.Rate(cpus), 0
	for i := range bids {
		rates[i] = bids[i].granted
		free -= rates[i]
		if bids[i].bestEffort() {
			bestEffort += bids[i].CPUs
		}
	}
	for i := range bids {
		if bids[i].bestEffort() { // the kernel gives them what is left
			rates[i] = api.Rate(bids[i].CPUs) * min(1, max(0, free)/api.Rate(bestEffort))
		}
	}
	return rates
}
