package render

import (
	"fmt"
	"time"

	"github.com/pacer-vm/pacer/api"
)

// Images prints a table of them.
func (c *Console) Images(images []api.Image) {
	rows := [][]string{{"NAME", "TENANT", "KIND", "SIZE", "DIGEST", "IMPORTED", "COMMAND"}}
	for _, image := range images {
		rows = append(rows, []string{
			image.Name, image.Tenant, ImageKind(image.Format), image.Size.String(), fmt.Sprintf("%.19s", image.Digest),
			shortTime(&image.ImportedAt, time.Now()), api.Job{Root: &image.Root}.Title(),
		})
	}
	c.Table(rows)
}

// ImageKind is "VM" or "container".
func ImageKind(f api.Format) string {
	if f.Bootable() {
		return "VM"
	}
	return "container"
}
