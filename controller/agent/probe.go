package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/controller/agent/attempt"
	"github.com/pacer-vm/pacer/controller/agent/guestlink"
	"github.com/pacer-vm/pacer/controller/agent/host"
	"github.com/pacer-vm/pacer/controller/agent/storage"
	"github.com/pacer-vm/pacer/hypervisor"
	"github.com/pacer-vm/pacer/internal/agentapi"
	"github.com/pacer-vm/pacer/vmimages/protocol"
)

// A guest boots in about a second under KVM. Where KVM is broken it hangs.
const kvmBootTimeout = 15 * time.Second

// The benchmark takes under a CPU-second, which a busy host may be slow to give.
const benchmarkTimeout = 30 * time.Second

var errNoBenchmark = errors.New("the guest did not run the benchmark")

// Probe is what booting a guest on this machine showed.
type Probe struct {
	// Conditions are what could change the answer. When they do, so does the probe.
	Conditions  string          `json:"conditions"`
	Accelerator api.Accelerator `json:"accelerator"`
	WhyNotKVM   string          `json:"why_not_kvm,omitempty"`
	Boot        api.CPUTime     `json:"boot_cpu_seconds"`
	Benchmark   float64         `json:"benchmark,omitempty"` // rounds in a CPU-second; 0 if unknown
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

// probe finds how guests can run here, what a boot costs, and how fast they are.
func probe(ctx context.Context, h host.Driver, cache, guestKernel string, whyNotKVM error) (Probe, error) {
	hostKernel, err := os.ReadFile("/proc/sys/kernel/osrelease")
	if err != nil {
		return Probe{}, err
	}
	conditions := fmt.Sprintf("host %q on %q, guest %q, against KVM: %v", hostKernel, hypervisor.CPUModel(), guestKernel, whyNotKVM)
	last, ok := LastProbe(cache)
	if ok && last.Conditions == conditions && last.Benchmark > 0 {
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
		p, err := bootOnce(ctx, h, api.KVM, kvmBootTimeout)
		if err == nil || ctx.Err() != nil {
			return p, err
		}
		whyNotKVM = fmt.Errorf("a guest did not boot under KVM: %w", err)
	}
	p, err := bootOnce(ctx, h, api.Emulation, attempt.LongestBoot)
	if err != nil {
		return Probe{}, fmt.Errorf("booting a trial guest: %w", err)
	}
	p.WhyNotKVM = whyNotKVM.Error()
	return p, nil
}

func bootOnce(ctx context.Context, h host.Driver, accelerator api.Accelerator, timeout time.Duration) (_ Probe, err error) {
	const name = "probe"
	remove := func() error {
		return uninterrupted(ctx, func(ctx context.Context) error { return h.Remove(ctx, name) })
	}
	if err := remove(); err != nil { // a crash may have left one
		return Probe{}, err
	}
	defer func() { err = errors.Join(err, remove()) }()

	trial := agentapi.Assignment{Spec: api.JobSpec{Command: []string{"true"}}.WithDefaults()}
	dir, err := h.Dir(name)
	if err != nil {
		return Probe{}, err
	}
	spec, err := storage.MakeDisks(ctx, dir, name, trial, storage.Sources{})
	if err != nil {
		return Probe{}, err
	}
	platforms, err := h.Platforms(ctx, accelerator)
	if err != nil {
		return Probe{}, err
	}
	spec.Accelerator, spec.Platform = accelerator, platforms.Best()
	if err := uninterrupted(ctx, func(ctx context.Context) error { return h.Start(ctx, spec) }); err != nil {
		return Probe{}, err
	}
	l, err := guestlink.Connect(ctx, h, name, func(protocol.Chunk) error { return nil })
	if err != nil {
		return Probe{}, err
	}
	defer l.Close()
	select {
	case <-l.Statuses:
		sample, err := h.Sample(name)
		if err != nil {
			return Probe{}, err
		}
		speed, err := benchmark(ctx, l, func() (hypervisor.Sample, error) { return h.Sample(name) })
		if errors.Is(err, errNoBenchmark) { // it can still run jobs
			err = nil
		}
		return Probe{Accelerator: accelerator, Boot: sample.CPU, Benchmark: speed}, err
	case <-l.Broken: //nolint:errcheck // the console says why
		return Probe{}, errors.New(l.WithCrash("it stopped"))
	case <-time.After(timeout):
		return Probe{}, errors.New(l.WithCrash(fmt.Sprint("it had not started after ", timeout)))
	case <-ctx.Done():
		return Probe{}, ctx.Err()
	}
}

// benchmark returns how many rounds a guest does in a CPU-second. It goes by the host's
// count of CPU time, since the guest's clock also runs while it waits for a CPU. That count
// is in hundredths of a second, so short batches only find the size of one that is long enough.
func benchmark(ctx context.Context, l *guestlink.Link, sample func() (hypervisor.Sample, error)) (float64, error) {
	const (
		readable, enough, aim api.CPUTime = 0.04, 0.5, 0.7
		mostBatches                       = 12
	)
	ctx, cancel := context.WithTimeoutCause(ctx, benchmarkTimeout, errNoBenchmark)
	defer cancel()
	var total int64
	run := func(rounds int64) (hypervisor.Sample, error) {
		total += rounds
		if err := awaitRounds(ctx, l, total); err != nil {
			return hypervisor.Sample{}, err
		}
		return sample()
	}

	before, err := run(1) // the first pays for the guest's pages, and for an emulator's translation
	if err != nil {
		return 0, err
	}
	rounds := int64(100)
	for range mostBatches {
		after, err := run(rounds)
		if err != nil {
			return 0, err
		}
		switch used := after.CPU - before.CPU; {
		case used >= enough:
			return math.Round(float64(rounds) / float64(used)), nil
		case used >= readable:
			rounds = int64(float64(rounds) * float64(aim/used))
		default:
			rounds *= 4
		}
		before = after
	}
	return 0, errNoBenchmark
}

// awaitRounds returns when a guest has done so many rounds in all, and has nothing else to do.
func awaitRounds(ctx context.Context, l *guestlink.Link, total int64) error {
	for {
		l.Send(protocol.Order{Rounds: total}) // again after each heartbeat, since an order can be lost
		select {
		case status := <-l.Statuses:
			if status.Rounds >= total && status.Sealed != nil {
				return nil
			}
		case <-l.Broken: //nolint:errcheck // the console says why
			return errors.New(l.WithCrash("it stopped"))
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// uninterrupted makes a call that must not be cut off when ctx ends: libvirt would
// carry on without us, and leave a guest that nobody knows of.
func uninterrupted(ctx context.Context, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), host.LongestCall)
	defer cancel()
	return call(ctx)
}
