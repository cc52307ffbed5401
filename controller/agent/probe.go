package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/controller/agent/attempt"
	"github.com/pacer-vm/pacer/controller/agent/guestlink"
	"github.com/pacer-vm/pacer/controller/agent/host"
	"github.com/pacer-vm/pacer/controller/agent/storage"
	"github.com/pacer-vm/pacer/internal/agentapi"
	"github.com/pacer-vm/pacer/vmimages/protocol"
)

// A guest boots in about a second under KVM. Where KVM is broken it hangs.
const kvmBootTimeout = 15 * time.Second

// Probe is what booting a guest on this machine showed.
type Probe struct {
	// Conditions are what could change the answer. When they do, so does the probe.
	Conditions  string          `json:"conditions"`
	Accelerator api.Accelerator `json:"accelerator"`
	WhyNotKVM   string          `json:"why_not_kvm,omitempty"`
	Boot        api.CPUTime     `json:"boot_cpu_seconds"`
}

func probeFile(cache string) string { return filepath.Join(cache, "probe.json") }

// LastProbe returns the probe that is remembered in a machine's cache.
func LastProbe(cache string) (Probe, bool) {
	var p Probe
	text, err := os.ReadFile(probeFile(cache))
	if err != nil || json.Unmarshal(text, &p) != nil {
		return Probe{}, false
	}
	return p, true
}

// probe finds how guests can run here, and what a boot costs.
func probe(ctx context.Context, h host.Driver, cache, guestKernel string, whyNotKVM error) (Probe, error) {
	hostKernel, err := os.ReadFile("/proc/sys/kernel/osrelease")
	if err != nil {
		return Probe{}, err
	}
	conditions := fmt.Sprintf("host %q, guest %q, against KVM: %v", hostKernel, guestKernel, whyNotKVM)
	if last, ok := LastProbe(cache); ok && last.Conditions == conditions {
		return last, nil
	}
	p, err := tryAccelerators(ctx, h, whyNotKVM)
	if err != nil {
		return Probe{}, err
	}
	p.Conditions = conditions
	text, err := json.Marshal(p)
	return p, errors.Join(err, renameio.WriteFile(probeFile(cache), text, 0o644))
}

// tryAccelerators tries KVM unless it is given a reason not to.
func tryAccelerators(ctx context.Context, h host.Driver, whyNotKVM error) (Probe, error) {
	if whyNotKVM == nil {
		boot, err := bootOnce(ctx, h, api.KVM, kvmBootTimeout)
		if err == nil || ctx.Err() != nil {
			return Probe{Accelerator: api.KVM, Boot: boot}, err
		}
		whyNotKVM = fmt.Errorf("a guest did not boot under KVM: %w", err)
	}
	boot, err := bootOnce(ctx, h, api.Emulation, attempt.LongestBoot)
	if err != nil {
		return Probe{}, fmt.Errorf("booting a trial guest: %w", err)
	}
	return Probe{Accelerator: api.Emulation, WhyNotKVM: whyNotKVM.Error(), Boot: boot}, nil
}

func bootOnce(ctx context.Context, h host.Driver, accelerator api.Accelerator, timeout time.Duration) (boot api.CPUTime, err error) {
	const name = "probe"
	remove := func() error {
		return uninterrupted(ctx, func(ctx context.Context) error { return h.Remove(ctx, name) })
	}
	if err := remove(); err != nil { // a crash may have left one
		return 0, err
	}
	defer func() { err = errors.Join(err, remove()) }()

	trial := agentapi.Assignment{Spec: api.JobSpec{Command: []string{"true"}}.WithDefaults()}
	dir, err := h.Dir(name)
	if err != nil {
		return 0, err
	}
	spec, err := storage.MakeDisks(ctx, dir, name, trial, storage.Sources{})
	if err != nil {
		return 0, err
	}
	spec.Accelerator = accelerator
	if err := uninterrupted(ctx, func(ctx context.Context) error { return h.Start(ctx, spec) }); err != nil {
		return 0, err
	}
	l, err := guestlink.Connect(ctx, h, name, func(protocol.Chunk) error { return nil })
	if err != nil {
		return 0, err
	}
	defer l.Close()
	select {
	case <-l.Statuses:
		sample, err := h.Sample(name)
		return sample.CPU, err
	case <-l.Broken: //nolint:errcheck // the console says why
		return 0, errors.New(l.WithCrash("it stopped"))
	case <-time.After(timeout):
		return 0, errors.New(l.WithCrash(fmt.Sprint("it had not started after ", timeout)))
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

// uninterrupted makes a call that must not be cut off when ctx ends: libvirt would
// carry on without us, and leave a guest that nobody knows of.
func uninterrupted(ctx context.Context, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), host.LongestCall)
	defer cancel()
	return call(ctx)
}
