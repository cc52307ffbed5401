package agent

import (
	"context"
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
		spec, err = makeDisks(ctx, t.driver, t.name, assignment, from)
		return err
	}); err != nil {
		return fmt.Errorf("making its disks: %w", err)
	}
	t.costs.staged(assignment.Spec.InputSize(), time.Since(began))

	if err := t.milestone(func(s *snapshot) { s.Launched = true }); err != nil {
		return fmt.Errorf("recording its start: %w", err)
	}
	spec.Accelerator = t.offer.Accelerator
	if err := surely(ctx, func(ctx context.Context) error { return t.driver.Start(ctx, spec) }); err != nil {
		return fmt.Errorf("starting its guest: %w", err)
	}
	return nil
}

func (t *attempt) suspend(ctx context.Context) error {
	err := t.milestone(func(s *snapshot) { s.Saved, s.SavedCPU = true, s.reading.CPU })
	if err == nil {
		err = surely(ctx, func(ctx context.Context) error { return t.driver.Save(ctx, t.name) })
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
	_, err := t.driver.Sample(ctx, t.name)
	restored := err != nil
	if restored {
		if err := surely(ctx, func(ctx context.Context) error { return t.driver.Restore(ctx, t.name) }); err != nil {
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
	if err := t.driver.SetLimits(ctx, t.name, hypervisor.Limits{Shares: s.setting.Shares}); err != nil {
		t.log.Warn("lifting its quota", "error", err)
	}
}
