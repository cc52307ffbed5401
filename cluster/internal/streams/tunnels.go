package streams

import (
	"context"
	"fmt"
	"io"
	"sync"

	"github.com/pacer-vm/pacer/api"
)

// Tunnels are where the two hosts of a move meet. The zero value is ready for use.
type Tunnels struct {
	mu      sync.Mutex
	waiting map[uint64]*tunnelEnd // by move
}

// tunnelEnd is a host that is waiting for the other.
type tunnelEnd struct {
	host api.HostID
	met  chan struct{} // closed once from and to are set
	from io.ReadCloser
	to   io.WriteCloser
}

// Meet waits for the other host of a move. It returns what that one writes, and where to write to it. The caller must close both.
func (ts *Tunnels) Meet(ctx context.Context, move uint64, host api.HostID) (from io.ReadCloser, to io.WriteCloser, err error) {
	own := &tunnelEnd{host: host, met: make(chan struct{})}
	ts.arrive(move, own)
	select {
	case <-own.met:
	case <-ctx.Done():
	}
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if own.from != nil {
		return own.from, own.to, nil
	}
	if ts.waiting[move] == own {
		delete(ts.waiting, move)
	}
	return nil, nil, fmt.Errorf("the other host has not come: %w", api.ErrUnavailable)
}

func (ts *Tunnels) arrive(move uint64, own *tunnelEnd) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if ts.waiting == nil {
		ts.waiting = map[uint64]*tunnelEnd{}
	}
	other := ts.waiting[move]
	if other == nil || other.host == own.host {
		ts.waiting[move] = own
		return
	}
	delete(ts.waiting, move)
	own.from, other.to = io.Pipe()
	other.from, own.to = io.Pipe()
	close(own.met)
	close(other.met)
}
