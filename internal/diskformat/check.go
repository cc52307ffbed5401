package diskformat

import (
	"fmt"
	"io"

	"github.com/pacer-vm/pacer/api"
)

// Check is Inspect for an image that is said to have a format.
func Check(image *io.SectionReader, format api.Format) (Disk, error) {
	disk, err := Inspect(image)
	if err == nil && disk.Format != format {
		err = fmt.Errorf("it is said to be %s, and is %s", format, disk.Format)
	}
	return disk, err
}
