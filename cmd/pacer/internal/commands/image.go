package commands

import (
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cmd/pacer/internal/jobfile"
	"github.com/pacer-vm/pacer/cmd/pacer/internal/remote"
	"github.com/pacer-vm/pacer/cmd/pacer/internal/render"
	"github.com/pacer-vm/pacer/vmimages/pack"
)

func (s *session) imageCommand() *cli.Command {
	return &cli.Command{Name: "image", Usage: "bring container and VM images, for jobs and leases to run in", Subcommands: []*cli.Command{
		{
			Name: "import", Usage: "convert an image and store it under a name", ArgsUsage: "NAME SOURCE", Action: connected(s.importImage),
			Description: "SOURCE is a docker save archive, an OCI layout, a tar of a root file system, a registry\n" +
				"reference, or a qcow2 or raw cloud image. A container image is converted in $TMPDIR.",
		},
		{Name: "list", Usage: "list images", Action: list(s, (*api.Client).Images, s.Images)},
		{Name: "remove", Usage: "remove an image; jobs that have it keep it", ArgsUsage: "NAME", Action: askByName(s, (*api.Client).RemoveImage,
			func(image api.Image) { s.Line("removed %s", image.Name) },
		)},
	}}
}

func (s *session) importImage(c *cli.Context, client *api.Client) error {
	ctx := c.Context
	name := c.Args().First()
	if err := api.ValidateImageName(name); err != nil {
		return err
	}
	// Converting takes a while, so a cluster that would not take it should say so first.
	if _, err := remote.Retry(ctx, func() ([]api.Image, error) { return client.Images(ctx) }); err != nil {
		return err
	}
	work, err := os.MkdirTemp("", "pacer-import-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)

	meter := s.Meter("", 0)
	packed, err := pack.Pack(ctx, c.Args().Get(1), work, meter.Set)
	meter.Stop()
	if err != nil {
		return err
	}
	info, err := os.Stat(packed.Path)
	if err != nil {
		return err
	}
	root := api.Root{Format: packed.Format, Config: packed.Config, Blob: api.Blob{Digest: jobfile.PendingDigest, Size: api.Bytes(info.Size())}}
	if err := root.Validate(); err != nil {
		return err
	}
	root.Blob, err = s.mover(client).UploadFile(ctx, packed.Path, root.Size)
	if err != nil {
		return fmt.Errorf("uploading the image: %w", err)
	}
	image, err := remote.Retry(ctx, func() (api.Image, error) { return client.ImportImage(ctx, name, root) })
	if err != nil {
		return err
	}
	return s.Answer(image, func() {
		s.Line("imported %s: a %s image of %s", image.Name, render.ImageKind(image.Format), image.Size)
	})
}
