package api

import (
	"fmt"
	"slices"
)

// Platform is the virtual hardware that a guest was booted on. It can be resumed on, or moved to,
// only a host that offers the same.
type Platform struct {
	Family      string `json:"family"`
	CPUModel    string `json:"cpu_model"`
	MachineType string `json:"machine_type"`
}

func (p Platform) String() string {
	return fmt.Sprintf("the CPU model %s on a %s machine (%s)", p.CPUModel, p.MachineType, p.Family)
}

// Platforms are those that a host offers: any of its CPU models with any of its machine types.
type Platforms struct {
	Family       string   `json:"family" doc:"The accelerator and, under KVM, the maker of the CPU. No guest crosses from one to another."`
	CPUModels    []string `json:"cpu_models" doc:"As libvirt names them, the best first."`
	MachineTypes []string `json:"machine_types" doc:"As QEMU names them, the newest first."`
}

// Include reports whether p is among them.
func (ps Platforms) Include(p Platform) bool {
	return ps.Family == p.Family && slices.Contains(ps.CPUModels, p.CPUModel) && slices.Contains(ps.MachineTypes, p.MachineType)
}

// Best returns the one to use if no other host need be thought of. It is zero if there is none.
func (ps Platforms) Best() Platform {
	if len(ps.CPUModels) == 0 || len(ps.MachineTypes) == 0 {
		return Platform{}
	}
	return Platform{ps.Family, ps.CPUModels[0], ps.MachineTypes[0]}
}
