package fake

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/hypervisor"
)

// All that is copied of a guest is its Memory. A new player is called for the copy, and finds that there.

// Platforms are the same on every fake host.
func (h *Hypervisor) Platforms(context.Context, api.Accelerator) (api.Platforms, error) {
	return api.Platforms{Family: "fake", CPUModels: []string{"cpu"}, MachineTypes: []string{"machine"}}, nil
}

// Remember replaces a guest's memory.
func (g *Guest) Remember(memory []byte) { g.host.locked(func() { g.memory = memory }) }

// Memory is what it last remembered, here or before it was copied.
func (g *Guest) Memory() (memory []byte) {
	g.host.locked(func() { memory = g.memory })
	return memory
}

// Snapshot writes a guest's memory to its file.
func (h *Hypervisor) Snapshot(ctx context.Context, name string, _ []string) (time.Duration, error) {
	var memory []byte
	if err := h.call(ctx, name, running, func(g *Guest) { memory, g.state.Unsettled = g.memory, true }); err != nil {
		return 0, err
	}
	return 0, os.WriteFile(filepath.Join(h.dir, name, hypervisor.MemoryFile), memory, 0o600)
}

// Load makes a paused guest from that.
func (h *Hypervisor) Load(ctx context.Context, spec hypervisor.Spec) error {
	memory, err := os.ReadFile(filepath.Join(h.dir, spec.Name, hypervisor.MemoryFile))
	if err != nil {
		return err
	}
	return h.create(ctx, spec, memory, true)
}

// Send pauses a guest, and sends its memory.
func (h *Hypervisor) Send(ctx context.Context, name string, tunnel hypervisor.Tunnel, progress hypervisor.Progress) (time.Time, error) {
	return time.Now(), h.send(ctx, name, tunnel, progress)
}

func (h *Hypervisor) send(ctx context.Context, name string, tunnel hypervisor.Tunnel, progress hypervisor.Progress) error {
	var memory []byte
	if err := h.call(ctx, name, running, func(g *Guest) { memory, g.state.Unsettled, g.state.Paused = g.memory, true, true }); err != nil {
		return err
	}
	stream, err := tunnel.Open()
	if err != nil {
		return err
	}
	progress(api.Bytes(len(memory)), api.Bytes(len(memory)))
	var fault string
	if err := errors.Join(json.NewEncoder(stream).Encode(memory), json.NewDecoder(stream).Decode(&fault)); err != nil || fault == "" {
		return err
	}
	return errors.New(fault)
}

// Receive makes a paused guest from what Send sends.
func (h *Hypervisor) Receive(ctx context.Context, spec hypervisor.Spec, tunnel hypervisor.Tunnel) error {
	stream, err := tunnel.Accept(ctx)
	if err != nil {
		return err
	}
	var memory []byte
	if err := json.NewDecoder(stream).Decode(&memory); err != nil {
		return err
	}
	if err := h.create(ctx, spec, memory, true); err != nil {
		return errors.Join(err, json.NewEncoder(stream).Encode(err.Error()))
	}
	return json.NewEncoder(stream).Encode("")
}

// Settle lets a guest run.
func (h *Hypervisor) Settle(ctx context.Context, name string) error {
	return h.call(ctx, name, running, func(g *Guest) { g.state.Unsettled, g.state.Paused = false, false })
}
