package leader

import (
	"context"
	"slices"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/blobs"
	"github.com/pacer-vm/pacer/cluster/internal/reject"
	"github.com/pacer-vm/pacer/cluster/internal/scheduler"
)

// AddCheckpoint records one, once its blobs are known to be stored. So one that is torn is never on record.
func (l *Leader) AddCheckpoint(ctx context.Context, c scheduler.AddCheckpoint) error {
	a := l.Store.View().Attempt(c.Attempt)
	if a == nil || a.Host != c.Host {
		return reject.NotFound("job", c.Attempt.Series)
	}
	files := make([]api.File, len(c.Blobs))
	for i, blob := range c.Blobs {
		files[i] = api.File{Name: string(blob.Digest), Blob: blob}
	}
	defer l.pins.pin(a.Tenant, files)()
	if err := l.requireBlobs(ctx, a.Tenant, "the checkpoint's blob %q is not stored", files); err != nil {
		return err
	}
	_, err := Decide(ctx, l, c)
	return err
}

// deleteCheckpoints deletes the blobs of obsolete checkpoints, but for those that something else needs.
func (l *Leader) deleteCheckpoints(ctx context.Context) error {
	obsolete := slices.Collect(l.Store.View().UndeletedCheckpoints())
	if len(obsolete) == 0 {
		return nil
	}
	var keys []blobs.Key
	for _, c := range obsolete {
		for _, blob := range c.Blobs {
			keys = append(keys, blobs.Key{Tenant: c.Tenant, Digest: blob.Digest})
		}
	}
	endSweep := l.pins.beginSweep()
	err := l.remove(ctx, unneeded(l.Store.View(), keys), now().Add(time.Hour)) // whatever the store's clock says
	endSweep()
	if err == nil {
		_, err = Decide(ctx, l, scheduler.ForgetBlobs{Of: obsolete})
	}
	return err
}
