package simulator

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/pacer-vm/pacer/admission"
	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/controller"
	"github.com/pacer-vm/pacer/internal/model"
)

// overhead is the part of each CPU that goes to the host's kernel and daemons.
const overhead = 0.02

type host struct {
	id         api.HostID
	cpus       int
	memory     api.Bytes
	boot       api.CPUTime
	controller Controller
	guests     []*guest
	idle       api.CPUTime
}

func newHost(id api.HostID, s Scenario) *host {
	h := &host{id: id, cpus: s.CPUs, memory: cmp.Or(s.Memory, api.TiB), boot: s.Boot, controller: controller.NewHost(s.CPUs)}
	if s.Controller != nil {
		h.controller = s.Controller(s.CPUs)
	}
	return h
}

func (h *host) view(now time.Time) admission.Host {
	view := admission.Host{
		ID: h.id, CPUs: h.cpus, Memory: h.memory, Costs: api.Costs{Boot: h.boot, Staging: api.TiB},
		Capacity: admission.ForSale(admission.Sellable*api.Rate(h.cpus), h.controller.Delivered()),
	}
	for _, g := range h.guests {
		view.Add(now, admission.Promise{Request: g.request, Reservation: g.Reservation, Used: g.cpu})
	}
	return view
}

func (h *host) reserve(changes map[api.JobID]model.Reservation) {
	for _, g := range h.guests {
		if r, ok := changes[g.ID]; ok {
			g.Reservation = r
		}
	}
}

// admitToMemory returns the guests that may run. Saving and restoring one takes
// no time here.
func (h *host) admitToMemory(now time.Time) (running []*guest) {
	occupants := make([]controller.Occupant, len(h.guests))
	for i, g := range h.guests {
		occupants[i] = controller.Occupant{Job: g.Job, Footprint: admission.Footprint(g.request.Memory), Resident: g.resident}
	}
	for i, in := range controller.Residents(now, h.memory, occupants) {
		if h.guests[i].resident = in; in {
			running = append(running, h.guests[i])
		}
	}
	return running
}

// run plays the host's kernel for one tick. It takes finer steps when a guest
// is about to end, where a tick would be too coarse to judge the result.
func (h *host) run(now time.Time, hogs int, rng *rand.Rand) {
	// Linux weighs all the guests together as one process.
	cpus := api.Rate(h.cpus) * (1 - overhead)
	capacity := max(cpus-api.Rate(hogs), cpus/api.Rate(hogs+1))

	steps := 1
	if slices.ContainsFunc(h.guests, func(g *guest) bool { return g.endsSoon(now) }) {
		steps = 10
	}
	length := controller.Tick / time.Duration(steps)
	for step := range steps {
		at := now.Add(time.Duration(step) * length)
		used := h.share(at, capacity)
		h.idle += max(0, cpus-used-api.Rate(hogs)).For(length)
		for _, g := range h.guests {
			g.run(at, length, rng)
		}
	}
}

// share gives each guest CPU in proportion to its shares, up to its appetite,
// and returns the total.
func (h *host) share(now time.Time, capacity api.Rate) (used api.Rate) {
	var weight api.Rate
	for _, g := range h.guests {
		g.rate = g.appetite(now)
		weight += g.weight()
	}
	order := slices.Clone(h.guests)
	slices.SortStableFunc(order, func(a, b *guest) int { return cmp.Compare(a.rate/a.weight(), b.rate/b.weight()) })
	for _, g := range order {
		g.rate = min(g.rate, (capacity-used)*g.weight()/weight)
		used += g.rate
		weight -= g.weight()
	}
	return used
}
