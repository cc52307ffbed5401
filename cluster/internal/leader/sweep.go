package leader

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/blobs"
	"github.com/pacer-vm/pacer/cluster/internal/scheduler"
	"github.com/pacer-vm/pacer/cluster/internal/state"
)

// collect forgets the jobs that ended longer ago than the retention.
func (l *Leader) collect(ctx context.Context) error {
	l.Consoles.Close(now())
	for {
		if more, err := Decide(ctx, l, scheduler.Collect{Before: now().Add(-l.Retention)}); err != nil || !more {
			return err
		}
	}
}

// prune does the collecting that takes a look at everything, and so is seldom done.
func (l *Leader) prune(ctx context.Context) error {
	_, err := Decide(ctx, l, scheduler.Prune{})
	return errors.Join(err, l.sweep(ctx, now().Add(-l.Retention), ""))
}

// sweep deletes the blobs from before cutoff that no job and no image needs: one
// tenant's, or with "" everyone's.
func (l *Leader) sweep(ctx context.Context, cutoff time.Time, tenant string) error {
	defer l.pins.beginSweep()()
	old, err := l.Blobs.Before(ctx, cutoff)
	if err != nil {
		return err
	}
	old = slices.DeleteFunc(old, func(key blobs.Key) bool { return tenant != "" && key.Tenant != tenant })
	old = unneeded(l.Store.View(), old)
	if len(old) > 0 {
		// Those from before this state began are for a snapshot that is yet to be restored.
		inherited, err := l.Blobs.Before(ctx, founded(l.Store.View()))
		if err != nil {
			return err
		}
		keep := map[blobs.Key]bool{}
		for _, key := range inherited {
			keep[key] = true
		}
		old = slices.DeleteFunc(old, func(key blobs.Key) bool { return keep[key] })
	}
	l.uploads.forget(cutoff, tenant)
	return l.remove(ctx, old, cutoff)
}

// remove deletes blobs during a sweep, unless they have been pinned, or stored again since cutoff.
func (l *Leader) remove(ctx context.Context, keys []blobs.Key, cutoff time.Time) error {
	var removals errgroup.Group
	removals.SetLimit(16)
	for _, key := range keys {
		removals.Go(func() error {
			return l.pins.unlessSpared(key, func() error { return l.Blobs.Remove(ctx, key, cutoff) })
		})
	}
	return removals.Wait()
}

// founded is when the first token was made, which no blob of this state can predate.
func founded(view *state.View) time.Time {
	const slack = time.Minute // for the store's own clock
	first := now()
	for token := range view.Tokens.All() {
		if token.CreatedAt.Before(first) {
			first = token.CreatedAt
		}
	}
	return first.Add(-slack)
}

func unneeded(view *state.View, keys []blobs.Key) []blobs.Key {
	if len(keys) == 0 {
		return nil
	}
	needed := map[blobs.Key]bool{}
	view.VisitBlobs(func(tenant string, blob api.Blob) { needed[blobs.Key{Tenant: tenant, Digest: blob.Digest}] = true })
	return slices.DeleteFunc(keys, func(key blobs.Key) bool { return needed[key] })
}
