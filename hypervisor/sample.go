package hypervisor

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/digitalocean/go-libvirt"
	"github.com/digitalocean/go-qemu/qmp"

	"github.com/pacer-vm/pacer/api"
)

// Sample reads a guest's use of the CPU.
func (h *Libvirt) Sample(ctx context.Context, name string) (Sample, error) {
	var sample Sample
	d := h.domain(name)
	err := d.call(ctx, func(rpc *libvirt.Libvirt, handle libvirt.Domain) error {
		state, _, _, _, nanoseconds, err := rpc.DomainGetInfo(handle)
		if err != nil {
			return err
		}
		sample.CPU = seconds(nanoseconds)
		switch libvirt.DomainState(state) {
		case libvirt.DomainShutoff, libvirt.DomainCrashed:
			return ErrGone
		case libvirt.DomainPaused:
			if err := d.checkPause(ctx); err != nil {
				return err
			}
		default:
		}
		sample.Waited, err = d.waited(ctx)
		return err
	})
	return sample, err
}

func seconds(nanoseconds uint64) api.CPUTime {
	return api.CPUTime(time.Duration(nanoseconds).Seconds())
}

// waited reads the scheduler's own count of each vCPU thread's time on a run
// queue. That tells a guest that is starved from one that is asleep. libvirt
// has it only among its bulk statistics, at fifty times the cost of a sample.
func (d *domain) waited(ctx context.Context) (api.CPUTime, error) {
	if d.threads == nil {
		type vCPU struct {
			Thread int `json:"thread-id"`
		}
		vCPUs, err := query[[]vCPU](ctx, d, "query-cpus-fast")
		if err != nil {
			return 0, err
		}
		for _, v := range vCPUs {
			d.threads = append(d.threads, v.Thread)
		}
		d.threads = slices.Compact(d.threads) // an emulator may run them all on one
	}
	var total api.CPUTime
	for _, thread := range d.threads {
		text, err := os.ReadFile(fmt.Sprintf("/proc/%d/schedstat", thread))
		if err != nil {
			return 0, err
		}
		var ran, waited uint64
		if _, err := fmt.Sscan(string(text), &ran, &waited); err != nil {
			return 0, fmt.Errorf("reading a vCPU's schedstat: %w", err)
		}
		total += seconds(waited)
	}
	return total, nil
}

// checkPause returns ErrGone if QEMU has stopped a guest for good. libvirt
// shows that and an operator's pause as the same state.
func (d *domain) checkPause(ctx context.Context) error {
	answer, err := query[struct{ Status string }](ctx, d, "query-status")
	if err == nil && (answer.Status == "internal-error" || answer.Status == "guest-panicked") {
		return fmt.Errorf("%w: QEMU stopped it with %s", ErrGone, answer.Status)
	}
	return err
}

// query asks QEMU a read-only question. It goes through libvirt, which owns the
// monitor's socket, and holds the domain's lock, so it is not for every tick.
func query[Answer any](ctx context.Context, d *domain, command string) (Answer, error) {
	var reply struct{ Return Answer }
	socket, err := dial(ctx, d.daemon.local(daemonSocket))
	if err != nil {
		return reply.Return, err
	}
	defer socket.Close()
	defer context.AfterFunc(ctx, func() { socket.Close() })()

	monitor := qmp.NewLibvirtRPCMonitor(d.name, socket)
	if err := monitor.Connect(); err != nil {
		return reply.Return, err
	}
	defer func() { _ = monitor.Disconnect() }() // only to keep the daemon's log quiet
	text, err := monitor.Run(fmt.Appendf(nil, `{"execute":%q}`, command))
	if err != nil {
		return reply.Return, fmt.Errorf("asking QEMU to %s: %w", command, err)
	}
	err = json.Unmarshal(text, &reply)
	return reply.Return, err
}
