package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/hypervisor"
	"github.com/pacer-vm/pacer/internal/agentapi"
)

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

// prefetchImage gets the image ahead of the attempt's turn. If it fails, launch
// tries again and says why.
func (t *attempt) prefetchImage(ctx context.Context) {
	_ = persist(ctx, func() error {
		err := t.fetchImage(ctx, t.clock.toLocal(t.snapshot().Reservation.Start))
		if s := t.snapshot(); s.resident || s.Withdrawal != 0 {
			return nil
		}
		return err
	})
}

// launch starts the attempt's guest, when its turn has come.
func (t *attempt) launch(ctx context.Context) error {
	spec, err := t.prepare(ctx)
	if err != nil {
		return err
	}
	if err := t.milestone(func(s *snapshot) { s.Launched = true }); err != nil {
		return fmt.Errorf("recording its start: %w", err)
	}
	spec.Accelerator = t.offer.Accelerator
	if err := t.bringUp(ctx, func(ctx context.Context) error { return t.driver.Start(ctx, spec) }); err != nil {
		return fmt.Errorf("starting its guest: %w", err)
	}
	return nil
}

// bringUp starts or restores the guest, unless it is running: an earlier try, or an
// earlier agent, may have got further than it knew.
func (t *attempt) bringUp(ctx context.Context, start func(context.Context) error) error {
	return t.surely(ctx, func(ctx context.Context) error {
		if err := t.driver.Check(ctx, t.name); !errors.Is(err, hypervisor.ErrGone) {
			return err
		}
		return start(ctx)
	})
}

// prepare returns when the guest can be started. It waits out any failure that may
// pass, and meanwhile the attempt has not begun: it can be moved to another host.
func (t *attempt) prepare(ctx context.Context) (hypervisor.Spec, error) {
	trouble := complaint{log: t.log, doing: "getting ready to start"}
	var retry backoff
	var nextTry time.Time
	var spec hypervisor.Spec
	staged := false
	for {
		if err := t.awaitTurn(ctx, nextTry); err != nil {
			return hypervisor.Spec{}, err
		}
		var err error
		if !staged {
			spec, err = t.stage(ctx)
			staged = err == nil
		}
		if staged {
			err = t.ping(ctx)
		}
		if s := t.snapshot(); err == nil && (s.Withdrawal != 0 || !s.welcome) { // since its turn came
			continue
		}
		if !mayPass(err) {
			return spec, err
		}
		trouble.note(err)
		nextTry = time.Now().Add(retry.pause(time.Now(), err))
	}
}

// stage fetches the attempt's image and inputs, and makes its guest's disks of them.
func (t *attempt) stage(ctx context.Context) (hypervisor.Spec, error) {
	began, assignment := time.Now(), t.snapshot().Assignment
	spec, err := makeDisks(ctx, t.driver, t.name, assignment, supplies{
		guest: t.guest,
		input: func(blob api.Blob, w io.Writer) error { return t.servers.Input(ctx, t.id.Job, blob, w) },
		image: func(path string) error {
			defer func() { began = time.Now() }()
			return t.images.link(assignment.Root.Digest, path, func() error { return t.fetchImage(ctx, time.Now()) })
		},
	})
	if err != nil {
		return spec, fmt.Errorf("making its disks: %w", err)
	}
	t.costs.staged(assignment.Spec.InputSize(), time.Since(began))
	return spec, nil
}

func (t *attempt) suspend(ctx context.Context) error {
	err := t.milestone(func(s *snapshot) {
		s.Saved = true
		s.SavedCPU, s.SavedWaited = s.reading.CPU, s.reading.Waited
	})
	if err == nil {
		err = t.surely(ctx, func(ctx context.Context) error { return t.driver.Save(ctx, t.name) })
	}
	if err != nil {
		return ending{agentapi.Vanished, "it was evicted for a reserved job, and could not be saved: " + err.Error()}
	}
	t.update(func(s *snapshot) { s.resident = false })
	t.changed.Raise()
	return nil
}

func (t *attempt) resume(ctx context.Context) error {
	if err := t.awaitTurn(ctx, time.Time{}); err != nil {
		return err
	}
	err := t.bringUp(ctx, func(ctx context.Context) error {
		if err := t.milestone(func(s *snapshot) { s.BaseCPU, s.BaseWaited = s.SavedCPU, s.SavedWaited }); err != nil {
			return err
		}
		return t.driver.Restore(ctx, t.name)
	})
	if err != nil {
		return ending{agentapi.Vanished, "its saved guest could not be restored: " + err.Error()}
	}
	return t.milestone(func(s *snapshot) { s.Saved = false })
}

// unleash lifts the quota of a guest that nobody will be steering. Early is
// better than late.
func (t *attempt) unleash(ctx context.Context, s snapshot) {
	if s.Outcome != nil || s.Saved || s.setting.Quota == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	if err := t.driver.SetLimits(ctx, t.name, hypervisor.Limits{Shares: s.setting.Shares}); err != nil {
		t.log.Warn("lifting its quota", "error", err)
	}
}
