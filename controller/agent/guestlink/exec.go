package guestlink

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/vmimages/protocol"
)

// Exec joins a tenant to one command in its guest. It trusts neither, and passes on only what it has parsed.
type Exec struct {
	session uint64
	tenant  io.ReadWriteCloser
	reading sync.WaitGroup // of what the tenant sends
	exit    *protocol.Exit
}

// NewExec returns one that must be given Finish.
func NewExec(session uint64, tenant io.ReadWriteCloser) *Exec {
	return &Exec{session: session, tenant: tenant}
}

var errCommandEnded = errors.New("the command has ended")

// Relay returns when the command has ended, or either side has gone. The guest's port is then free.
func (e *Exec) Relay(ctx context.Context, dialer Dialer, name string) error {
	guest, err := dialer.Dial(ctx, name, protocol.ExecPort)
	if err != nil {
		return errors.New("its guest cannot take a command: it is not running, or was started by an earlier release")
	}
	defer guest.Close()
	defer context.AfterFunc(ctx, func() { guest.Close() })()
	e.reading.Go(func() { e.relayInput(guest) })

	outputs := protocol.NewReader[protocol.ExecOutput](guest)
	err = read(ctx, chunksPerSecond, func() error {
		out, err := outputs.Next()
		switch {
		case err != nil || out.Session != e.session:
			return err
		case out.Exit != nil:
			e.exit = out.Exit
			return errCommandEnded
		}
		return e.send(api.ExecOutput{Stream: []api.Stream{api.Stdout, api.Stderr}[out.Stream], Data: out.Data})
	})
	if errors.Is(err, errCommandEnded) {
		return nil
	}
	return errors.New("its guest has ended or moved")
}

// relayInput reads until the tenant hangs up, even if the guest has gone first.
func (e *Exec) relayInput(guest net.Conn) {
	defer guest.Close()
	_, _ = guest.Write([]byte("\n")) // the last session may have left half a line
	for inputs := protocol.NewReader[protocol.ExecInput](e.tenant); ; {
		in, err := inputs.Next()
		if err != nil {
			return
		}
		in.Session = e.session
		_ = protocol.Write(guest, in) // Relay notices
	}
}

func (e *Exec) send(out api.ExecOutput) error { return json.NewEncoder(e.tenant).Encode(out) }

// Finish tells the tenant how the command ended, or of a failure. It waits for the tenant to hang up, since doing that first could lose the last lines.
func (e *Exec) Finish(ctx context.Context, failure error) {
	const patience = time.Minute
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	defer context.AfterFunc(ctx, func() { e.tenant.Close() })()
	if failure != nil {
		_ = e.send(api.ExecOutput{Error: failure.Error()}) // the tenant may have gone, here and below
	} else {
		if e.exit.Error != "" {
			_ = e.send(api.ExecOutput{Stream: api.Stderr, Data: []byte(Clip(e.exit.Error) + "\n")})
		}
		_ = e.send(api.ExecOutput{ExitCode: &e.exit.Code})
	}
	e.reading.Wait()
	_, _ = io.Copy(io.Discard, e.tenant)
}
