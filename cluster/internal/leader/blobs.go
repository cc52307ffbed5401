package leader

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/access"
	"github.com/pacer-vm/pacer/cluster/internal/blobs"
	"github.com/pacer-vm/pacer/cluster/internal/reject"
	"github.com/pacer-vm/pacer/cluster/internal/scheduler"
	"github.com/pacer-vm/pacer/cluster/internal/state"
	"github.com/pacer-vm/pacer/internal/diskformat"
)

// requireBlobs fails with a complaint about the first of a tenant's files that is
// not stored.
func (l *Leader) requireBlobs(ctx context.Context, tenant, complaint string, files []api.File) error {
	checks, ctx := errgroup.WithContext(ctx)
	checks.SetLimit(16)
	for _, file := range files {
		checks.Go(func() error {
			has, err := l.Blobs.Has(ctx, tenant, file.Blob)
			if err == nil && !has {
				return reject.Invalid(complaint, file.Name)
			}
			return err
		})
	}
	return checks.Wait()
}

// MissingBlobs returns those that the caller has not stored.
func (l *Leader) MissingBlobs(ctx context.Context, all []api.Blob) ([]api.Blob, error) {
	tenant, stored := access.Caller(ctx).Subject, make([]bool, len(all))
	checks, ctx := errgroup.WithContext(ctx)
	checks.SetLimit(16)
	for i, blob := range all {
		checks.Go(func() (err error) {
			if !blob.Digest.Valid() {
				return reject.Invalid("%.80q is not a digest", blob.Digest)
			}
			stored[i], err = l.Blobs.Has(ctx, tenant, blob)
			return err
		})
	}
	err := checks.Wait()
	missing := []api.Blob{}
	for i, blob := range all {
		if !stored[i] {
			missing = append(missing, blob)
		}
	}
	return missing, err
}

// PushData makes a version of a data set whose pieces are stored.
func (l *Leader) PushData(ctx context.Context, push api.DataPush) (api.DataSet, error) {
	if err := push.Validate(); err != nil {
		return api.DataSet{}, reject.Invalid("%w", err)
	}
	tenant := access.Caller(ctx).Subject
	defer l.pins.pin(tenant, push.Pieces)()
	if err := l.requireBlobs(ctx, tenant, "a piece of %q has not been uploaded; push it again", push.Pieces); err != nil {
		return api.DataSet{}, err
	}
	return Decide(ctx, l, scheduler.PushData(push))
}

// ImportImage gives a name to a root whose blob is stored. It holds the image to what the CLI would have, for other clients.
func (l *Leader) ImportImage(ctx context.Context, in api.Import) (state.Image, error) {
	if err := errors.Join(api.ValidateImageName(in.Name), in.Validate()); err != nil {
		return state.Image{}, reject.Invalid("%w", err)
	}
	tenant, files := access.Caller(ctx).Subject, []api.File{{Name: in.Name, Blob: in.Blob}}
	defer l.pins.pin(tenant, files)()
	err := l.requireBlobs(ctx, tenant, "image %q has not been uploaded", files)
	if err == nil && in.Format.Bootable() {
		err = l.checkDisk(ctx, tenant, in.Root)
	}
	if err != nil {
		return state.Image{}, err
	}
	return Decide(ctx, l, scheduler.ImportImage(in))
}

func (l *Leader) checkDisk(ctx context.Context, tenant string, root api.Root) error {
	content, err := l.Blobs.Open(ctx, blobs.Key{Tenant: tenant, Digest: root.Digest})
	if err != nil {
		return err
	}
	defer content.Close()
	_, err = diskformat.Check(io.NewSectionReader(content, 0, int64(root.Size)), root.Format)
	if err != nil && !errors.Is(err, api.ErrUnavailable) {
		return reject.Invalid("%w", err)
	}
	return err
}

// SetTenant makes a tenant, or replaces its quota.
func (l *Leader) SetTenant(ctx context.Context, tenant state.Tenant) error {
	l.tenantsMu.Lock()
	defer l.tenantsMu.Unlock()
	if err := l.deleteBlobsOfRemoved(ctx, tenant.Name); err != nil {
		return fmt.Errorf("deleting what an earlier tenant %s left in the blob store: %w", tenant.Name, err)
	}
	_, err := Decide(ctx, l, scheduler.SetTenant(tenant))
	return err
}

// RemoveTenant removes a tenant, and then what the scheduler cannot: its blobs, and what has been learnt of it.
func (l *Leader) RemoveTenant(ctx context.Context, name string) (state.Tenant, error) {
	l.tenantsMu.Lock()
	defer l.tenantsMu.Unlock()
	tenant, err := Decide(ctx, l, scheduler.RemoveTenant{Name: name})
	if err != nil {
		return tenant, err
	}
	l.learner.rebuild(l.Store.View())
	if err := l.deleteBlobsOfRemoved(ctx, name); err != nil { // the next sweep or tenant of that name tries again
		l.Logger.Warn("deleting a removed tenant's blobs", "tenant", name, "error", err)
	}
	return tenant, nil
}

// deleteBlobsOfRemoved does nothing unless the last tenant with a name has been removed.
func (l *Leader) deleteBlobsOfRemoved(ctx context.Context, name string) error {
	if view := l.Store.View(); view.Tenants.Has(name) || !view.Removals.Has(name) {
		return nil
	}
	return l.sweep(ctx, now().Add(time.Hour), name) // whatever the store's clock says
}
