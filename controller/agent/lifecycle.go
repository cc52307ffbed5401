package agent

import (
	"context"
	"errors"
	"os"
	"sync"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/agentapi"
)

// Why an attempt is abandoned, beside ErrRemoved.
var (
	errUnassigned   = errors.New("the cluster no longer wants it")
	errAgentLeaving = errors.New("the agent is leaving it to the next")
)

// ending is an error that ends an attempt without its program having ended.
type ending struct {
	kind   agentapi.Ending
	reason string
}

func (e ending) Error() string { return e.reason }

func verdict(reason string) error { return ending{agentapi.Stopped, reason} }

var (
	errHostStopping = ending{agentapi.Vanished, "its host was shut down"}
	errLeaseOver    = ending{kind: agentapi.Exited}
	errUnwelcome    = errors.New("its memory is needed")
)

// run takes an attempt from its assignment to the removal of its files. Its
// guest ends with work, and everything else with life.
func (t *attempt) run(life, work context.Context) {
	t.conclude(life, work)
	var settling sync.WaitGroup
	settling.Go(func() { t.settle(life) }) // which may wait for libvirtd

	<-life.Done()
	why := context.Cause(life)
	keepFiles := errors.Is(why, errAgentLeaving)
	if errors.Is(why, errUnassigned) {
		keepFiles = t.shipLastLogs()
	}
	settling.Wait()
	if keepFiles {
		return
	}
	if err := os.RemoveAll(t.dir); err != nil {
		t.log.Error("removing its files", "error", err)
	}
}

// settle removes the attempt's guest, unless that is left to the next agent.
func (t *attempt) settle(life context.Context) {
	leaving := errors.Is(context.Cause(life), errAgentLeaving)
	switch s := t.snapshot(); {
	case leaving && !t.StopGuests:
		t.unleash(life, s)
	case leaving && s.Outcome != nil: // its outputs are still to be handed in
	default:
		if err := t.surely(life, func(ctx context.Context) error { return t.driver.Remove(ctx, t.name) }); err != nil {
			t.log.Error("removing its guest", "error", err)
		}
	}
	t.update(func(s *snapshot) {
		s.resident = false
		if s.Outcome == nil {
			s.Outcome = &outcome{} // it has no more claim on memory
		}
	})
	t.changed.Raise()
	close(t.settled)
}

// conclude runs the attempt to its end and hands in the result.
func (t *attempt) conclude(life, work context.Context) {
	if t.snapshot().Outcome == nil {
		if err := t.execute(work); err != nil {
			s := t.snapshot()
			if life.Err() != nil || !s.Launched && errors.Is(context.Cause(work), errHostStopping) {
				return
			}
			o := failure(rootCause(work, err))
			o.Usage = s.usage()
			t.update(func(s *snapshot) { s.end(o) })
		}
	}

	// With no server to take the result, the guest's memory must still come free.
	var freeing sync.WaitGroup
	defer freeing.Wait()
	freeing.Go(func() {
		t.storeChanges()
		if err := t.surely(life, func(ctx context.Context) error { return t.driver.Stop(ctx, t.name) }); err != nil {
			t.log.Error("stopping its guest", "error", err)
		}
		t.update(func(s *snapshot) { s.resident = false })
		t.changed.Raise()
	})
	o := *t.snapshot().Outcome
	if t.deliver(life, o) && !o.exitedAt.IsZero() {
		t.costs.stored(api.Bytes(o.Archive), time.Since(o.exitedAt))
	}
}

// rootCause prefers the reason that ctx ended to the error that this led to.
func rootCause(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func failure(err error) outcome {
	e, ok := errors.AsType[ending](err)
	if !ok {
		e = ending{agentapi.Crashed, err.Error()}
	}
	return outcome{Result: agentapi.Result{Ending: e.kind, Reason: e.reason}}
}

// execute keeps the guest running whenever it is welcome, until it has an outcome.
func (t *attempt) execute(ctx context.Context) error {
	logs, err := openLogs(t.dir)
	if err != nil {
		return err
	}
	defer logs.close()
	var shipping sync.WaitGroup
	defer shipping.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	shipping.Go(func() { logs.ship(ctx, t.servers, t.id) })
	t.storeChanges()
	if s := t.snapshot(); s.Root != nil && !s.Launched {
		t.prefetchImage(ctx)
	}

	for {
		fresh := !t.snapshot().Launched
		if fresh {
			err = t.launch(ctx)
		} else if t.snapshot().Saved {
			err = t.resume(ctx)
		}
		if err != nil {
			return err
		}
		if err := t.supervise(ctx, logs, fresh); !errors.Is(err, errUnwelcome) {
			return err
		}
		if err := t.suspend(ctx); err != nil {
			return err
		}
	}
}

// awaitTurn returns when the attempt has its memory and is not being withdrawn, and
// not before a time. Until then it gives back memory that another attempt needs.
func (t *attempt) awaitTurn(ctx context.Context, notBefore time.Time) error {
	due := time.NewTimer(time.Until(notBefore))
	defer due.Stop()
	for ctx.Err() == nil {
		t.storeChanges()
		var ready, news bool
		t.update(func(s *snapshot) {
			news = s.standBack()
			ready = s.resident && s.recall() == 0
		})
		if news {
			t.changed.Raise()
		}
		if ready && !time.Now().Before(notBefore) {
			return nil
		}
		select {
		case <-t.wake:
		case <-due.C:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// recall is the Withdrawal that holds the attempt back. None does once it has had a guest.
func (s *snapshot) recall() uint64 {
	if s.Launched {
		return 0
	}
	return s.Withdrawal
}

// standBack gives up what is asked of an attempt that is waiting to start, and reports
// whether that changed anything. It yields to a recall only once that is stored, so
// that no later agent starts it.
func (s *snapshot) standBack() (changed bool) {
	if recall := s.recall(); s.yielded != recall && (recall == 0 || !s.unwritten) {
		s.yielded = recall
		changed = true
	}
	if !s.Launched && s.resident && !s.welcome {
		s.resident = false
		changed = true
	}
	return changed
}
