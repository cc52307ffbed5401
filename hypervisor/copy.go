package hypervisor

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/digitalocean/go-libvirt"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/wait"
)

// A snapshot and a move both copy a guest's memory while it runs, and then again whatever it has changed
// meanwhile, until so little is left that QEMU pauses it for the rest.

// mostCopies is how many times over its memory is copied before a guest is paused all the same.
const mostCopies = 3

// Progress is told how much of a guest's memory has been copied, and how much there is.
type Progress func(done, total api.Bytes)

// whileCopying makes the call that copies a guest, and returns when the guest was first seen paused.
// If it fails, or ctx ends, the guest must be settled.
func (h *Libvirt) whileCopying(ctx context.Context, name string, progress Progress, call func(*libvirt.Libvirt, libvirt.Domain) error) (pausedAt time.Time, err error) {
	if err := h.SetLimits(ctx, name, unthrottled); err != nil {
		return time.Time{}, err
	}
	copier := h.newDomain(name) // the call is long, and the guest's own connection must stay free
	defer copier.disconnect()
	watchCtx, stopWatching := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() { pausedAt = h.watchCopy(watchCtx, name, progress) })
	err = copier.call(ctx, call)
	ended := time.Now()
	stopWatching()
	watching.Wait()
	if pausedAt.IsZero() {
		pausedAt = ended
	}
	return pausedAt, err
}

// watchCopy returns when the guest is paused, or a zero time when ctx ends.
func (h *Libvirt) watchCopy(ctx context.Context, name string, progress Progress) (pausedAt time.Time) {
	const look, measure = 20 * time.Millisecond, 200 * time.Millisecond
	watcher := h.newDomain(name)
	defer watcher.disconnect()
	for measured := time.Now(); pausedAt.IsZero() && wait.For(ctx, look); {
		_ = watcher.call(ctx, func(rpc *libvirt.Libvirt, handle libvirt.Domain) error { // the copy meets the same failure
			state, _, err := rpc.DomainGetState(handle, 0)
			if libvirt.DomainState(state) == libvirt.DomainPaused {
				pausedAt = time.Now()
			}
			if err != nil || !pausedAt.IsZero() || time.Since(measured) < measure {
				return err
			}
			measured = time.Now()
			job, err := jobOf(rpc, handle)
			if err != nil || !job.active {
				return err
			}
			progress(job.done, job.done+job.left)
			if job.done > mostCopies*job.memory && job.memory > 0 {
				return rpc.DomainSuspend(handle)
			}
			return nil
		})
	}
	return pausedAt
}

// job is the long call that libvirt is making on a domain.
type job struct {
	active             bool
	memory, done, left api.Bytes // its disks are left out, since their holes would count
}

func jobOf(rpc *libvirt.Libvirt, handle libvirt.Domain) (job, error) {
	kind, _, _, _, _, _, memory, done, left, _, _, _, err := rpc.DomainGetJobInfo(handle) //nolint:dogsled // the times, the disks and the totals
	return job{libvirt.DomainJobType(kind) != libvirt.DomainJobNone, api.Bytes(memory), api.Bytes(done), api.Bytes(left)}, err
}

// Settle has a guest run on its own disks, whatever has been done or begun by Snapshot, Load, Send or Receive. It is safe to repeat.
func (h *Libvirt) Settle(ctx context.Context, name string) error {
	d := h.newDomain(name)
	defer d.disconnect()
	err := d.call(ctx, func(rpc *libvirt.Libvirt, handle libvirt.Domain) error {
		if err := abortJob(ctx, rpc, handle); err != nil {
			return err
		}
		state, _, err := rpc.DomainGetState(handle, 0)
		if err == nil && libvirt.DomainState(state) == libvirt.DomainPaused {
			err = rpc.DomainResume(handle)
		}
		if err != nil {
			return err
		}
		return mergeOverlays(ctx, rpc, handle)
	})
	if err != nil {
		return err
	}
	return errors.Join(h.removeSnapshot(name), h.removeMoveDir(name))
}

func abortJob(ctx context.Context, rpc *libvirt.Libvirt, handle libvirt.Domain) error {
	for {
		job, err := jobOf(rpc, handle)
		if err != nil || !job.active {
			return err
		}
		_ = rpc.DomainAbortJob(handle) // it may be past that, and about to end
		if !wait.For(ctx, 20*time.Millisecond) {
			return ctx.Err()
		}
	}
}
