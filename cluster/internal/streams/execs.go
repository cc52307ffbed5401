package streams

import (
	"context"
	"io"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/reject"
	"github.com/pacer-vm/pacer/internal/agentapi"
)

// Execs are the tenants that are waiting to run a command in a guest. A host hears of them in the answers
// to its heartbeats, and calls back. The zero value is ready for use.
type Execs struct {
	tunnels Tunnels

	mu      sync.Mutex
	waiting map[api.HostID][]agentapi.ExecCall
}

// Call waits for a host to call back about a guest. The streams are as for [Tunnels.Meet].
func (e *Execs) Call(ctx context.Context, host api.HostID, job api.JobID) (from io.ReadCloser, to io.WriteCloser, err error) {
	const most = 64 // on one host
	call := agentapi.ExecCall{Job: job, Session: 1 + rand.Uint64N(1<<53)}
	if len(e.On(host)) >= most {
		return nil, nil, reject.Invalid("%d commands are waiting to start on its host; try again", most)
	}
	e.change(host, func(calls []agentapi.ExecCall) []agentapi.ExecCall { return append(calls, call) })
	defer e.change(host, func(calls []agentapi.ExecCall) []agentapi.ExecCall {
		return slices.DeleteFunc(calls, func(c agentapi.ExecCall) bool { return c == call })
	})
	return e.tunnels.Meet(ctx, call.Session, "")
}

func (e *Execs) change(host api.HostID, change func([]agentapi.ExecCall) []agentapi.ExecCall) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.waiting == nil {
		e.waiting = map[api.HostID][]agentapi.ExecCall{}
	}
	e.waiting[host] = change(e.waiting[host])
}

// On returns the calls that are waiting for a host.
func (e *Execs) On(host api.HostID) []agentapi.ExecCall {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clone(e.waiting[host])
}

// Answer is a host's end of Call.
func (e *Execs) Answer(ctx context.Context, host api.HostID, call agentapi.ExecCall) (from io.ReadCloser, to io.WriteCloser, err error) {
	if !slices.Contains(e.On(host), call) {
		return nil, nil, reject.NotFound("command for job", call.Job)
	}
	return e.tunnels.Meet(ctx, call.Session, host)
}
