package agent

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/pacer-vm/pacer/api"
)

// readOutbox visits each file in a guest's archive. The guest is not trusted, so
// anything but the plain files and directories that were asked for is an error.
func readOutbox(outbox *io.SectionReader, wanted []string, visit func(api.File, *io.SectionReader)) error {
	seen := map[string]bool{}
	var names, content int64 // so far
	for archive := tar.NewReader(outbox); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("reading the guest's archive: %w", err)
		}
		start, err := outbox.Seek(0, io.SeekCurrent)
		if err != nil {
			return err
		}
		name, isDir := header.Name, header.Typeflag == tar.TypeDir && header.Size == 0
		covers := func(output string) bool { return name == output || strings.HasPrefix(name, output+"/") }
		switch {
		case header.Typeflag != tar.TypeReg && !isDir || !fs.ValidPath(name) || len(name) > api.MaxPathBytes || seen[name] || !slices.ContainsFunc(wanted, covers):
			return fmt.Errorf("the guest sent %.100q, which is not one of its output files", name)
		case header.Size > outbox.Size()-max(start, content): // a sparse file is not as long as it says
			return fmt.Errorf("the guest's archive ends inside %q", name)
		case len(seen) == api.MaxFiles || api.Bytes(names) > api.MaxListBytes:
			return fmt.Errorf("there are more than %d files, or %s of their names; pack them into one", api.MaxFiles, api.MaxListBytes)
		}
		seen[name], names, content = true, names+int64(len(name)), content+header.Size
		visit(api.File{Name: name, Executable: header.Mode&0o100 != 0, Directory: isDir}, io.NewSectionReader(outbox, start, header.Size))
	}
}
