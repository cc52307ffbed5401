package admission

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/model"
)

// requirement is something that a host must have to run a request at all, however idle it is.
type requirement int

// The requirements, in the order that they are checked.
const (
	needsPlatform requirement = iota
	needsNetwork
	needsVCPUs
	needsRate
	needsFootprint
	needsImageCache
	allMet
)

// firstUnmet returns the first of r's requirements that h does not meet.
func (h *Host) firstUnmet(r *Request) requirement {
	switch {
	case r.resumes() && !h.Platforms.Include(r.Origin.Platform):
		return needsPlatform
	case r.Network != "" && !slices.Contains(h.Networks, r.Network):
		return needsNetwork
	case h.CPUs < r.Size.VCPUs():
		return needsVCPUs
	case h.Capacity.CPU < r.Lease.Rate:
		return needsRate
	case !r.footprint().Within(h.Capacity):
		return needsFootprint
	case h.ImageCache < r.cacheSize():
		return needsImageCache
	}
	return allMet
}

// canRun reports whether h could run r if it were idle.
func (h *Host) canRun(r *Request) bool { return h.firstUnmet(r) == allMet }

// CheckRunnable returns an error if no host could ever run r. It describes the hosts that came closest.
func (f *Fleet) CheckRunnable(r *Request) error {
	if f.Len() == 0 {
		return errors.New("no host is ready; `pacer host list` shows those that have joined")
	}
	var (
		furthest requirement
		cpus     int
		rate     api.Rate
		size     model.Resources
		cache    api.Bytes
	)
	for _, m := range f.order {
		unmet := m.firstUnmet(r)
		furthest = max(furthest, unmet)
		switch unmet {
		case needsPlatform, needsNetwork:
		case needsVCPUs:
			cpus = max(cpus, m.CPUs)
		case needsRate:
			rate = max(rate, m.Capacity.CPU)
		case needsFootprint:
			size = size.Max(m.Capacity.Sub(overhead))
		case needsImageCache:
			cache = max(cache, m.ImageCache)
		case allMet:
			return nil
		}
	}
	return [...]error{
		needsPlatform:   fmt.Errorf("no host that is ready has %s", r.Origin.Platform),
		needsNetwork:    fmt.Errorf("no host allows the network %q; pacer host list shows those that are allowed", r.Network),
		needsVCPUs:      fmt.Errorf("no host can give a guest %d vCPUs; the most is %d", r.Size.VCPUs(), cpus),
		needsRate:       fmt.Errorf("no host has %s for sale; the most is %s", r.Lease.Rate, rate),
		needsFootprint:  fmt.Errorf("no host can give a guest %s; the most is %s", namedAmounts(r.Size), amounts(size)),
		needsImageCache: fmt.Errorf("no host has room for %s of images and data sets; the largest cache is %s", r.cacheSize(), cache),
	}[furthest]
}

// CheckDeadline returns an error if no job can have a deadline.
func CheckDeadline(now, deadline time.Time) error { return checkEnd("the deadline", now, deadline) }

func checkEnd(what string, now, end time.Time) error {
	switch {
	case !end.After(now):
		return fmt.Errorf("%s is in the past, by %s", what, api.FormatDuration(now.Sub(end)))
	case end.Sub(now) > api.MaxHorizon:
		return fmt.Errorf("%s is more than %.0f days away", what, api.MaxHorizon.Hours()/24)
	}
	return nil
}
