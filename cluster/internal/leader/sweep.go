package leader

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pacer-vm/pacer/cluster/internal/blobs"
	"github.com/pacer-vm/pacer/cluster/internal/state"
)

// sweep deletes the blobs from before cutoff that no job and no image needs: one
// tenant's, or with "" everyone's.
func (l *Leader) sweep(ctx context.Context, cutoff time.Time, tenant string) error {
	defer l.pins.beginSweep()()
	old, err := l.Blobs.Before(ctx, cutoff)
	if err != nil {
		return err
	}
	old = slices.DeleteFunc(old, func(key blobs.Key) bool { return tenant != "" && key.Tenant != tenant })
	if old = unneeded(l.State.View(), old); len(old) > 0 {
		// Those from before this state began are for a snapshot that is yet to be restored.
		inherited, err := l.Blobs.Before(ctx, founded(l.State.View()))
		if err != nil {
			return err
		}
		keep := map[blobs.Key]bool{}
		for _, key := range inherited {
			keep[key] = true
		}
		old = slices.DeleteFunc(old, func(key blobs.Key) bool { return keep[key] })
	}
	var removals errgroup.Group
	removals.SetLimit(16)
	for _, key := range old {
		removals.Go(func() error {
			return l.pins.unlessSpared(key, func() error { return l.Blobs.Remove(ctx, key, cutoff) })
		})
	}
	return removals.Wait()
}

// founded is when the first token was made, which no blob of this state can predate.
func founded(view state.View) time.Time {
	const slack = time.Minute // for the store's own clock
	first := now()
	for token := range view.Tokens("") {
		if token.CreatedAt.Before(first) {
			first = token.CreatedAt
		}
	}
	return first.Add(-slack)
}

func unneeded(view state.View, keys []blobs.Key) []blobs.Key {
	if len(keys) == 0 {
		return nil
	}
	needed := map[blobs.Key]bool{}
	for tenant, blob := range view.Blobs() {
		needed[blobs.Key{Tenant: tenant, Digest: blob.Digest}] = true
	}
	return slices.DeleteFunc(keys, func(key blobs.Key) bool { return needed[key] })
}
