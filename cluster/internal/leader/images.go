package leader

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/blobs"
	"github.com/pacer-vm/pacer/cluster/internal/state"
	"github.com/pacer-vm/pacer/internal/diskformat"
)

func noImage(name string) error {
	return fmt.Errorf("%w; `pacer image list` shows those that have been imported", NotFound("image", name))
}

// Images returns those that the caller may see.
func (l *Leader) Images(ctx context.Context) []api.Image {
	images := []api.Image{}
	for image := range l.State.View().AllImages() {
		if Caller(ctx).Sees(image.Tenant) {
			images = append(images, image)
		}
	}
	return images
}

// ImportImage gives a name to a root whose blob is stored.
func (l *Leader) ImportImage(ctx context.Context, in api.Import) (api.Image, error) {
	if err := errors.Join(api.ValidateImageName(in.Name), in.Validate()); err != nil {
		return api.Image{}, invalid{err}
	}
	image := api.Image{Name: in.Name, Tenant: Caller(ctx).Subject, Root: in.Root, ImportedAt: now()}
	defer l.pins.pin(image.Tenant, []api.File{{Blob: image.Blob}})()
	if err := l.inspect(ctx, image); err != nil {
		return api.Image{}, err
	}
	return image, l.decide(ctx, func(r *round) error {
		if _, replaces := r.Image(image.Tenant, in.Name); !replaces && len(slices.Collect(r.Images(image.Tenant))) >= api.MaxImages {
			return Invalid("there are %d images, which is the limit; remove one", api.MaxImages)
		}
		return r.propose(state.Command{AddImage: &image, Audit: Audit(ctx, "image.import", in.Name)})
	})
}

// inspect holds an image to what the CLI would have, for other clients.
func (l *Leader) inspect(ctx context.Context, image api.Image) error {
	err := l.requireBlobs(ctx, image.Tenant, "image %q has not been uploaded", []api.File{{Name: image.Name, Blob: image.Blob}})
	if err != nil || !image.Format.Bootable() {
		return err
	}
	content, err := l.Blobs.Open(ctx, blobs.Key{Tenant: image.Tenant, Digest: image.Digest})
	if err != nil {
		return err
	}
	defer content.Close()
	if _, err = diskformat.Check(io.NewSectionReader(content, 0, int64(image.Size)), image.Format); err != nil && !errors.Is(err, api.ErrUnavailable) {
		return invalid{err}
	}
	return err
}

// RemoveImage takes away the name of one of the caller's images. Jobs that have it keep it.
func (l *Leader) RemoveImage(ctx context.Context, name string) (image api.Image, err error) {
	err = l.decide(ctx, func(r *round) error {
		var found bool
		if image, found = r.Image(Caller(ctx).Subject, name); !found {
			return noImage(name)
		}
		return r.propose(state.Command{RemoveImage: &image, Audit: Audit(ctx, "image.remove", name)})
	})
	return image, err
}
