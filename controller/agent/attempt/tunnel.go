package attempt

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/pacer-vm/pacer/controller/agent/retry"
	"github.com/pacer-vm/pacer/controller/agent/storage"
)

// tunnel is streams to the other host of a move. The first is the agents' own, and the rest are their hypervisors'.
type tunnel struct {
	session *yamux.Session
	agents  net.Conn
	heard   *json.Decoder // of that
	hangUp  context.CancelFunc

	pausedAt time.Time // of the guest that has been sent through it
}

// openTunnel waits for the other host, until ctx ends. The tunnel then lasts until it is closed.
func (t *Attempt) openTunnel(ctx context.Context, move uint64, sending bool) (_ *tunnel, err error) {
	life, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, hangUp)()
	defer func() {
		if err != nil {
			hangUp()
			err = fmt.Errorf("reaching the other host: %w", err)
		}
	}()
	var conn io.ReadWriteCloser
	err = retry.WhileTransient(life, func() (err error) {
		conn, err = t.env.Servers.Tunnel(life, t.ID.Job, move)
		return err
	})
	if err != nil {
		return nil, err
	}
	context.AfterFunc(life, func() { conn.Close() })

	config := yamux.DefaultConfig()
	// All that is in flight must be taken before the guest can run again, so a larger window would lengthen its pause.
	config.MaxStreamWindowSize, config.LogOutput = 4<<20, io.Discard
	tn := &tunnel{hangUp: hangUp}
	begin, first := yamux.Server, (*yamux.Session).Accept
	if sending {
		begin, first = yamux.Client, (*yamux.Session).Open
	}
	tn.session, err = begin(conn, config)
	if err == nil {
		tn.agents, err = first(tn.session)
	}
	tn.heard = json.NewDecoder(io.LimitReader(tn.agents, 2*int64(storage.MaxSeed)))
	return tn, err
}

func (tn *tunnel) Open() (net.Conn, error) { return tn.session.Open() }

func (tn *tunnel) Accept(ctx context.Context) (net.Conn, error) {
	return tn.session.AcceptStreamWithContext(ctx)
}

func (tn *tunnel) close() {
	tn.hangUp()
	tn.session.Close()
}
