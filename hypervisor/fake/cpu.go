package fake

import (
	"cmp"
	"slices"
	"time"

	"github.com/pacer-vm/pacer/api"
)

// accrue counts CPU time at the rates that have held since the last change.
func (h *Hypervisor) accrue(now time.Time) {
	elapsed, idle := now.Sub(h.at), h.cpus
	h.at = now
	for _, g := range h.guests {
		if g.busy() {
			g.state.CPU += g.rate.For(elapsed)
			g.sample.CPU += g.rate.For(elapsed)
			g.sample.Waited += (api.Rate(g.Spec.CPUs) - g.rate).For(elapsed)
			idle -= g.rate
		}
	}
	h.idle += idle.For(elapsed)
}

// allot divides the CPUs by shares, as the kernel would. Guests that reach their
// ceiling soonest go first, so that the others get what they leave.
func (h *Hypervisor) allot() {
	var busy []*Guest
	var shares api.Rate
	for _, g := range h.guests {
		g.rate = 0
		if g.busy() {
			busy, shares = append(busy, g), shares+g.shares()
		}
	}
	slices.SortFunc(busy, func(a, b *Guest) int {
		return cmp.Or(cmp.Compare(a.ceiling()/a.shares(), b.ceiling()/b.shares()), cmp.Compare(a.Spec.Name, b.Spec.Name))
	})
	free := h.cpus
	for _, g := range busy {
		g.rate = min(g.ceiling(), free*g.shares()/shares)
		free, shares = free-g.rate, shares-g.shares()
	}
}

func (g *Guest) busy() bool { return g.state.Running && !g.state.Paused && g.computing }

func (g *Guest) shares() api.Rate { return api.Rate(max(2, g.state.Limits.Shares)) }

func (g *Guest) ceiling() api.Rate {
	if quota := g.state.Limits.Quota; quota > 0 {
		return min(quota, api.Rate(g.Spec.CPUs))
	}
	return api.Rate(g.Spec.CPUs)
}

// Compute keeps all the guest's vCPUs busy until it has had this much CPU time,
// and reports whether it lived that long. At other times a guest is asleep. It
// is for one goroutine at a time.
func (g *Guest) Compute(work api.CPUTime) bool {
	var goal api.CPUTime
	g.host.change(func() { g.computing, goal = true, g.state.CPU+work })
	defer g.host.change(func() { g.computing = false })
	for {
		var left time.Duration
		var changed <-chan struct{}
		g.host.locked(func() {
			changed = g.host.changed
			if g.state.CPU < goal {
				left = (goal - g.state.CPU).At(g.rate)
			}
		})
		if left <= 0 {
			return true
		}
		select {
		case <-time.After(left):
		case <-changed:
		case <-g.done:
			return false
		}
	}
}
