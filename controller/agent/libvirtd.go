package agent

import (
	"context"
	"sync"
	"time"

	"github.com/pacer-vm/pacer/hypervisor"
	"github.com/pacer-vm/pacer/internal/wait"
)

// This file is how the agent lives with a libvirtd that hangs or is down.

const (
	pingEvery    = time.Second
	pingPatience = 3 * time.Second
	// longestCall is how long a libvirtd that answers pings may take to start, save,
	// restore or stop a guest.
	longestCall = 10 * time.Minute
)

func (h *host) ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, pingPatience)
	defer cancel()
	return h.driver.Ping(ctx)
}

// startPinging keeps the host's fault up to date until stop is called.
func (h *host) startPinging(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var pinging sync.WaitGroup
	pinging.Go(func() {
		trouble := complaint{log: h.Log, doing: "reaching libvirtd"}
		for err := h.ping(ctx); ctx.Err() == nil; err = h.ping(ctx) {
			trouble.note(err)
			faulty := err != nil
			if was := h.libvirtdAway.Swap(faulty); was != faulty {
				h.changed.Raise()
			}
			wait.For(ctx, pingEvery)
		}
	})
	return func() {
		cancel()
		pinging.Wait()
	}
}

// fault says why the host cannot start guests, if it cannot.
func (h *host) fault() string {
	if h.libvirtdAway.Load() {
		return hypervisor.ErrUnreachable.Error()
	}
	return ""
}

// surely makes a call that must not be cut off when ctx ends: libvirt would carry on
// without us, and leave a guest that nobody knows of. It waits for a libvirtd that
// is away, and repeats the call, for as long as the agent stays.
func (h *host) surely(ctx context.Context, call func(context.Context) error) error {
	ctx, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	var timing sync.WaitGroup
	defer timing.Wait()
	defer giveUp()
	timing.Go(func() {
		defer giveUp()
		for left := longestCall; left > 0 && wait.For(ctx, pingEvery); {
			if !h.libvirtdAway.Load() {
				left -= pingEvery
			} else if h.present.Err() != nil {
				return
			}
		}
	})
	return persist(ctx, func() error { return call(ctx) })
}
