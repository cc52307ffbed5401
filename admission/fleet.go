package admission

import (
	"slices"
	"time"

	"github.com/pacer-vm/pacer/api"
)

// Fleet is a set of hosts. The zero value is empty. It is not safe for concurrent use.
type Fleet struct{ hosts []Host }

// Set adds h, or replaces the host with its ID. It keeps h's slices and maps.
func (f *Fleet) Set(_ time.Time, h Host) {
	if i := slices.IndexFunc(f.hosts, func(g Host) bool { return g.ID == h.ID }); i >= 0 {
		f.hosts[i] = h
		return
	}
	f.hosts = append(f.hosts, h)
}

// Remove forgets a host.
func (f *Fleet) Remove(id api.HostID) {
	f.hosts = slices.DeleteFunc(f.hosts, func(h Host) bool { return h.ID == id })
}

// Len returns the number of hosts.
func (f *Fleet) Len() int { return len(f.hosts) }

// Admit decides on a request.
func (f *Fleet) Admit(now time.Time, r Request) Plan { return Admit(now, f.at(now), r) }

// Fits is Admit without a refusal's reason and counter-offer.
func (f *Fleet) Fits(now time.Time, r Request) (Plan, bool) {
	plan := f.Admit(now, r)
	return plan, plan.Accepted
}

// Place finds a host with room for a guest that has no reservation.
func (f *Fleet) Place(now time.Time, r Request) (api.HostID, bool) { return Place(now, f.at(now), r) }

func (f *Fleet) at(now time.Time) []Host {
	hosts := make([]Host, len(f.hosts))
	for i, h := range f.hosts {
		hosts[i] = h.At(now)
	}
	return hosts
}
