// Package streams is what flows from guests to their tenants beside the state: logs, leases' consoles,
// and samples for plots; and from host to host, moving guests. All but the stored logs are lost with the leader.
package streams

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/reject"
	"github.com/pacer-vm/pacer/cluster/internal/store"
)

// consoleKept is how much of a console's screen is remembered, and how many keys may be waiting.
const consoleKept = 64 << 10

// Consoles are where tenants and leases' agents meet, since both dial out.
type Consoles struct {
	store *store.Store

	mu   sync.Mutex
	open map[api.JobID]*console
}

// NewConsoles returns those of the leases in a store.
func NewConsoles(s *store.Store) *Consoles {
	return &Consoles{store: s, open: map[api.JobID]*console{}}
}

type console struct {
	screen  []byte
	shown   int64 // ever: the offset of the screen's end
	keys    []byte
	changed chan struct{} // closed and replaced at every change
}

func (c *console) announce() {
	close(c.changed)
	c.changed = make(chan struct{})
}

// visit calls try until it is done, or the lease or ctx has ended.
func (cs *Consoles) visit(ctx context.Context, id api.JobID, try func(*console) (done bool)) (ended bool, err error) {
	for {
		leaseChanged := cs.store.Changed(store.Topic{Job: id})
		lease := cs.store.View().Leases.Get(id)
		if lease == nil {
			return false, reject.NotFound("lease", id)
		}
		cs.mu.Lock()
		c := cs.open[id]
		if c == nil {
			c = &console{changed: make(chan struct{})}
			cs.open[id] = c
		}
		done, changed := try(c), c.changed
		cs.mu.Unlock()
		if done || lease.State.Final() {
			return lease.State.Final(), nil
		}
		select {
		case <-changed:
		case <-leaseChanged:
		case <-ctx.Done():
			return false, nil
		}
	}
}

// Show adds to a lease's screen.
func (cs *Consoles) Show(ctx context.Context, id api.JobID, data []byte) error {
	_, err := cs.visit(ctx, id, func(c *console) bool {
		c.screen, c.shown = append(c.screen, data...), c.shown+int64(len(data))
		c.screen = c.screen[max(0, len(c.screen)-consoleKept):]
		c.announce()
		return true
	})
	return err
}

// Screen waits for what a lease's console shows after offset. It starts with the
// oldest that it has, if offset is before that or was another leader's.
func (cs *Consoles) Screen(ctx context.Context, id api.JobID, offset int64) (s api.Screen, err error) {
	s.Ended, err = cs.visit(ctx, id, func(c *console) bool {
		unseen := c.shown - offset
		if unseen < 0 || unseen > int64(len(c.screen)) {
			unseen = int64(len(c.screen))
		}
		s.Data, s.Next = slices.Clone(c.screen[int64(len(c.screen))-unseen:]), c.shown
		return unseen > 0
	})
	return s, err
}

// Type queues keys for a lease's console.
func (cs *Consoles) Type(ctx context.Context, id api.JobID, keys []byte) error {
	var full bool
	ended, err := cs.visit(ctx, id, func(c *console) bool {
		full = len(c.keys)+len(keys) > consoleKept
		if !full {
			c.keys = append(c.keys, keys...)
			c.announce()
		}
		return true
	})
	switch {
	case ended:
		return reject.Invalid("lease %s has ended", id)
	case full:
		return reject.Invalid("the console is not reading what is typed")
	}
	return err
}

// TakeKeys waits for what is typed on a lease's console.
func (cs *Consoles) TakeKeys(ctx context.Context, id api.JobID) (keys api.Keys, err error) {
	_, err = cs.visit(ctx, id, func(c *console) bool {
		if ctx.Err() == nil { // or they would go to an agent that has hung up
			keys.Data, c.keys = c.keys, nil
		}
		return len(keys.Data) > 0
	})
	return keys, err
}

// Close forgets those of leases that ended long enough ago for their last words to have been read.
func (cs *Consoles) Close(now time.Time) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	maps.DeleteFunc(cs.open, func(id api.JobID, _ *console) bool {
		lease := cs.store.View().Leases.Get(id)
		return lease == nil || lease.State.Final() && now.Sub(lease.EndedAt) > time.Minute
	})
}
