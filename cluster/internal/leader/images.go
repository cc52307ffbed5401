package leader

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/state"
	"github.com/pacer-vm/pacer/internal/diskformat"
)

func noImage(name string) error {
	return fmt.Errorf("%w: %.60q; `pacer image list` shows those that have been imported", ErrNoImage, name)
}

// Images returns a tenant's images.
func (l *Leader) Images(tenant string) []api.Image {
	return slices.AppendSeq([]api.Image{}, l.state.View().Images(tenant))
}

// ImportImage gives a name to a root whose blob is stored.
func (l *Leader) ImportImage(ctx context.Context, tenant string, in api.Import) (api.Image, error) {
	if err := errors.Join(api.ValidateImageName(in.Name), in.Validate()); err != nil {
		return api.Image{}, invalid{err}
	}
	if err := l.inspect(in.Root); err != nil {
		return api.Image{}, err
	}
	l.planning.Lock() // so that its blob is not collected meanwhile
	defer l.planning.Unlock()
	if _, replaces := l.state.View().Image(tenant, in.Name); !replaces && len(l.Images(tenant)) >= api.MaxImages {
		return api.Image{}, invalid{fmt.Errorf("there are %d images, which is the limit; remove one", api.MaxImages)}
	}
	if !l.blobs.Has(in.Blob) {
		return api.Image{}, errNotUploaded
	}
	image := api.Image{Name: in.Name, Tenant: tenant, Root: in.Root, ImportedAt: now()}
	return image, l.log.Propose(ctx, state.Command{At: image.ImportedAt, AddImage: &image})
}

var errNotUploaded = invalid{errors.New("the image has not been uploaded")}

// inspect holds a VM image to what the CLI would have, for other clients.
func (l *Leader) inspect(root api.Root) error {
	if !root.Format.Bootable() {
		return nil
	}
	content, err := l.blobs.Open(root.Digest)
	if err != nil {
		return errNotUploaded
	}
	defer content.Close()
	if _, err := diskformat.Check(io.NewSectionReader(content, 0, int64(root.Size)), root.Format); err != nil {
		return invalid{err}
	}
	return nil
}

// RemoveImage takes a name away. Jobs that have the image keep it.
func (l *Leader) RemoveImage(ctx context.Context, tenant, name string) (api.Image, error) {
	image, found := l.state.View().Image(tenant, name)
	if !found {
		return image, noImage(name)
	}
	return image, l.log.Propose(ctx, state.Command{At: now(), RemoveImage: &image})
}
