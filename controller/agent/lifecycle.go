package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/hypervisor"
	"github.com/pacer-vm/pacer/internal/agentapi"
)

// Why an attempt is abandoned.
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
	leaving := errors.Is(context.Cause(life), errAgentLeaving)
	switch s := t.snapshot(); {
	case leaving && !t.StopGuests:
		t.unleash(life, s)
	case leaving && s.Outcome != nil: // its outputs are still to be handed in
	default:
		if err := surely(life, func(ctx context.Context) error { return t.machine.Remove(ctx, t.name) }); err != nil {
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

	if <-life.Done(); errors.Is(context.Cause(life), errUnassigned) {
		if err := os.RemoveAll(t.dir); err != nil {
			t.log.Error("removing its files", "error", err)
		}
	}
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
		if err := surely(life, func(ctx context.Context) error { return t.machine.Stop(ctx, t.name) }); err != nil {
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
	if s := t.snapshot(); s.Root != nil && !s.Launched {
		t.storeChanges()
		// If this fails, launch tries again, and says why.
		_ = persist(ctx, func() error { return t.fetchImage(ctx, t.clock.toLocal(s.Reservation.Start)) })
	}

	for {
		if err := t.awaitTurn(ctx); err != nil {
			return err
		}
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

// awaitTurn returns when the attempt has its memory, and is not being recalled. It
// says that it has yielded only once that is stored, so that no later agent starts it.
func (t *attempt) awaitTurn(ctx context.Context) error {
	for {
		t.storeChanges()
		var ready, news bool
		t.update(func(s *snapshot) {
			recall := s.Recall
			if s.Launched {
				recall = 0
			}
			if ready = s.resident && recall == 0; s.yielded != recall && (recall == 0 || !s.unwritten) {
				s.yielded, news = recall, true
			}
		})
		if news {
			t.changed.Raise()
		}
		if ready {
			return nil
		}
		select {
		case <-t.wake:
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
}

// store writes the record.
func (t *attempt) store() error {
	var r record
	t.update(func(s *snapshot) { r, s.unwritten = s.record, false })
	err := r.write(t.dir)
	t.update(func(s *snapshot) { s.unwritten = s.unwritten || err != nil })
	return err
}

// storeChanges is for changes that the next agent can do without.
func (t *attempt) storeChanges() {
	if !t.snapshot().unwritten {
		return
	}
	if err := t.store(); err != nil {
		t.log.Warn("storing its record", "error", err)
	}
}

// milestone changes the record, stores it and has it reported.
func (t *attempt) milestone(change func(*snapshot)) error {
	t.update(change)
	t.changed.Raise()
	return t.store()
}

// fetchImage gets the attempt's image into the cache, for use at a time.
func (t *attempt) fetchImage(ctx context.Context, needed time.Time) error {
	image := t.snapshot().Root.Blob
	return t.images.fetch(ctx, image, needed, func(w io.Writer) error {
		began := time.Now()
		err := t.servers.Input(ctx, t.id.Job, image, w)
		if err == nil {
			t.costs.staged(image.Size, time.Since(began))
		}
		return err
	})
}

func (t *attempt) launch(ctx context.Context) error {
	began, assignment := time.Now(), t.snapshot().Assignment
	from := supplies{
		guest: t.guest,
		input: func(blob api.Blob, w io.Writer) error { return t.servers.Input(ctx, t.id.Job, blob, w) },
		image: func(path string) error {
			defer func() { began = time.Now() }()
			return t.images.link(assignment.Root.Digest, path, func() error { return t.fetchImage(ctx, time.Now()) })
		},
	}
	var spec hypervisor.Spec
	if err := persist(ctx, func() (err error) {
		spec, err = makeDisks(ctx, t.machine, t.name, assignment, from)
		return err
	}); err != nil {
		return fmt.Errorf("making its disks: %w", err)
	}
	t.costs.staged(assignment.Spec.InputSize(), time.Since(began))

	if err := t.milestone(func(s *snapshot) { s.Launched = true }); err != nil {
		return fmt.Errorf("recording its start: %w", err)
	}
	spec.Accelerator = t.offer.Accelerator
	if err := surely(ctx, func(ctx context.Context) error { return t.machine.Start(ctx, spec) }); err != nil {
		return fmt.Errorf("starting its guest: %w", err)
	}
	return nil
}

func (t *attempt) suspend(ctx context.Context) error {
	err := t.milestone(func(s *snapshot) { s.Saved, s.SavedCPU = true, s.reading.CPU })
	if err == nil {
		err = surely(ctx, func(ctx context.Context) error { return t.machine.Save(ctx, t.name) })
	}
	if err != nil {
		return ending{agentapi.Vanished, "it was evicted for a reserved job, and could not be saved: " + err.Error()}
	}
	t.update(func(s *snapshot) { s.resident = false })
	t.changed.Raise()
	return nil
}

func (t *attempt) resume(ctx context.Context) error {
	// An agent may have died before the guest was saved, or just after restoring it.
	_, err := t.machine.Sample(ctx, t.name)
	restored := err != nil
	if restored {
		if err := surely(ctx, func(ctx context.Context) error { return t.machine.Restore(ctx, t.name) }); err != nil {
			return ending{agentapi.Vanished, "its saved guest could not be restored: " + err.Error()}
		}
	}
	return t.milestone(func(s *snapshot) {
		if s.Saved = false; restored {
			s.BaseCPU = s.SavedCPU
		}
	})
}

// unleash lifts the quota of a guest that nobody will be steering. Early is
// better than late.
func (t *attempt) unleash(ctx context.Context, s snapshot) {
	if s.Outcome != nil || s.Saved || s.setting.Quota == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	if err := t.machine.SetLimits(ctx, t.name, hypervisor.Limits{Shares: s.setting.Shares}); err != nil {
		t.log.Warn("lifting its quota", "error", err)
	}
}
