package attempt

import (
	"context"
	"errors"
	"sync"

	"github.com/pacer-vm/pacer/controller/agent/guestlink"
	"github.com/pacer-vm/pacer/internal/agentapi"
)

// Exec says that a tenant is waiting to run a command in the guest. Past a few at once, the tenant is left to time out.
func (t *Attempt) Exec(session uint64) {
	select {
	case t.execs <- session:
	default:
	}
}

// serveExecs answers each until ctx ends.
func (t *Attempt) serveExecs(ctx context.Context) {
	var sessions sync.WaitGroup
	defer sessions.Wait()
	var port sync.Mutex
	for {
		select {
		case <-ctx.Done():
			return
		case session := <-t.execs:
			sessions.Go(func() { t.answerExec(ctx, session, &port) })
		}
	}
}

func (t *Attempt) answerExec(ctx context.Context, session uint64, port *sync.Mutex) {
	tenant, err := t.env.Servers.AnswerExec(ctx, agentapi.ExecCall{Job: t.ID.Job, Session: session})
	if err != nil {
		t.log.Debug("answering a tenant who wants to run a command", "error", err)
		return
	}
	defer tenant.Close()
	exec := guestlink.NewExec(session, tenant)
	if port.TryLock() {
		err = exec.Relay(ctx, t.env.Libvirtd, t.name)
		port.Unlock()
	} else {
		err = errors.New("another command is running in its guest, which takes one at a time")
	}
	exec.Finish(ctx, err)
}
