package admission

import (
	"fmt"
	"slices"

	"github.com/pacer-vm/pacer/api"
)

// lack is why a host could never run a request, however idle it was.
type lack int

const (
	theNetwork lack = iota
	theCPUs
	theRate
	theMemory
	theCache
	nothing
)

// lacks returns the first thing that r needs and h does not have.
func (h *Host) lacks(r *Request) lack {
	switch {
	case r.Network != "" && !slices.Contains(h.Networks, r.Network):
		return theNetwork
	case h.CPUs < r.CPUs:
		return theCPUs
	case h.Capacity < r.Lease.Rate:
		return theRate
	case h.Memory < Footprint(r.Memory):
		return theMemory
	case h.ImageCache < r.Image.Size:
		return theCache
	}
	return nothing
}

// Unable says why no host could ever run r, or returns "" if one could. It
// speaks of the hosts that came closest.
func (f *Fleet) Unable(r *Request) string {
	if f.Len() == 0 {
		return "no host is ready; `pacer host list` shows those that have joined"
	}
	var (
		furthest      lack
		cpus          int
		rate          api.Rate
		memory, cache api.Bytes
	)
	for _, m := range f.order {
		lacking := m.lacks(r)
		furthest = max(furthest, lacking)
		switch lacking {
		case theNetwork:
		case theCPUs:
			cpus = max(cpus, m.CPUs)
		case theRate:
			rate = max(rate, m.Capacity)
		case theMemory:
			memory = max(memory, m.Memory-Footprint(0))
		case theCache:
			cache = max(cache, m.ImageCache)
		case nothing:
			return ""
		}
	}
	return [...]string{
		theNetwork: fmt.Sprintf("no host allows the network %q; pacer host list shows those that are allowed", r.Network),
		theCPUs:    fmt.Sprintf("no host can give a guest %d vCPUs; the most is %d", r.CPUs, cpus),
		theRate:    fmt.Sprintf("no host has %s for sale; the most is %s", r.Lease.Rate, rate),
		theMemory:  fmt.Sprintf("no host can give a guest %s of memory; the most is %s", r.Memory, memory),
		theCache:   fmt.Sprintf("no host has room for an image of %s; the largest cache is %s", r.Image.Size, cache),
	}[furthest]
}
