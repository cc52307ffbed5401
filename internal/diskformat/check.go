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

// CheckOverlay fails if a qcow2 file would have QEMU open any other, given that QEMU is told what is below it.
func CheckOverlay(overlay *io.SectionReader) error {
	_, err := readHeader(overlay)
	return err
}
