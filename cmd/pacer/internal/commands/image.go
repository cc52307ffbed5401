package commands

import (
	"fmt"
	"os"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/vmimages/pack"
)

func (s *session) imageCommand() *cli.Command {
	return &cli.Command{Name: "image", Usage: "bring container and VM images, for jobs and leases to run in", Subcommands: []*cli.Command{
		{
			Name: "import", Usage: "convert an image and store it under a name", ArgsUsage: "NAME SOURCE", Action: connected(s.importImage),
			Description: "SOURCE is a docker save archive, an OCI layout, a tar of a root file system, a registry\n" +
				"reference, or a qcow2 or raw cloud image. A container image is converted in $TMPDIR.",
		},
		{Name: "list", Usage: "list images", Action: ask(s, func(c *cli.Context, client *api.Client) ([]api.Image, error) { return client.Images(c.Context) }, s.listImages)},
		{Name: "remove", Usage: "remove an image; jobs that have it keep it", ArgsUsage: "NAME", Action: ask(s,
			func(c *cli.Context, client *api.Client) (api.Image, error) {
				return client.RemoveImage(c.Context, c.Args().First())
			},
			func(image api.Image) { s.line("removed %s", image.Name) },
		)},
	}}
}

func (s *session) importImage(c *cli.Context, client *api.Client) error {
	ctx, name := c.Context, c.Args().First()
	if err := api.ValidateImageName(name); err != nil {
		return err
	}
	// Converting takes a while, so a cluster that would not take it should say so first.
	if _, err := api.Retry(ctx, briefly, func() ([]api.Image, error) { return client.Images(ctx) }); err != nil {
		return err
	}
	work, err := os.MkdirTemp("", "pacer-import-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)

	m := s.meter("", 0)
	defer m.stop()
	packed, err := pack.Pack(ctx, c.Args().Get(1), work, m.set)
	if err != nil {
		return err
	}
	info, err := os.Stat(packed.Path)
	if err != nil {
		return err
	}
	root := api.Root{Format: packed.Format, Config: packed.Config, Blob: api.Blob{Digest: unread, Size: api.Bytes(info.Size())}}
	if err := root.Validate(); err != nil {
		return err
	}
	m.set("uploading", 0, root.Size)
	if root.Blob, err = storeFile(packed.Path, root.Size, m, uploader(ctx, client)); err != nil {
		return fmt.Errorf("uploading the image: %w", err)
	}
	image, err := api.Retry(ctx, briefly, func() (api.Image, error) { return client.ImportImage(ctx, name, root) })
	if err != nil {
		return err
	}
	return answer(s.console, image, func() { s.line("imported %s: a %s image of %s", image.Name, kind(image.Format), image.Size) })
}

func kind(f api.Format) string {
	if f.Bootable() {
		return "VM"
	}
	return "container"
}

func (s *session) listImages(images []api.Image) {
	rows := [][]string{{"NAME", "TENANT", "KIND", "SIZE", "DIGEST", "IMPORTED", "COMMAND"}}
	for _, image := range images {
		rows = append(rows, []string{
			image.Name, image.Tenant, kind(image.Format), image.Size.String(), fmt.Sprintf("%.19s", image.Digest),
			shortTime(&image.ImportedAt, time.Now()), api.Job{Root: &image.Root}.Title(),
		})
	}
	s.table(rows)
}
