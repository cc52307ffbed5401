package agent

import (
	"context"
	"io"
	"maps"
	"path/filepath"
	"slices"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/hypervisor"
	"github.com/pacer-vm/pacer/internal/agentapi"
	"github.com/pacer-vm/pacer/vmimages"
	"github.com/pacer-vm/pacer/vmimages/protocol"
)

const (
	scratchFile, outboxFile = "scratch", "outbox"

	// scratchRoom is how much a program may write.
	scratchRoom = 8 * api.GiB
)

// launchLimits hold for the moment before the controller has seen a guest. They
// let QEMU start promptly, without crowding a reservation.
var launchLimits = hypervisor.Limits{Shares: 1000}

// makeDisks writes a guest's disks and returns the guest that uses them.
func makeDisks(ctx context.Context, h machine, name string, a agentapi.Assignment, fetch func(api.Blob, io.Writer) error) (hypervisor.Spec, error) {
	spec := hypervisor.Spec{
		Name: name, CPUs: a.Spec.CPUs, Memory: a.Spec.Memory, Limits: launchLimits,
		Ports: []string{protocol.ControlPort, protocol.LogPort},
		Disks: []hypervisor.Disk{{File: scratchFile, Serial: protocol.ScratchDisk}},
	}
	dir, err := h.Dir(name)
	if err != nil {
		return spec, err
	}
	var inputs []vmimages.Input
	for _, f := range a.Spec.Inputs {
		inputs = append(inputs, vmimages.Input{
			Name: f.Name, Size: int64(f.Size), Executable: f.Executable,
			Fetch: func(w io.Writer) error { return fetch(f.Blob, w) },
		})
	}
	if err := vmimages.MakeScratch(ctx, filepath.Join(dir, scratchFile), taskOf(a.Spec), inputs, int64(scratchRoom)); err != nil {
		return spec, err
	}
	if len(a.Spec.Outputs) == 0 {
		return spec, nil
	}
	spec.Disks = append(spec.Disks, hypervisor.Disk{File: outboxFile, Serial: protocol.OutboxDisk})
	return spec, vmimages.MakeBlank(filepath.Join(dir, outboxFile), int64(scratchRoom+a.Spec.InputSize()))
}

func taskOf(spec api.JobSpec) protocol.Task {
	task := protocol.Task{
		Command: spec.Command, Outputs: spec.Outputs,
		ProgressInput: spec.Progress.Input(), ProgressRegex: spec.Progress.Regex(),
	}
	for _, key := range slices.Sorted(maps.Keys(spec.Env)) {
		task.Env = append(task.Env, key+"="+spec.Env[key])
	}
	task.Env = append(task.Env, "PACER_TASK_INDEX=0", "PACER_TASK_COUNT=1")
	return task
}
