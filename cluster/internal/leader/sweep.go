package leader

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pacer-vm/pacer/cluster/internal/blobs"
	"github.com/pacer-vm/pacer/cluster/internal/state"
)

// sweep deletes the blobs from before cutoff that no job and no image needs: one
// tenant's, or with "" everyone's.
func (l *Leader) sweep(ctx context.Context, cutoff time.Time, tenant string) error {
	const atOnce = 1000 // submissions wait meanwhile
	old, err := l.Blobs.Before(ctx, cutoff)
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
	for some := range slices.Chunk(old, atOnce) {
		var removals errgroup.Group
		removals.SetLimit(16)
		l.pinning.Lock()
		for _, key := range unneeded(l.State.View(), some) {
			removals.Go(func() error { return l.Blobs.Remove(ctx, key, cutoff) })
		}
		err = errors.Join(err, removals.Wait())
		l.pinning.Unlock()
	}
	return err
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
	for job := range view.Records() {
		for _, blob := range job.Blobs() {
			needed[blobs.Key{Tenant: job.Tenant, Digest: blob.Digest}] = true
		}
	}
	for image := range view.AllImages() {
		needed[blobs.Key{Tenant: image.Tenant, Digest: image.Digest}] = true
	}
	return slices.DeleteFunc(keys, func(key blobs.Key) bool { return needed[key] })
}
