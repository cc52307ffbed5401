package streams

import (
	"context"
	"fmt"
	"io"
	"sync"

	"github.com/pacer-vm/pacer/api"
)

// Tunnels are where two callers meet, to talk through the leader: the hosts of a move, or a tenant and a host. The zero value is ready for use.
type Tunnels struct {
	mu      sync.Mutex
	waiting map[uint64]*tunnelEnd // by what it is for
}

// tunnelEnd is a caller that is waiting for the other.
type tunnelEnd struct {
	host api.HostID    // empty for a tenant
	met  chan struct{} // closed once from and to are set
	from io.ReadCloser
	to   io.WriteCloser
}

// Meet waits for the other caller that gives a number. It returns what that one writes, and where to write to it. The caller must close both.
func (ts *Tunnels) Meet(ctx context.Context, number uint64, host api.HostID) (from io.ReadCloser, to io.WriteCloser, err error) {
	own := &tunnelEnd{host: host, met: make(chan struct{})}
	ts.arrive(number, own)
	select {
	case <-own.met:
	case <-ctx.Done():
	}
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if own.from != nil {
		return own.from, own.to, nil
	}
	if ts.waiting[number] == own {
		delete(ts.waiting, number)
	}
	return nil, nil, fmt.Errorf("the host has not called back: %w", api.ErrUnavailable)
}

func (ts *Tunnels) arrive(number uint64, own *tunnelEnd) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if ts.waiting == nil {
		ts.waiting = map[uint64]*tunnelEnd{}
	}
	other := ts.waiting[number]
	if other == nil || other.host == own.host {
		ts.waiting[number] = own
		return
	}
	delete(ts.waiting, number)
	own.from, other.to = io.Pipe()
	other.from, own.to = io.Pipe()
	close(own.met)
	close(other.met)
}
