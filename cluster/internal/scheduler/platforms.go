package scheduler

import (
	"slices"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/state"
)

// platforms counts the hosts that offer each CPU model and each machine type. Those that are lost
// count too, or a guest that started during an outage could not move to them after it.
type platforms map[offer]int

// offer is a CPU model or a machine type, in a family.
type offer struct{ family, name string }

func (ps platforms) hostChanged(before, after state.Host) {
	ps.count(before, -1)
	ps.count(after, +1)
}

func (ps platforms) count(host state.Host, sign int) {
	if host.Removed {
		return
	}
	offered := host.Machine.Platforms
	for _, name := range slices.Concat(offered.CPUModels, offered.MachineTypes) {
		ps[offer{offered.Family, name}] += sign
	}
}

// shared returns the platform for a host's new guests: of those that the most hosts have, its best.
func (ps platforms) shared(own api.Platforms) api.Platform {
	if own.Best() == (api.Platform{}) {
		return api.Platform{}
	}
	commonest := func(names []string) string {
		return slices.MaxFunc(names, func(a, b string) int { return ps[offer{own.Family, a}] - ps[offer{own.Family, b}] })
	}
	return api.Platform{Family: own.Family, CPUModel: commonest(own.CPUModels), MachineType: commonest(own.MachineTypes)}
}

// isOffered reports whether any host in service has a platform.
func (s *step) isOffered(p api.Platform) bool {
	for host := range s.Hosts.All() {
		if host.InService() && host.Machine.Platforms.Include(p) {
			return true
		}
	}
	return false
}
